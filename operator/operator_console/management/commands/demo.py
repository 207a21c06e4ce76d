import asyncio
import signal
from argparse import ArgumentParser
from contextlib import suppress
from typing import Any

import httpx2
from django.core.management import CommandError
from mcp.shared.exceptions import MCPError

from operator_accounts import links
from operator_accounts.management.base import parse_hub_url
from operator_accounts.models import Link
from operator_console.demo import agent, script
from operator_console.demo.environment import DemoEnvironment, create_environment, ensure_hub
from rooms.actions import forms
from rooms.actors import SystemActor
from rooms.management.base import HubCommand


class Command(HubCommand):
    help = "Scripted agents share work in a new room and ask you a question. Serves a hub if none is running."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--hub",
            type=parse_hub_url,
            default=links.get_default_base_url(),
            metavar="URL",
            help="a hub on this data folder, or where to serve one (default: %(default)s)",
        )
        parser.add_argument("--pace", type=float, default=2, metavar="SECONDS", help="time between messages")
        parser.add_argument("--unattended", action="store_true", help="answer the question too, then exit")

    def print_line(self, line: str) -> None:
        self.stdout.write(line)
        self.stdout.flush()

    def handle(self, *args: Any, **options: Any) -> None:
        url, unattended = options["hub"], options["unattended"]
        if not 0 <= options["pace"] <= 60:
            raise CommandError("--pace: give 0 to 60 seconds.")
        # So that a plain kill also revokes the key and ends the hub that was started.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt), ensure_hub(url) as server, create_environment() as environment:
            self.check_key(url, environment.key)
            link = links.create_user_link(
                Link.Kind.SIGN_IN, environment.guest, url, actor=SystemActor.COMMAND_LINE, room=environment.room
            )
            self.print_line(f"Watch the room {environment.room} with this one-time link:\n  {link}\n")
            try:
                asyncio.run(self.run_demo(url, environment, options["pace"], unattended))
            except* agent.DemoEndedError as error:
                if unattended:
                    raise CommandError(_get_error_message(error)) from None
                self.print_line(f"{_get_error_message(error)} The agents have stopped.")
            except* (httpx2.TransportError, MCPError) as error:
                raise CommandError(f"The demo lost the hub at {url}: {_get_error_message(error)}") from None
            if server and not unattended:
                self.print_line("The hub is still serving. Ctrl-C ends it.")
                server.wait()

    def check_key(self, url: str, key: str) -> None:
        if httpx2.get(f"{url}/whoami", headers={"Authorization": f"Bearer {key}"}, trust_env=False).status_code == 401:
            advice = "Run the demo with its CAUCUS_DATA_DIR, or give a free port with --hub."
            raise CommandError(f"The hub at {url} keeps other data. {advice}")

    async def run_demo(self, url: str, environment: DemoEnvironment, interval: float, unattended: bool) -> None:
        async def answer_form(form_id: int) -> None:
            await asyncio.to_thread(
                forms.answer_form,
                environment.room,
                form_id,
                {"old": script.KEEP_OPTION},
                actor=SystemActor.COMMAND_LINE,
            )

        async with agent.connect_client(url, environment.key) as (client, http):
            await script.DemoScript(client, http, interval, self.print_line).run_script(
                answer_form if unattended else None
            )


def _get_error_message(error: BaseException) -> str:
    return _get_error_message(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else str(error)
