"""Runs on every tool call and turn of a host. The common path imports little more than `json` and `socket`."""
