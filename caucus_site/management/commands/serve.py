import os
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError

from caucus_site.server import process, uvicorn_server, workers


class Command(BaseCommand):
    help = "Migrates, then serves the whole hub on uvicorn."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="The address to listen on. Default: %(default)s.")
        parser.add_argument("--port", type=int, default=8000, help="Default: %(default)s.")
        parser.add_argument("--workers", type=int, default=1, help="More than one needs REDIS_URL. Default: 1.")

    def handle(self, *args: Any, **options: Any) -> None:
        worker_count = options["workers"]
        if worker_count < 1:
            raise CommandError(f"--workers must be 1 or more, not {worker_count}.")
        if worker_count > 1 and not settings.REDIS_URL:
            raise CommandError("Several workers need REDIS_URL: Redis is how one worker wakes a reader on another.")
        if worker_count > 1 and not hasattr(os, "fork"):
            raise CommandError("Several workers need Linux or macOS.")
        listener = process.prepare_process(self, options["host"], options["port"])
        if worker_count == 1:
            uvicorn_server.run_worker(listener)
        else:
            workers.supervise_workers(worker_count, listener, uvicorn_server.run_worker)
