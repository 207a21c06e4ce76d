"""Drives a real host that only `caucus setup` has configured, and builds the steps of its scripted model."""

import asyncio
import contextlib
import json
import os
import pty
import re
import termios
import threading
from unittest import mock

from caucus_client.hosts.codex import list_loaded_hooks
from tests.support.hosts import HostEnvironment
from tests.support.hub import wait_until

TIMEOUT = 30
DONE = {"text": "done"}


def get_seats(room_fixture):
    return {seat["name"]: seat for seat in room_fixture.owner_client.get("/roster")["seats"]}


def is_listening(room_fixture, name):
    return get_seats(room_fixture).get(name, {}).get("listening", False)


def run_before_step(action, step):
    """Return a model step that calls `action` and then responds with `step`."""
    return lambda request: (action(), step)[1]


class HostDriver(HostEnvironment):
    def connect(self, room_fixture, *options):
        self.run_setup(room_fixture, *options)
        if self.host == "codex":
            self.trust_hooks()
        return self

    def trust_hooks(self):
        """Records what Codex does when its user accepts the hooks in /hooks."""
        with mock.patch.dict(os.environ, self.env, clear=True), contextlib.chdir(self.work):
            hooks = asyncio.run(list_loaded_hooks(str(self.program), self.work))
        with (self.home / ".codex/config.toml").open("a", encoding="utf-8") as config:
            for hook in hooks:
                config.write(f'\n[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n')

    def make_tool_step(self, name, server="caucus", /, **arguments):
        if self.host == "codex":
            return {"js": f"text(await tools.mcp__{server}__{name}({json.dumps(arguments)}))"}
        return {
            "tool": f"mcp__{server}__{name}" if self.host == "claude" else f"mcp_{server}_{name}",
            "args": arguments,
        }

    def make_shell_step(self, name):
        """A shell command that creates the file `name` in the working directory."""
        if self.host == "codex":
            return {"js": f"text(await tools.exec_command({{cmd: 'touch {name}'}}))"}
        return {"tool": "Bash" if self.host == "claude" else "run_shell_command", "args": {"command": f"touch {name}"}}

    def make_edit_step(self, name):
        """Like `make_shell_step`, with the host's file editing tool."""
        if self.host == "codex":
            patch = f"*** Begin Patch\n*** Add File: {name}\n+text\n*** End Patch"
            return {"js": f"text(await tools.apply_patch({json.dumps(patch)}))"}
        return {
            "tool": "Write" if self.host == "claude" else "write_file",
            "args": {"file_path": str(self.work / name), "content": "text"},
        }

    def has_file(self, name):
        return (self.work / name).exists()

    def build_command(self):
        """The host's command line with the shell allowed, so that only a hook can deny a command."""
        allow = {
            "claude": ["--allowedTools=Bash,Write", "--permission-mode", "manual"],
            "codex": ["-c", "sandbox_mode=danger-full-access"],
            "gemini": ["--allowed-tools=run_shell_command,write_file,replace"],
        }
        return [self.program, *allow[self.host]]

    def start_turn(self, *steps, resume=False):
        self.model.steps[:] = steps
        if self.host == "codex":
            arguments = ["exec", "--skip-git-repo-check", *(["resume", "--last"] if resume else [])]
        else:
            arguments = [*(["--continue" if self.host == "claude" else "--resume=latest"] if resume else []), "-p"]
        return self.spawn([*self.build_command(), *arguments, "go"])

    def run_turn(self, *steps, resume=False):
        assert self.start_turn(*steps, resume=resume).wait(TIMEOUT) == 0, self.log.read_text()

    def open_terminal(self, *steps, command=None):
        """Start the interactive host with a first prompt, and wait until the model has run `steps`."""
        self.model.steps[:] = steps
        terminal = Terminal(self, [*(command or self.build_command()), "go"])
        self.wait_for_steps(terminal)
        return terminal

    def wait_for_steps(self, terminal):
        """Waits until the model has taken every step."""
        try:
            wait_until(lambda: not self.model.steps, TIMEOUT)
        except AssertionError:
            raise AssertionError(f"{self.model.steps} are left. The screen:\n{terminal.get_text()[-800:]}") from None


class Terminal:
    def __init__(self, driver, command):
        self.primary_fd, secondary_fd = pty.openpty()
        termios.tcsetwinsize(secondary_fd, (40, 160))
        self.process, self.output = (
            driver.spawn(command, stdin=secondary_fd, stdout=secondary_fd, stderr=secondary_fd),
            bytearray(),
        )
        os.close(secondary_fd)
        threading.Thread(target=self._read_output, daemon=True).start()

    def _read_output(self):
        with contextlib.suppress(OSError):
            while data := os.read(self.primary_fd, 65536):
                self.output += data

    def get_text(self):
        """The output without escape sequences or whitespace: hosts move the cursor instead of writing spaces."""
        return re.sub(r"\x1b\[[0-9;?<>]*[a-zA-Z]|\s", "", self.output.decode(errors="replace"))

    def send(self, line):
        """Send `line` as a bracketed paste: hosts interpret an Enter after fast typing as a line break."""
        # Codex reports its state to the terminal, and takes no command until its turn is done.
        wait_until(
            lambda: re.findall(r"7501;state=(\w+):app=codex", self.get_text())[-1:] in ([], ["done"], ["idle"]), TIMEOUT
        )
        self.output.clear()
        os.write(self.primary_fd, f"\x1b[200~{line}\x1b[201~".encode())
        try:
            wait_until(lambda: line.replace(" ", "") in self.get_text(), TIMEOUT)
        except AssertionError:
            raise AssertionError(f"{line!r} was not echoed. The screen:\n{self.get_text()[-800:]}") from None
        os.write(self.primary_fd, b"\r")
