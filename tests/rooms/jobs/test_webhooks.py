import json
import queue
import threading
import time
import uuid
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise

import pytest
import standardwebhooks
from django.contrib.auth.models import Permission, User
from django.test import Client

from rooms.actions import room_settings
from rooms.actors import SystemActor
from rooms.models import Retention, Webhook
from tests.caucus_site.hub_factory import FORM_FIELDS, create_hub
from tests.support.hub import wait_until

ADD_WEBHOOK_URL = "/admin/rooms/webhook/add/"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.arrival_times.append(time.monotonic())
        self.server.posts.put((self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers)))
        self.server.may_respond.wait()
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.send_header("Retry-After", self.server.retry_after)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *arguments):
        pass


class Receiver(ThreadingHTTPServer):
    """Answers with `statuses` in turn, and then with 200."""

    retry_after = "0"

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.posts, self.statuses, self.may_respond = queue.Queue(), [], threading.Event()
        self.arrival_times = []
        self.url = f"http://127.0.0.1:{self.server_port}/hunter2"
        self.may_respond.set()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def read_payload(self):
        """Wait for the next request, verify its signature, and return its payload."""
        body, self.headers = self.posts.get(timeout=30)
        return standardwebhooks.Webhook(self.secret).verify(body, self.headers)

    def read_title(self):
        return self.read_payload()["caucus"]["text"].split()[-1].strip('"')


@pytest.fixture
def attach_receiver():
    receivers = []

    def add_receiver(room_fixture):
        receivers.append(receiver := Receiver())
        room_settings.set_webhook(
            stored := Webhook(room=room_fixture.room, url=receiver.url), actor=SystemActor.COMMAND_LINE
        )
        receiver.secret = stored.secret
        return receiver

    yield add_receiver
    for receiver in receivers:
        Webhook.objects.filter(url=receiver.url).delete()
        receiver.may_respond.set(), receiver.shutdown(), receiver.server_close()


def ask_form(agent, title):
    return agent.post("/ask", title=title, fields=FORM_FIELDS)["form_id"]


def create_user_client(**flags):
    client, user = Client(headers={"Host": "localhost"}), User.objects.create(username=uuid.uuid4().hex, **flags)
    client.force_login(user)
    return client, user


def test_a_pending_form_is_posted_as_signed_plain_text(room_fixture, attach_receiver):
    api = room_fixture.join_agent("api")
    ask_form(api, "Earlier")
    receiver = attach_receiver(room_fixture)
    api.say("all", "launch codes")
    ask_form(api, "<!channel> *now*")
    post = receiver.read_payload()
    assert post["text"] == f"A form waits for an answer in {room_fixture.name}."
    assert (post["caucus"]["event"], post["caucus"]["room"]) == ("form_asked", room_fixture.name)
    [text_block] = [block["text"] for block in post["blocks"] if "channel" in block["text"]["text"]]
    assert text_block["type"] == "plain_text" and "&lt;!channel&gt; *now*" in text_block["text"]
    assert "codes" not in json.dumps(post)


def test_a_tripped_guard_is_posted(create_room_fixture, attach_receiver):
    room_fixture = create_room_fixture(loop_guard=4)
    receiver = attach_receiver(room_fixture)
    for agent in (room_fixture.join_agent("api"), room_fixture.join_agent("web")):
        agent.say("all", "again"), agent.say("all", "again")
    events = [receiver.read_payload()["caucus"]["event"] for _ in range(3)]
    assert events == ["guard_held_seat", "guard_held_seat", "guard_paused_room"]


def test_a_non_2xx_response_is_retried_with_the_same_id(hub, room_fixture, attach_receiver):
    api, receiver = room_fixture.join_agent("api"), attach_receiver(room_fixture)
    receiver.statuses += [500, 307]
    ask_form(api, "First"), ask_form(api, "Second")
    posts = [(receiver.read_title(), receiver.headers["webhook-id"]) for _ in range(4)]
    assert [title for title, _ in posts] == ["First", "First", "First", "Second"]
    assert len(set(posts)) == len({name for _, name in posts}) == 2
    log = hub.log.read_text()
    assert "it answered 307" in log and "hunter2" not in log


@pytest.mark.parametrize(
    ("status", "retry_after", "expected_delay"),
    [(429, "600", 600), (503, "date", 600), (429, "9" * 400, 86_400), (429, "soon", 1)],
    ids=["seconds", "date", "overlong", "malformed"],
)
def test_retry_after_sets_the_retry_delay(room_fixture, attach_receiver, status, retry_after, expected_delay):
    receiver = attach_receiver(room_fixture)
    receiver.statuses.append(status)
    receiver.retry_after = formatdate(time.time() + 600, usegmt=True) if retry_after == "date" else retry_after
    ask_form(room_fixture.join_agent("api"), "First")
    webhook = wait_until(Webhook.objects.filter(room=room_fixture.room, failures=1).first)
    assert webhook.due_at - webhook.scheduled_at == pytest.approx(expected_delay, rel=0.25)


