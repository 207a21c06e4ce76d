"""The personal hub as a systemd user unit or a launchd agent, defined in the user's home directory."""

import contextlib
import hashlib
import os
import plistlib
import shlex
import shutil
import subprocess
import sys
from abc import ABC, abstractmethod
from pathlib import Path

from caucus_client import state_directory
from caucus_client.errors import ClientError
from caucus_client.local_hub.process import HUB_COMMAND, HUB_MODULE
from caucus_client.local_hub.settings import get_state_path

Commands = list[list[str]]
# Service files that version 0.1.0 wrote run this module, which no longer exists.
LEGACY_HUB_MODULE = "mcpgateway.client.local.process"


class ServiceManager(ABC):
    program: str
    path: Path

    @property
    def marker(self) -> str:
        """Identifies the installation and state directory that wrote the file, even after manual edits."""
        return "caucus-" + hashlib.sha256(os.fsencode(f"{sys.prefix}\n{get_state_path('')}")).hexdigest()[:16]

    @abstractmethod
    def render_definition(self, at_login: bool) -> str: ...

    @abstractmethod
    def list_install_commands(self, at_login: bool) -> Commands: ...

    @abstractmethod
    def list_removal_commands(self) -> Commands: ...

    @abstractmethod
    def start_service(self) -> None: ...

    @abstractmethod
    def stop_service(self) -> None: ...

    @abstractmethod
    def reload_definition(self) -> None: ...

    def is_outdated(self) -> bool:
        return LEGACY_HUB_MODULE.encode() in self.path.read_bytes()

    def upgrade_definition(self) -> None:
        """Replace only LEGACY_HUB_MODULE in the service file, so that `--at-login` and manual edits are preserved."""
        text = self.path.read_text(encoding="utf-8").replace(LEGACY_HUB_MODULE, HUB_MODULE)
        state_directory.write_atomically(self.path, text, 0o644)
        self.reload_definition()

    def run_command(self, command: list[str], check: bool = True) -> None:
        if not shutil.which(self.program):
            raise ClientError(f"This machine has no {self.program}. `caucus up` needs no service.")
        # Hosts drop this variable from a hook's environment, and systemctl finds the user's manager by it.
        environment = {"XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}", **os.environ}
        result = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if check and result.returncode:
            raise ClientError(f"`{shlex.join(command)}` failed: {result.stderr.strip() or result.returncode}")


def quote_unit_argument(argument: str) -> str:
    """Quote `argument` for a systemd unit file, in which `%` starts a specifier."""
    return '"' + argument.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%").replace("\n", "\\n") + '"'


class Systemd(ServiceManager):
    program, unit = "systemctl", "caucus.service"

    def __init__(self) -> None:
        self.path = Path.home() / ".config/systemd/user" / self.unit

    def render_definition(self, at_login: bool) -> str:
        return f"""\
# {self.marker}
[Unit]
Description=Caucus personal hub
StartLimitIntervalSec=60

[Service]
Type=exec
Environment={quote_unit_argument(f"CAUCUS_CLIENT_DIR={get_state_path('')}")}
ExecStart=:{" ".join(map(quote_unit_argument, HUB_COMMAND))}
Restart=on-failure
RestartSec=2
TimeoutStopSec=10
UMask=0077

[Install]
WantedBy=default.target
"""

    def build_command(self, *arguments: str) -> list[str]:
        return [self.program, "--user", *arguments]

    def list_install_commands(self, at_login: bool) -> Commands:
        return [self.build_command("daemon-reload"), self.build_command("enable" if at_login else "disable", self.unit)]

    def list_removal_commands(self) -> Commands:
        return [self.build_command("disable", "--now", self.unit)]

    def start_service(self) -> None:
        # Reset systemd's start rate limit, which counts manual starts as well as failures.
        self.run_command(self.build_command("reset-failed", self.unit), check=False)
        self.run_command(self.build_command("start", self.unit))

    def stop_service(self) -> None:
        self.run_command(self.build_command("stop", self.unit), check=False)

    def reload_definition(self) -> None:
        self.run_command(self.build_command("daemon-reload"))


class Launchd(ServiceManager):
    program, label = "launchctl", "caucus.hub"

    def __init__(self) -> None:
        self.path = Path.home() / f"Library/LaunchAgents/{self.label}.plist"
        self.domain = f"gui/{os.getuid()}"
        self.target = f"{self.domain}/{self.label}"

    def render_definition(self, at_login: bool) -> str:
        definition = {
            "Label": self.label,
            "ProgramArguments": HUB_COMMAND,
            "EnvironmentVariables": {"CAUCUS_CLIENT_DIR": str(get_state_path(""))},
            "RunAtLoad": at_login,
            # SuccessfulExit implies RunAtLoad.
            "KeepAlive": {"SuccessfulExit": False} if at_login else False,
            "ExitTimeOut": 10,
            "Umask": 0o077,
        }
        return f"{plistlib.dumps(definition).decode()}<!-- {self.marker} -->\n"

    def list_install_commands(self, at_login: bool) -> Commands:
        return []

    def list_removal_commands(self) -> Commands:
        return [[self.program, "bootout", self.target]]

    def start_service(self) -> None:
        # `bootstrap` fails harmlessly if the agent was loaded at login.
        self.run_command([self.program, "bootstrap", self.domain, str(self.path)], check=False)
        self.run_command([self.program, "kickstart", self.target])

    def stop_service(self) -> None:
        self.run_command([self.program, "bootout", self.target], check=False)

    def reload_definition(self) -> None:
        # launchd reads the file again only after the agent is unloaded.
        self.stop_service()


def get_manager() -> ServiceManager:
    return Launchd() if sys.platform == "darwin" else Systemd()


def find_installed_service() -> ServiceManager | None:
    """Return the manager if a service is installed for this installation and state directory, or else None."""
    manager = get_manager()
    with contextlib.suppress(FileNotFoundError):
        if manager.marker in manager.path.read_text(encoding="utf-8", errors="replace"):
            return manager
    return None
