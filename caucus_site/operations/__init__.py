"""Migration history only. Released databases and backups name this app. Its models are now in `rooms`."""
