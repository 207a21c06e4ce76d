"""Recognizes the files that are never shared, and those that a peer's data never replaces."""

import re
import unicodedata
from fnmatch import fnmatchcase
from pathlib import PurePath

HOST_DIRECTORIES = frozenset({".agents", ".claude", ".codex", ".cursor", ".gemini"})
HOST_FILES = frozenset({".claude.json", ".mcp.json"})
CREDENTIAL_DIRECTORIES = frozenset({".aws", ".azure", ".caucus", ".envs", ".gnupg", ".kube", ".secrets", ".ssh"})
CREDENTIAL_PATTERNS = (
    *(".env", ".env[._~-]*", "*.env", ".envrc", ".envrc.*", ".dev.vars", ".flaskenv"),
    *(".netrc", "_netrc", ".npmrc", ".yarnrc.yml", ".pypirc", ".pgpass", ".my.cnf", ".htpasswd", ".s3cfg"),
    *(".git-credentials", ".dockercfg", ".docker/config.json", ".vault-token", "kubeconfig"),
    *("credentials", "credentials.json", "credentials.toml", ".credentials.json", "client_secret*.json"),
    *("secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml", "*.tfstate", "*.tfstate.backup"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "*.key", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore"),
)
TEMPLATE_PATTERN = re.compile(r"(^|[._-])(example|sample|template|dist)(\.env)?$")
# The second group tells a key from source code that only mentions the header.
PRIVATE_KEY_PATTERN = re.compile(
    rb"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\[nr])+([A-Za-z0-9+/]{32}|Proc-Type:|Version:|Comment:)"
)
SCANNED_BYTE_COUNT = 65_536


def _normalize_parts(path: PurePath) -> list[str]:
    """Return the components of `path` without the differences that some file systems ignore."""
    visible_parts = ("".join(char for char in part if unicodedata.category(char) != "Cf") for part in path.parts)
    return [part.casefold().rstrip(". ") for part in visible_parts]


def is_git_metadata(path: PurePath) -> bool:
    return ".git" in _normalize_parts(path)


def is_host_configuration(path: PurePath) -> bool:
    """Return whether an agent host loads `path`, which can define hooks, MCP servers or permissions."""
    return not (HOST_DIRECTORIES | HOST_FILES).isdisjoint(_normalize_parts(path))


def is_credential_file(path: PurePath) -> bool:
    """Return whether the name of `path`, which is relative to the project, marks it as holding credentials."""
    if not (parts := _normalize_parts(path)):
        return False
    if not CREDENTIAL_DIRECTORIES.isdisjoint(parts):
        return True
    if is_host_configuration(path) and not parts[-1].endswith(".md"):
        return True
    return not TEMPLATE_PATTERN.search(parts[-1]) and any(
        fnmatchcase("/".join(parts[-1 - pattern.count("/") :]), pattern) for pattern in CREDENTIAL_PATTERNS
    )


def contains_private_key(content: bytes) -> bool:
    return PRIVATE_KEY_PATTERN.search(content) is not None
