"""The host names that reach only this machine. Settings import this module, so it imports nothing from Django."""

# As they appear in a URL or a Host header.
LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "[::1]")


def is_loopback_host(host: str | None) -> bool:
    """Return whether `host` is a loopback name. An IPv6 address may be given with or without brackets."""
    return host in LOOPBACK_HOSTS or f"[{host}]" in LOOPBACK_HOSTS
