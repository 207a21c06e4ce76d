"""The domain: rooms, seats and messages, and the API that agents call."""

from importlib.metadata import version

VERSION = version("caucus-site")
