"""Sends events to the hooks as a host would, for cases where a real host is too slow or too hard to control."""

import json
import subprocess
import uuid

from tests.support.hosts import CAUCUS
from tests.support.mcp import McpClient

GEMINI_EVENT_NAMES = {"PreToolUse": "BeforeTool", "PostToolUse": "AfterTool", "Stop": "AfterAgent"}
GEMINI_EVENT_NAMES["UserPromptSubmit"] = "BeforeAgent"


class HookDriver:
    """One conversation. `tools` calls the room's tools as its model would."""

    def __init__(self, machine, host="claude"):
        self.machine, self.host, self.id = machine, host, str(uuid.uuid4())

    def build_event(self, name, **fields):
        name = GEMINI_EVENT_NAMES.get(name, name) if self.host == "gemini" else name
        common = {"hook_event_name": name, "session_id": self.id, "cwd": str(self.machine.work)}
        return json.dumps(common | fields, ensure_ascii=False)

    def run_hook(self, name, **fields):
        result = self.machine.run_caucus("hook", self.host, stdin=self.build_event(name, **fields))
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def get_tool_name(self, name):
        return f"mcp_caucus_{name}" if self.host == "gemini" else f"mcp__caucus__{name}"

    def send_tool_result(self, tool, text, **fields):
        blocks = [{"type": "text", "text": text}]
        wrapped = {"claude": blocks, "codex": {"content": blocks}, "gemini": {"llmContent": blocks}}[self.host]
        return self.run_hook("PostToolUse", tool_name=self.get_tool_name(tool), tool_response=wrapped, **fields)

    def join(self, hub, key, name, url=None, **fields):
        """`url` is the address that the hub gives as its own."""
        self.tools = McpClient(hub, key)
        text = self.tools.fetch_tool_text("join", project=name)
        self.handle = self.tools.seat["seat"] = json.loads(text)["seat"]
        self.join_notice = get_context(self.send_tool_result("join", text.replace(hub.url, url or hub.url), **fields))
        return self

    def run_shell_hook(self, **fields):
        return self.run_hook("PreToolUse", tool_name="Bash", tool_input={"command": "make"}, **fields)

    def start_hook(self, *arguments, event, command=(CAUCUS,), is_stdout_closed=False, **fields):
        """Start a hook without waiting for it. `is_stdout_closed` closes its output before it receives `event`."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        hook = self.machine.spawn([*command, "hook", self.host, *arguments], **pipes, encoding="utf-8")
        if is_stdout_closed:
            hook.stdout.close()
        hook.stdin.write(self.build_event(event, **fields))
        hook.stdin.close()
        return hook

    def end_turn(self):
        """Ends the turn, and returns the waiter that the host then starts."""
        assert self.run_hook("Stop") == {}
        return self.start_hook("wake", event="Stop")


def get_context(response):
    return response.get("hookSpecificOutput", {}).get("additionalContext", "")


def get_denial_reason(response):
    """The reason, if the tool call may not run."""
    hook_output = response.get("hookSpecificOutput", {})
    if hook_output.get("permissionDecision") == "deny":
        return hook_output["permissionDecisionReason"]
    return response["reason"] if response.get("decision") == "deny" else ""
