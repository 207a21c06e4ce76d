"""The agent API. Each operation is a handler of an `Endpoint`, whose annotations declare its request and response."""
