"""Every `caucus` command, installed from the wheel, on a personal hub with a short log and a long one.

A figure is a median, in ms. `service` is timed as a dry run, since it would change this machine's service manager.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from tests.benchmarks.calls import SEED_SCRIPT, CallTimer
from tests.benchmarks.hook import install_wheel
from tests.benchmarks.hubs import NO_LIMIT_OPTIONS, print_header, print_row, run_django_code
from tests.client.hook_driver import HookDriver
from tests.support.hosts import HostEnvironment
from tests.support.hub import Hub, RoomFixture, wait_until
from tests.support.tools import require_program

INITIALIZE_PARAMS = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "bench", "version": "1"},
}
INITIALIZE = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": INITIALIZE_PARAMS}) + "\n"


def run_chat_until_visible(environment, caucus, room_fixture, expected_text):
    tmux = [require_program("tmux"), "-f", "/dev/null", "-S", environment.root / "tmux"]
    environment.run(
        *tmux,
        "new-session",
        "-d",
        "-x",
        "100",
        "-y",
        "30",
        caucus,
        "chat",
        CAUCUS_PERSONAL_TOKEN=room_fixture.owner_client.bearer,
    )
    try:
        wait_until(lambda: expected_text in environment.run(*tmux, "capture-pane", "-p").stdout)
    finally:
        environment.run(*tmux, "kill-server")


def start_agent(environment, caucus, name):
    ready_count = environment.log.read_text().count("is ready")
    process = environment.spawn([caucus, "agent", "--project", name])
    wait_until(lambda: environment.log.read_text().count("is ready") > ready_count, timeout=60)
    return process


def measure_commands(directory, caucus, count, rounds):
    hub, timer = Hub(directory), CallTimer()
    with HostEnvironment(directory / "machine", "claude") as environment:
        environment.env["CAUCUS_DATA_DIR"] = hub.env["CAUCUS_DATA_DIR"]
        environment.log.touch()

        def run_caucus(*arguments, **options):
            result = environment.run(caucus, *map(str, arguments), **options)
            assert result.returncode == 0, result.stdout + result.stderr

        def time_command(name, *arguments, **options):
            timer(name, run_caucus, *name.split(",")[0].split(), *arguments, **options)

        run_caucus("up", "--port", hub.port)
        try:
            room_fixture = RoomFixture.create_with_commands(hub)
            hub.run_management_command("room", room_fixture.name, *NO_LIMIT_OPTIONS)
            run_django_code(hub, SEED_SCRIPT.format(room=room_fixture.name, count=count, size=100))
            run_caucus("setup", "--hub", hub.url, "--host", "claude", CAUCUS_AGENT_KEY=room_fixture.key)
            conversation = HookDriver(environment).join(hub, room_fixture.key, "api")
            for number in range(rounds):
                time_command("down")
                time_command("up")
                time_command("up, already running")
                for name in ("status", "version", "doctor", "service install --dry-run"):
                    time_command(name)
                time_command("manage room", room_fixture.name)
                time_command("setup, nothing to change", "--hub", hub.url, "--host", "claude")
                time_command("bridge, start to exit", stdin=INITIALIZE)
                room_fixture.owner_client.post("/speak", to="api", content=f"Round {number}.")
                time_command("watch, with mail waiting", "--seat", conversation.handle)
                time_command("hook claude", stdin=conversation.build_event("PreToolUse", tool_name="Bash"))
                timer(
                    "chat, until the latest message shows",
                    run_chat_until_visible,
                    environment,
                    caucus,
                    room_fixture,
                    f"Round {number}.",
                )
                process = timer("agent, until Claude is ready", start_agent, environment, caucus, f"bot-{number}")
                process.terminate()
                process.wait()
                room_fixture.send_control("stop")
                conversation.run_shell_hook()
                time_command("release")
                room_fixture.send_control("resume")
        finally:
            run_caucus("down")
    return {name: statistics.median(times) for name, times in timer.times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=[10_000, 1_000_000], metavar="MESSAGES")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        caucus = install_wheel(Path(directory) / "venv", "chat", "agent") / "caucus"
        runs = [
            measure_commands(Path(directory) / str(count), caucus, count, options.rounds) for count in options.sizes
        ]
    print_header("Command", *(f"{count:,} stored" for count in options.sizes))
    for name in runs[0]:
        print_row(name, *(run_caucus[name] for run_caucus in runs))


if __name__ == "__main__":
    main()
