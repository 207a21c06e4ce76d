"""The programs that run agents. To add one, write a module with a subclass of `Host`, and list it in HOSTS.

A hook imports its host's module on every tool call, so import anything that a hook does not need with `lazy import`.
"""

lazy from collections.abc import Callable

lazy from caucus_client.hosts.base import Host
lazy from caucus_client.hosts.claude import ClaudeCode
lazy from caucus_client.hosts.codex import Codex
lazy from caucus_client.hosts.cursor import Cursor
lazy from caucus_client.hosts.gemini import GeminiCli

# By the name that `--host` and `caucus hook` take. The lambdas defer each import until that host is used.
HOSTS: dict[str, Callable[[], Host]] = {
    "claude": lambda: ClaudeCode(),
    "codex": lambda: Codex(),
    "gemini": lambda: GeminiCli(),
    "cursor": lambda: Cursor(),
}


def list_hosts() -> list[Host]:
    return [create_host() for create_host in HOSTS.values()]
