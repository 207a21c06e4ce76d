"""Moves files and patches between a project directory and the hub, for the bridge, the commands and the SDK."""
