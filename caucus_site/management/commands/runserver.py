from typing import Any

from django.core.management.commands import runserver

from caucus_site.server import process

# Importing Daphne installs Twisted's reactor, which `--help` does not need.
lazy from caucus_site.server.daphne_server import DaphneServer


class Command(runserver.Command):
    help = "Migrates, then serves the whole hub on Daphne."
    addr: str
    port: str

    def run(self, **options: Any) -> None:
        DaphneServer(process.prepare_process(self, self.addr, int(self.port))).run()
