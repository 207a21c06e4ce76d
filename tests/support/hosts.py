"""Runs the real, pinned agent hosts with a scratch home, a clean environment, a dummy key and a scripted model."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import psutil

from tests.support.model import ScriptedModel
from tests.support.tools import install_npm_packages, require_program

PINNED_HOST_PACKAGES = ("@anthropic-ai/claude-code@2.1.361", "@openai/codex@0.182.0", "@google/gemini-cli@0.72.0")
DUMMY_KEY = "dummy-key-for-the-scripted-model"
CAUCUS = str(Path(sys.executable).with_name("caucus"))


def get_host_executable(host):
    """The path of `claude`, `codex` or `gemini`."""
    modules = install_npm_packages(*PINNED_HOST_PACKAGES)
    # The platform package's binary works whether or not npm ran install scripts.
    return next(modules.glob("@anthropic-ai/claude-code-*/claude")) if host == "claude" else modules / ".bin" / host


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2), encoding="utf-8")


class Machine:
    """An empty `home`, a `work` directory and a clean `env` under `root`. Exiting the context kills its processes."""

    def __init__(self, root, directory_name="work"):
        # A test adds to `orphans` the processes that it is about to orphan.
        self.root, self.children, self.orphans = root, [], []
        self.home, self.work, self.log = root / "home", root / directory_name, root / "host.log"
        for path in (self.home, self.work, root / "tmp", root / "bin"):
            path.mkdir(parents=True)
        self.env = {"HOME": str(self.home), "TMPDIR": str(root / "tmp"), "PATH": f"{root / 'bin'}:/usr/bin:/bin"}
        self.env |= {"LANG": "C.UTF-8", "TERM": "xterm-256color"}

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for child in self.children:
            self.stop(child)
        for stray in self.orphans:
            with contextlib.suppress(psutil.NoSuchProcess):
                stray.kill()

    def run(self, *command, stdin="", cwd=None, **env):
        options = {"env": self.env | env, "cwd": cwd or self.work, "encoding": "utf-8", "timeout": 120}
        return subprocess.run(command, input=stdin, capture_output=True, **options)

    def run_caucus(self, *arguments, **options):
        return self.run(CAUCUS, *arguments, **options)

    def run_setup(self, room_fixture, *options):
        result = self.run_caucus("setup", "--hub", room_fixture.hub.url, *options, CAUCUS_AGENT_KEY=room_fixture.key)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def expect_failure(self, *arguments, **options):
        """Run `caucus` with `arguments`, assert that it fails, and return its one line of stderr."""
        result = self.run_caucus(*arguments, **options)
        assert result.returncode != 0 and result.stderr.count("\n") == 1, result
        return result.stderr

    def spawn(self, command, **options):
        with self.log.open("ab") as log:
            defaults = {"env": self.env, "cwd": self.work, "stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.children.append(subprocess.Popen(command, start_new_session=True, **defaults | options))
        return self.children[-1]

    @staticmethod
    def stop(child):
        """End a process that `spawn` started, with its descendants."""
        if child.poll() is None:
            for process in [child, *psutil.Process(child.pid).children(recursive=True)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            child.wait()


class HostEnvironment(Machine):
    """A machine with `host` on its PATH, configured for the scripted `model` but not for Caucus."""

    def __init__(self, root, host, steps=(), directory_name="work"):
        super().__init__(root, directory_name)
        self.host, self.model, self.program = host, ScriptedModel(steps), root / "bin" / host
        self.program.symlink_to(get_host_executable(host))
        (root / "bin/node").symlink_to(require_program("node"))
        # Otherwise a stray .git further up would be the project that the host has to trust.
        self.run(require_program("git"), "init", "--quiet").check_returncode()
        getattr(self, f"_prepare_{host}")()

    def __enter__(self):
        self.model.__enter__()
        return self

    def __exit__(self, *error):
        super().__exit__(*error)
        self.model.__exit__(*error)

    def _prepare_claude(self):
        self.env |= {"ANTHROPIC_BASE_URL": self.model.url, "ANTHROPIC_API_KEY": DUMMY_KEY}
        self.env |= {"DISABLE_AUTOUPDATER": "1", "DISABLE_TELEMETRY": "1"}
        self.env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
        self.env["CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL"] = "1"
        state = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [DUMMY_KEY[-20:]]},
            "projects": {str(self.work): {"hasTrustDialogAccepted": True}},
        }
        write_file(self.home / ".claude.json", state)

    def _prepare_codex(self):
        self.env["MODEL_KEY"] = DUMMY_KEY
        config = f"""\
model_provider = "scripted"
check_for_update_on_startup = false

[analytics]
enabled = false

[features]
plugins = false

[model_providers.scripted]
name = "scripted"
base_url = "{self.model.url}/v1"
env_key = "MODEL_KEY"
wire_api = "responses"

[projects."{self.work}"]
trust_level = "trusted"
"""
        write_file(self.home / ".codex/config.toml", config)
        write_file(self.home / ".codex/app-server-daemon/settings.json", {"updater": {"autoUpdateEnabled": False}})

    def _prepare_gemini(self):
        self.env |= {"GOOGLE_GEMINI_BASE_URL": self.model.url, "GEMINI_API_KEY": DUMMY_KEY}
        # Without NO_RELAUNCH it starts Node twice, only to raise the heap limit.
        self.env |= {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true"}
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "model": {"name": "gemini-2.5-pro"},
        }
        write_file(self.home / ".gemini/settings.json", settings)
