"""caucus-mcp's own clients, each a process from that package's environment with a scratch home."""

import itertools
import json
import os
import shlex
import subprocess
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from tests.support import tools


class StockClients(ExitStack):
    def __init__(self, package, hub, home, key=None):
        super().__init__()
        self.bin_directory, self.hub, self.home, self.key = tools.install_python_packages(package), hub, home, key

    def start_process(self, program, *arguments, **extra_env):
        env = {"HOME": self.home, "TMPDIR": self.home, "PATH": os.defpath, "CAUCUS_AUTOSTART": "0", **extra_env}
        env |= {"CAUCUS_HUB_URL": self.hub.url} | ({"CAUCUS_AGENT_KEY": self.key} if self.key else {})
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        process = self.enter_context(
            subprocess.Popen([self.bin_directory / program, *arguments], env=env, cwd=self.home, **pipes)
        )
        self.callback(process.kill)
        return process

    def start_bridge(self, **extra_env):
        return Bridge(self.start_process("caucus-bridge", **extra_env))

    def start_connector(self):
        options = json.dumps({"agent_key": self.key} if self.key else {})
        return Connector(
            self.start_process("python", Path(__file__).with_name("drive_connector.py"), self.hub.url, options)
        )

    def start_watcher(self, command):
        return self.start_process(*shlex.split(command))


def wait_for_exit(watcher):
    """Return the stdout and exit code of `watcher`."""
    return watcher.communicate(timeout=60)[0], watcher.returncode


def write_json_line(process, message):
    print(json.dumps(message), file=process.stdin, flush=True)


def read_json_line(process):
    return json.loads(process.stdout.readline())


class Bridge:
    """Calls the bridge's tools over stdio. `used_tools` names those that have succeeded."""

    def __init__(self, process):
        self.process, self.ids, self.used_tools, self.events = process, itertools.count(1), set(), []
        self.call_rpc(
            "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "t", "version": "1"}
        )
        write_json_line(process, {"jsonrpc": "2.0", "method": "notifications/initialized"})

    def call_rpc(self, method, **params):
        write_json_line(self.process, {"jsonrpc": "2.0", "id": next(self.ids), "method": method, "params": params})
        while "id" not in (message := read_json_line(self.process)):
            self.events.append(message)
        return message["result"]

    def read_event(self):
        """Return the parameters of the bridge's next notification."""
        return (self.events.pop(0) if self.events else read_json_line(self.process))["params"]

    def try_call(self, tool, /, **arguments):
        return json.loads(self.call_rpc("tools/call", name=tool, arguments=arguments)["content"][0]["text"])

    def __call__(self, tool, /, **arguments):
        result = self.try_call(tool, **arguments)
        assert "error" not in result, result
        self.used_tools.add(tool)
        return result

    def read_contents(self):
        return [message["content"] for message in self("listen", timeout=0.05)["messages"]]


class Connector:
    """A proxy for HubConnector. Seat methods omit the token, which `join` stores."""

    def __init__(self, process):
        self.process, self.position = process, None

    def call(self, method, *arguments, **keywords):
        write_json_line(self.process, [method, arguments, keywords])
        return read_json_line(self.process)

    def join(self, name):
        joined = self.call("register", name, None)
        self.token = joined["token"]
        return joined

    def __getattr__(self, method):
        return partial(self.call, method, self.token)

    def read(self):
        inbound = self.receive(0.05, ack_seq=self.position)
        self.position = max([self.position or 0, *(message["seq"] for message in inbound["messages"])])
        return inbound

    def read_contents(self):
        return [message["content"] for message in self.read()["messages"]]
