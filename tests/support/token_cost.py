"""Measures the o200k tokens that a hub adds to an agent's context."""

import json
import subprocess

from tests.support.mcp import LEGACY, McpClient
from tests.support.tools import install_npm_packages, require_program

BODY = "Can you move occurred_at to the envelope?"
COUNT_SCRIPT = """const encoding = require('js-tiktoken').getEncoding('o200k_base');
console.log(JSON.stringify(JSON.parse(require('fs').readFileSync(0, 'utf8')).map(t => encoding.encode(t).length)))"""


def count_tokens(*values):
    texts = [value if isinstance(value, str) else json.dumps(value, separators=(",", ":")) for value in values]
    directory = install_npm_packages("js-tiktoken@1.0.21").parent
    return json.loads(
        subprocess.check_output(
            [require_program("node"), "-e", COUNT_SCRIPT], input=json.dumps(texts), text=True, cwd=directory
        )
    )


def measure_token_cost(hub, key):
    """Return token counts for `hub`, with seat handles passed on every call.

    `tools` is the tool list. `seated` adds the instructions, a join and a watch command. `message` is the arguments
    and results of one say and one listen, excluding the message content.
    """
    api, web = McpClient(hub, key, LEGACY), McpClient(hub, key, LEGACY)
    tools = [
        {name: tool[name] for name in ("name", "description", "inputSchema")}
        for tool in api.call_method("tools/list")["tools"]
    ]
    join_result = api.fetch_tool_text("join", project="api")
    seats = [
        {"seat": result["seat"]} if "seat" in result else {}
        for result in (json.loads(join_result), web("join", project="web"))
    ]
    watch = "" if "watch" in json.loads(join_result) else api.fetch_tool_text("watch_command")
    say_arguments, listen_arguments = {"to": "web", "content": BODY, **seats[0]}, {"timeout": 1, **seats[1]}
    say_result, listen_result = (
        api.fetch_tool_text("say", **say_arguments),
        web.fetch_tool_text("listen", **listen_arguments),
    )
    assert BODY in listen_result
    api("leave"), web("leave")
    sizes = count_tokens(
        tools,
        api.hello.get("instructions", ""),
        join_result,
        watch,
        say_arguments,
        say_result,
        listen_arguments,
        listen_result,
        BODY,
    )
    return {"tools": sizes[0], "seated": sum(sizes[:4]), "message": sum(sizes[4:8]) - 2 * sizes[8]}
