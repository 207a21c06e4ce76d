"""The typed asyncio client for the HTTP API. `caucus_client` exports its public names."""