def test_410_disables_a_webhook_until_an_admin_saves_it(room_fixture, attach_receiver):
    api, receiver = room_fixture.join_agent("api"), attach_receiver(room_fixture)
    receiver.statuses.append(410)
    ask_form(api, "First")
    assert receiver.read_title() == "First"
    wait_until(room_fixture.room.audit.filter(action="webhook_disabled").exists)
    with pytest.raises(queue.Empty):
        receiver.posts.get(timeout=3)
    page = f"/admin/rooms/webhook/{Webhook.objects.get(room=room_fixture.room).pk}/change/"
    create_user_client(is_staff=True, is_superuser=True)[0].post(page, {"url": receiver.url})
    assert receiver.read_title() == "First"


def test_posts_to_one_url_are_a_second_apart_even_from_two_rooms(create_room_fixture, attach_receiver):
    first_room, second_room = create_room_fixture(), create_room_fixture()
    receiver = attach_receiver(first_room)
    room_settings.set_webhook(Webhook(room=second_room.room, url=receiver.url), actor=SystemActor.COMMAND_LINE)
    for agent in (first_room.join_agent("api"), second_room.join_agent("api")):
        ask_form(agent, "First"), ask_form(agent, "Second")
    wait_until(lambda: len(receiver.arrival_times) == 4)
    assert min(later - earlier for earlier, later in pairwise(receiver.arrival_times)) > 0.99


def test_a_blocked_receiver_delays_only_its_own_backlog(create_room_fixture, attach_receiver):
    slow, other = create_room_fixture(), create_room_fixture()
    api, blocked_receiver, other_receiver = slow.join_agent("api"), attach_receiver(slow), attach_receiver(other)
    blocked_receiver.may_respond.clear()
    ask_form(api, "First")
    assert blocked_receiver.read_title() == "First"
    (
        api.post("/forms/withdraw", form_id=ask_form(api, "Withdrawn")),
        ask_form(api, "Last"),
        ask_form(other.join_agent("api"), "Other"),
    )
    assert other_receiver.read_title() == "Other"
    blocked_receiver.may_respond.set()
    assert blocked_receiver.read_title() == "Last"


def test_two_processes_share_one_retry_schedule_for_each_entry(room_fixture, attach_receiver, tmp_path):
    api, receiver, titles = (
        room_fixture.join_agent("api"),
        attach_receiver(room_fixture),
        [f"Form{number}" for number in range(4)],
    )
    with create_hub(tmp_path, serve=[], constants={"rooms.jobs.webhooks.MAX_RETRY_SECONDS": 0}):
        # Nothing is posted until all are asked, since a post that is left hanging for 15 seconds is sent again.
        webhook = Webhook.objects.filter(room=room_fixture.room)
        webhook.update(due_at=time.time() + 3600)
        for title in titles:
            ask_form(api, title)
        receiver.may_respond.clear()
        webhook.update(due_at=0)
        assert receiver.read_title() == titles[0]
        # Both processes look for work every second.
        with pytest.raises(queue.Empty):
            receiver.posts.get(timeout=2.5)
        receiver.may_respond.set()
        assert [receiver.read_title() for _ in titles[1:]] == titles[1:]
        wait_until(lambda: webhook.get().cursor == room_fixture.room.audit.filter(action="form_asked").latest("pk").pk)

        receiver.statuses += [500] * 1000
        ask_form(api, "Hopeless")
        # Only the second process gives up so soon, so skip the pauses until it has had a turn.
        wait_until(
            lambda: webhook.update(due_at=0) and room_fixture.room.audit.filter(action="webhook_gave_up").exists(),
            timeout=60,
        )


@pytest.mark.once
def test_only_a_site_admin_sets_a_webhook_or_a_retention_rule(room_fixture):
    staff, user = create_user_client(is_staff=True)
    user.user_permissions.set(Permission.objects.filter(content_type__model__in=["retention", "webhook"]))
    owner = Client(headers={"Host": "localhost"})
    owner.force_login(room_fixture.room.members.get().user)
    admin, _ = create_user_client(is_staff=True, is_superuser=True)
    with Receiver() as receiver:
        for model, fields in ((Webhook, {"url": receiver.url}), (Retention, {"days": 30})):
            page, stored = f"/admin/rooms/{model._meta.model_name}", model.objects.filter(room=room_fixture.room)
            for client, allowed in ((staff, False), (owner, False), (admin, True)):
                client.post(f"{page}/add/", {"room": room_fixture.room.pk, **fields})
                assert stored.exists() == allowed
            assert (
                admin.get(f"{page}/").status_code == admin.get(f"{page}/{stored.get().pk}/change/").status_code == 200
            )
            admin.post(f"{page}/{stored.get().pk}/delete/", {"post": "yes"})
            assert not stored.exists()
        receiver.shutdown()
    audit_entries = list(room_fixture.room.audit.order_by("-pk").values_list("action", "text")[:4])
    assert [action for action, _ in audit_entries] == [
        "retention_removed",
        "retention_set",
        "webhook_removed",
        "webhook_set",
    ]
    assert "hunter2" not in str(audit_entries)


@pytest.mark.once
@pytest.mark.parametrize("url", ["http://chat.example/hook", "ftp://localhost/hook", "https://[", "words"])
def test_an_address_without_tls_is_rejected(room_fixture, url):
    page = create_user_client(is_staff=True, is_superuser=True)[0].post(
        ADD_WEBHOOK_URL, {"room": room_fixture.room.pk, "url": url}
    )
    assert "url" in page.context["adminform"].form.errors
    assert not Webhook.objects.filter(room=room_fixture.room).exists()
