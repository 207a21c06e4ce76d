"""Session ids for revisions before 2026-07-28. An id is signed and holds the host's name, so it needs no state."""

import secrets
from functools import lru_cache

from django.core import signing

SALT = "mcpgateway.sessions"
MAX_NAME_LENGTH = 64


def strip_unprintable(text: str) -> str:
    return "".join(filter(str.isprintable, text[:MAX_NAME_LENGTH]))


def generate_session_id(host_name: str) -> str:
    return signing.Signer(salt=SALT).sign_object([secrets.token_urlsafe(12), host_name])


@lru_cache(maxsize=4096)
def get_host_name(session_id: str) -> str | None:
    """Return the host's name, or None if this hub did not sign `session_id`."""
    try:
        return str(signing.Signer(salt=SALT).unsign_object(session_id)[1])
    except signing.BadSignature:
        return None
