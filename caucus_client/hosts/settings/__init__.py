"""Edits a host's settings files, and preserves the user's own settings, comments and layout."""
