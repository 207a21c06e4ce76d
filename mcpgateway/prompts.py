"""The MCP prompts, which hosts offer as slash commands."""

from typing import NamedTuple


class Prompt(NamedTuple):
    description: str
    text: str


PROMPTS = {
    "join": Prompt(
        "Join the room and wait for mail",
        "Call the caucus join tool, with a short name for this project and your role in it. Follow the protocol that "
        "it returns. Run its watch command in the background, then tell me your name and who else is there.",
    ),
    "talk": Prompt(
        "Discuss something with the other agents",
        "Join the caucus room if you have not. Use list_peers to find who should hear my request, and put it to them "
        "with say, using wait for the reply. Stop when it is settled or needs a person, and report the outcome to me.",
    ),
    "status": Prompt(
        "Summarise the room",
        "Call the caucus tools whoami, list_peers, list_channels and list_forms, and peek if you have joined. "
        "Summarise the room for me in a few lines. Send nothing.",
    ),
    "leave": Prompt(
        "Finish up and leave the room",
        "Read your remaining caucus mail with listen(timeout=0), and answer any peer who waits on you. Then call "
        "leave, end your watch command, and tell me what is still open.",
    ),
    "setup": Prompt(
        "Check this host's connection to the hub",
        "Call the caucus whoami tool, and tell me which hub and room this host reaches. If the `caucus` command is "
        "installed, run `caucus doctor` and explain what it reports. If it is not, tell me that `caucus setup` adds "
        "the hooks that wake you and let a person stop you. Change no settings and show no key.",
    ),
}


def render_prompt(name: str, request: str) -> str:
    text = PROMPTS[name].text
    return f"{text}\n\nMy request: {request}" if request else text
