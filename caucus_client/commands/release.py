"""`caucus release`: lifts a pause, a stop or a claim's denial from an agent on this machine, without the hub."""

import argparse

from caucus_client.errors import ClientError
from caucus_client.escaping import escape_line
from caucus_client.hooks.conversation import Conversation


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="caucus release", description="Let a held agent use its own tools again.")
    parser.add_argument("name", nargs="?", help="the agent's name in its room; needed if several are held")
    name = parser.parse_args(argv).name
    blocked = [(seat["name"], each) for each in Conversation.list_all() if (seat := each.seat) and each.is_blocked]
    names = sorted({seat_name for seat_name, _ in blocked})
    # A pause or stop comes first, because the claim that denied an edit may have ended since.
    default_names = {seat_name for seat_name, each in blocked if each.get_active_brake()} or set(names)
    if name is None and len(default_names) == 1:
        name = default_names.pop()
    if name not in names:
        raise ClientError(f"Name one of the held agents: {', '.join(names)}." if names else "No agent here is held.")
    for seat_name, conversation in blocked:
        if seat_name == name:
            conversation.release_blocks()
    print(f"Released {escape_line(name)}. Its own tools work again until the next pause or stop.")
    return 0
