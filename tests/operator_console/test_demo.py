import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from rooms.models import Room
from tests.operator_accounts.users import extract_link
from tests.support.hub import Hub, wait_until
from tests.support.tools import ROOT

pytestmark = pytest.mark.once


@contextmanager
def run_demo(hub, directory):
    """Yield the process of `manage.py demo`, and a function that returns its output so far."""
    log_path = directory / "demo.log"
    command = [sys.executable, ROOT / "manage.py", "demo", "--hub", hub.url, "--pace", "0"]
    with log_path.open("w") as log, subprocess.Popen(command, env=hub.env, stdout=log, stderr=log) as process:
        try:
            wait_until(lambda: "Waiting for your answer" in log_path.read_text() or process.poll() is not None, 120)
            assert process.poll() is None, log_path.read_text()
            yield process, log_path.read_text
        finally:
            process.terminate()


def test_the_demo_script_runs_until_the_room_is_stopped(hub, create_client, tmp_path):
    with run_demo(hub, tmp_path) as (process, read_output):
        guest = create_client()
        page = guest.submit(extract_link(read_output()))
        room = Room.objects.get(name=page.url.path.split("/")[2])
        assert [seat.role.endswith("(scripted, no model)") for seat in room.seats.all()] == [True] * 3
        assert list(room.tasks.order_by("number").values_list("status", flat=True)) == ["done", "in_progress", "open"]
        assert "refused me `api/orders/views.py`: demo-api holds it" in read_output()
        assert "demo-web -> #orders-api: I have read `cursors.patch`, all 14 lines" in read_output()

        def post_command(command, **data):
            headers = {"X-CSRFToken": guest.cookies["caucus_csrf"]}
            guest.post(f"{page.url.path}do/{command}/", json=data, headers=headers).raise_for_status()

        post_command("task", action="cancel", task_id=2)
        post_command("answer", form_id=room.forms.get().seq, answers={"old": "Remove it now"})
        wait_until(lambda: "The script is over" in read_output(), 60)
        assert "demo-guest chose: **Remove it now**" in read_output() and "Removing `?page=`" in read_output()
        assert "Task 2 is already cancelled" in read_output() and room.tasks.get(number=3).status == "done"
        post_command("speak", to="demo-web", content="Thank you")
        wait_until(room.messages.filter(sender="demo-web", content__contains="I am a script").exists)
        post_command("control", action="stop")
        assert process.wait(60) == 0
    assert "demo-guest stopped the room" in read_output()
    assert room.keys.get().revoked


def test_the_demo_stops_the_hub_that_it_started(tmp_path):
    with run_demo(Hub(tmp_path), tmp_path) as (process, read_output):
        (server,) = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert not server.is_running() and "Traceback" not in read_output()
