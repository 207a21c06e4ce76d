import asyncio
from datetime import timedelta

import pytest
from django.core.files.storage import default_storage
from django.utils import timezone

from rooms.actions import room_settings
from rooms.actors import SystemActor
from rooms.jobs import retention
from rooms.models import Blob, Retention
from tests.caucus_site.hub_factory import FORM_FIELDS, create_hub
from tests.support.files import download_file, upload_file
from tests.support.hub import wait_until
from tests.support.seeding import RARE_WORD, seed_messages


def backdate_messages(room_fixture, days):
    room_fixture.room.messages.update(created=timezone.now() - timedelta(days=days))


def set_retention_days(room_fixture, days):
    room_settings.set_retention(Retention(room=room_fixture.room, days=days), actor=SystemActor.COMMAND_LINE)


def run_retention(room_fixture):
    """Run the retention job, and return the contents of the remaining messages."""
    asyncio.run(retention.delete_expired_messages())
    return list(room_fixture.room.messages.filter(kind="message").order_by("seq").values_list("content", flat=True))


def test_retention_deletes_only_old_messages_in_rooms_with_a_rule(create_room_fixture):
    room_with_rule, other = create_room_fixture(), create_room_fixture()
    for room_fixture in (room_with_rule, other):
        api = room_fixture.join_agent("api")
        api.say("all", "old")
        backdate_messages(room_fixture, 31)
        room_fixture.room.messages.filter(seq=api.say("all", "recent")["seq"]).update(
            created=timezone.now() - timedelta(days=29)
        )
    set_retention_days(room_with_rule, 30)
    assert (run_retention(room_with_rule), run_retention(other)) == (["recent"], ["old", "recent"])


def test_a_message_stays_until_every_recipient_has_acknowledged_it(room_fixture):
    api, web, docs = room_fixture.join_agent("api"), room_fixture.join_agent("web"), room_fixture.join_agent("docs")
    api.say("all", "hello")
    set_retention_days(room_fixture, 1), backdate_messages(room_fixture, 2)
    web.read(), web.read()
    assert run_retention(room_fixture) == ["hello"]
    # Delivered but not acknowledged.
    assert docs.read_contents() == ["hello"] == run_retention(room_fixture)
    docs.read()
    assert run_retention(room_fixture) == []
    api.say("web", "next")
    assert web.read_contents() == ["next"]


def test_a_seat_that_left_comes_back_to_its_unread_messages(room_fixture):
    api, web = room_fixture.join_agent("api"), room_fixture.join_agent("web")
    api.say("web", "hello")
    web.post("/leave")
    set_retention_days(room_fixture, 1), backdate_messages(room_fixture, 2)
    assert run_retention(room_fixture) == ["hello"] == room_fixture.join_agent("web").read_contents()


def test_pins_forms_decisions_and_the_audit_trail_stay(room_fixture):
    api = room_fixture.join_agent("api")
    api.post("/channels/join", channel="#plan")
    api.post("/channels/topic", channel="#plan", pin=api.say("#plan", "the plan")["seq"])
    settled, _ = (api.post("/ask", title=title, fields=FORM_FIELDS)["form_id"] for title in ("Settled", "Waiting"))
    room_fixture.owner_client.post("/forms/answer", form_id=settled, answers={"db": "pg"})
    api.say("#plan", "chatter"), api.read(), api.read()
    set_retention_days(room_fixture, 1), backdate_messages(room_fixture, 2)
    audit_entries = list(room_fixture.room.audit.order_by("pk"))
    assert run_retention(room_fixture) == ["the plan"]
    assert [form["title"] for form in api.get("/forms")["forms"]] == ["Waiting"]
    assert [decision["title"] for decision in api.get("/decisions")["decisions"]] == ["Settled"]
    *earlier_entries, last_entry = room_fixture.room.audit.order_by("pk")
    assert (earlier_entries, last_entry.action) == (audit_entries, "messages_expired")


def test_a_sweep_passes_whole_batches_of_unread_messages_and_clears_the_search_index(room_fixture):
    api, _ = room_fixture.join_agent("api"), room_fixture.join_agent("web")
    for _ in range(6):
        api.say("web", "unread")
    seed_messages(room_fixture.room, 30)
    assert api.get("/history", query=RARE_WORD)["messages"]
    set_retention_days(room_fixture, 1), backdate_messages(room_fixture, 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(retention, "BATCH_SIZE", 3)
        assert run_retention(room_fixture) == ["unread"] * 6
    assert api.get("/history", query=RARE_WORD)["messages"] == []


@pytest.mark.once
def test_the_scheduler_runs_retention(room_fixture, tmp_path):
    room_fixture.join_agent("api").say("all", "old")
    set_retention_days(room_fixture, 1), backdate_messages(room_fixture, 2)
    with create_hub(tmp_path, serve=[]):
        wait_until(lambda: not room_fixture.room.messages.filter(content="old").exists())


def test_a_file_goes_with_its_last_message(room_fixture):
    api = room_fixture.join_agent("api")
    expired_id, forwarded_id, unattached_id = (upload_file(api) for _ in range(3))
    api.say("all", "old", files=[expired_id, forwarded_id])
    set_retention_days(room_fixture, 1), backdate_messages(room_fixture, 2)
    api.say("all", "recent", files=[forwarded_id])
    blob = room_fixture.room.files.get(number=1).blob
    assert default_storage.exists(blob.storage_name)
    assert run_retention(room_fixture) == ["recent"]
    contents = [download_file(api, file_id) for file_id in (expired_id, forwarded_id, unattached_id)]
    assert contents == [None, b"content", b"content"]
    wait_until(lambda: not Blob.objects.filter(pk=blob.pk).exists())
    assert not default_storage.exists(blob.storage_name)
    assert room_fixture.room.file_usage.total_size == 2 * len(b"content")


def test_old_superseded_versions_go(room_fixture):
    api, room = room_fixture.join_agent("api"), room_fixture.room
    for version in range(3):
        api.post("/file", action="put", path=upload_file(api), name="api.md", version=version)
    room.files.exclude(version=2).update(created=timezone.now() - timedelta(days=2))
    set_retention_days(room_fixture, 1), run_retention(room_fixture)
    assert sorted(room.files.values_list("version", flat=True)) == [2, 3]


def test_old_finished_tasks_go_unless_another_needs_them(room_fixture):
    api, room = room_fixture.join_agent("api"), room_fixture.room
    drafts = [{"title": "old"}, {"title": "needed"}, {"title": "open", "depends_on": ["needed"]}, {"title": "newest"}]
    api.post("/tasks", action="create", tasks=drafts)
    for task_id in (1, 2, 4):
        api.post("/tasks", action="done", task_id=task_id, files=[upload_file(api, name=f"{task_id}.txt")])
    room.tasks.update(updated=timezone.now() - timedelta(days=2))
    set_retention_days(room_fixture, 1), run_retention(room_fixture)
    assert sorted(room.tasks.values_list("title", flat=True)) == ["needed", "newest", "open"]
    assert sorted(room.files.values_list("name", flat=True)) == ["2.txt", "4.txt"]
    assert room.audit.filter(action__in=["tasks_expired", "files_expired"]).count() == 2
