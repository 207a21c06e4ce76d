"""`caucus bridge`: forwards MCP between a host's standard input and output and the hub's /mcp. It knows no tool."""

from caucus_client.bridge.command import main

__all__ = ["main"]
