"""The base class of the client's errors."""


class ClientError(Exception):
    """An error that the user can fix. The `caucus` command prints it as one line and exits with status 1."""
