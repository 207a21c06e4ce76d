"""Who can see a file, named versions, and attachments, over REST."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import orjson
import pytest
from django.contrib.auth.models import User

from rooms import limits
from rooms.actions import files, keys, members, uploads
from rooms.errors import PermissionDeniedError
from rooms.models import Blob, Role
from rooms.queries import files as file_queries
from tests.support.files import download_file, list_stored_paths, post_file, request_file, upload_file
from tests.support.hub import AgentClient, ApiClient, wait_until


@pytest.fixture
def agents(room_fixture):
    return [room_fixture.join_agent(name) for name in ("ann", "bob", "cy")]


@pytest.fixture
def other_key(room_fixture):
    alice = User.objects.get(username="alice")
    return keys.issue_key(room_fixture.room, alice, actor=alice)[1]


def publish_file(client, content, name="api.md", **fields):
    return client.post("/file", action="put", path=upload_file(client, content), name=name, **fields)


def list_file_ids(client, **fields):
    return [file["file_id"] for file in client.post("/file", action="list", **fields)["files"]]


def test_a_message_carries_the_metadata_of_its_files(agents):
    ann, bob, _ = agents
    content = bytes(range(256)) * 2_000
    file_id = upload_file(ann, content, "fix é.patch", base_commit="ABCDEF1")
    ann.say("bob", "here", files=[file_id, file_id])
    digest = hashlib.sha256(content).hexdigest()
    expected = {"file_id": "file_1", "name": "fix é.patch", "size": 512_000, "sha256": digest, "base_commit": "abcdef1"}
    assert bob.read()[0]["files"] == bob.get("/history")["messages"][0]["files"] == [expected]
    assert download_file(bob, file_id) == content


def test_a_direct_message_hides_its_file_from_other_seats(room_fixture, agents, other_key):
    ann, bob, cy = agents
    ann.say("bob", "secret", files=[file_id := upload_file(ann)])
    assert [download_file(agent, file_id) for agent in agents] == [b"content", b"content", None]
    assert [list_file_ids(agent) for agent in (bob, cy)] == [[file_id], []]
    assert download_file(room_fixture.owner_client, file_id) == b"content"
    assert download_file(room_fixture.key_client, file_id) == b"content"
    assert download_file(ApiClient(room_fixture.hub, other_key), file_id) is None
    for path, fields in [
        ("/send", {"to": "all", "content": "leak", "files": [file_id]}),
        ("/tasks", {"action": "create", "title": "leak", "files": [file_id]}),
        ("/file", {"action": "put", "path": file_id, "name": "leak"}),
        ("/file", {"action": "read", "file_id": file_id}),
        ("/file", {"action": "get", "file_id": file_id}),
    ]:
        assert cy.expect_error("POST", path, **fields)["error"] == "unknown_file"
    bob.say("cy", "forwarded", files=[file_id])
    assert download_file(cy, file_id) == b"content"


def test_a_channel_file_follows_membership(agents):
    ann, bob, _ = agents
    ann.say("#api", "draft", files=[file_id := upload_file(ann)])
    assert download_file(bob, file_id) is None
    bob.post("/channels/join", channel="#api")
    assert download_file(bob, file_id) == b"content"


def test_an_unattached_file_is_visible_to_its_key_only(room_fixture, agents, other_key, create_room_fixture):
    file_id = upload_file(room_fixture.key_client)
    assert download_file(agents[0], file_id) == b"content"
    assert download_file(AgentClient(room_fixture.hub, other_key, "dan"), file_id) is None
    assert download_file(create_room_fixture().owner_client, file_id) is None
    assert download_file(agents[0], upload_file(room_fixture.owner_client)) is None


def test_a_paused_sender_cannot_pass_a_file(room_fixture, agents):
    ann, bob, _ = agents
    room_fixture.send_control("pause", peer="ann")
    ann.say("bob", "held", files=[file_id := upload_file(ann)])
    assert download_file(bob, file_id) is None
    assert ann.expect_error("POST", "/file", action="put", path=file_id, name="api.md")["error"] == "paused"
    room_fixture.send_control("resume", peer="ann")
    assert download_file(bob, file_id) == b"content"


def test_a_paused_seat_sees_only_earlier_files_and_those_of_people(room_fixture, agents):
    ann, bob, _ = agents
    publish_file(ann, b"one")
    room_fixture.send_control("pause", peer="bob")
    ann.say("bob", "later", files=[message_file_id := upload_file(ann)])
    ann.post("/tasks", action="create", title="later", files=[task_file_id := upload_file(ann)])
    withheld_ids = [message_file_id, task_file_id, publish_file(ann, b"two", version=1)["file_id"]]
    owner = room_fixture.owner_client
    owner.post("/speak", to="bob", content="look", files=[owner_file_id := upload_file(owner)])
    assert [download_file(bob, file_id) for file_id in withheld_ids] == [None] * 3
    assert bob.post("/file", action="read", name="api.md")["text"] == "one"
    assert download_file(bob, owner_file_id) == b"content"
    room_fixture.send_control("resume", peer="bob")
    assert all(download_file(bob, file_id) for file_id in withheld_ids)


def test_a_stop_refuses_uploads_from_agents_only(room_fixture, agents):
    room_fixture.send_control("stop")
    assert post_file(agents[0], b"x").json()["error"] == "stopped"
    assert post_file(room_fixture.key_client, b"x").json()["error"] == "stopped"
    assert upload_file(room_fixture.owner_client) == "file_1"


def test_a_named_file_refuses_a_stale_or_missing_version(agents):
    ann, bob, cy = agents
    assert [publish_file(ann, b"one")["version"], publish_file(bob, b"two", version=1)["version"]] == [1, 2]
    file_id = upload_file(ann, b"three")
    for fields in ({}, {"version": 1}, {"version": 3}):
        error = ann.expect_error("POST", "/file", action="put", path=file_id, name="api.md", **fields)
        assert (error["status"], error["error"], error["version"]) == (409, "version_conflict", 2)
    assert cy.post("/file", action="read", name="api.md")["text"] == "two"
    assert cy.post("/file", action="read", name="api.md", version=1)["text"] == "one"
    assert list_file_ids(cy, name="api.md") == ["file_2", "file_1"]


def test_one_of_several_concurrent_writes_wins(room_fixture, agents):
    publish_file(agents[0], b"base")

    def put_version(agent):
        fields = {"action": "put", "path": upload_file(agent, agent.name.encode()), "name": "api.md", "version": 1}
        return room_fixture.hub.call("POST", "/file", agent.bearer, **fields).status_code

    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(put_version, agents)) == [200, 409, 409]


def test_deleting_a_version_keeps_shared_bytes_and_never_reuses_its_number(room_fixture, agents):
    ann, room, alice = agents[0], room_fixture.room, User.objects.get(username="alice")
    first_id = publish_file(ann, b"one")["file_id"]
    copy_id = ann.post("/file", action="put", path=first_id, name="api.md", version=1)["file_id"]
    files.delete_file(room, copy_id, actor=alice)
    assert list_file_ids(ann) == [first_id]
    assert (download_file(ann, first_id), file_queries.get_usage(room).total_size) == (b"one", 3)
    assert publish_file(ann, b"new", version=1)["version"] == 3


def test_deleting_a_file_frees_its_bytes(room_fixture, agents):
    ann, bob, _ = agents
    ann.say("bob", "here", files=[file_id := upload_file(ann)])
    blob = room_fixture.room.files.get().blob
    [path] = [path for path in list_stored_paths(room_fixture.hub) if str(path).endswith(blob.storage_name)]
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    files.delete_file(room_fixture.room, file_id, actor=User.objects.get(username="alice"))
    response = request_file(bob, file_id)
    assert (response.status_code, response.json()["detail"]) == (410, "file_id: alice deleted file_1 (notes.txt).")
    assert file_queries.get_usage(room_fixture.room).total_size == 0
    wait_until(lambda: not Blob.objects.filter(pk=blob.pk).exists())
    assert not path.exists()
    actions = room_fixture.room.audit.filter(target=file_id).order_by("pk").values_list("actor", "action")
    assert list(actions) == [("ann", "file_uploaded"), ("alice", "file_deleted")]


def test_only_an_unattached_upload_expires(room_fixture, agents):
    ann = agents[0]
    attached_id, unattached_id = upload_file(ann), upload_file(ann)
    ann.say("all", "here", files=[attached_id])
    room_fixture.room.files.filter(expires_at__isnull=False).update(expires_at=1)
    wait_until(lambda: download_file(ann, unattached_id) is None)
    assert download_file(ann, attached_id) == b"content"
    assert file_queries.get_usage(room_fixture.room).total_size == len(b"content")
    assert upload_file(ann) == "file_3"


def test_a_finished_task_passes_its_files_to_its_creator_and_dependents(agents):
    ann, bob, cy = agents
    ann.post("/tasks", action="create", title="api", assignee="bob", files=[spec_id := upload_file(ann, b"spec")])
    ann.post("/tasks", action="create", title="client", assignee="cy", depends_on=[1])
    assert bob.post("/tasks", action="take")["files"][0]["file_id"] == spec_id
    bob.post("/tasks", action="update", task_id=1, files=[draft_id := upload_file(bob, b"draft"), spec_id])
    result = bob.post("/tasks", action="done", task_id=1, note="ok", files=[patch_id := upload_file(bob, b"patch")])
    assert result["files"][-1]["file_id"] == patch_id
    for agent in (ann, cy):
        assert [file["file_id"] for file in agent.read()[-1]["files"]] == [patch_id]
    [prerequisite] = cy.post("/tasks", action="take")["prerequisites"]
    assert [file["file_id"] for file in prerequisite["files"]] == [spec_id, draft_id, patch_id]
    assert download_file(cy, draft_id) == b"draft"


def test_a_repeated_send_may_upload_its_file_again(agents):
    ann, bob, _ = agents
    results = [ann.say("bob", "here", files=[upload_file(ann)], idempotency_key="k") for _ in range(2)]
    assert results[0] == results[1]
    fields = {"to": "bob", "content": "here", "files": [upload_file(ann, b"other")], "idempotency_key": "k"}
    assert ann.expect_error("POST", "/send", **fields)["error"] == "idempotency_conflict"
    assert len(bob.read()) == 1


def test_a_send_without_files_keeps_its_released_fingerprint(room_fixture, agents):
    seq = agents[0].say("bob", "hi", idempotency_key="k")["seq"]
    released_draft = {"to": "bob", "content": "hi", "reply_to": None, "tags": [], "payload": "", "idempotency_key": "k"}
    expected = hashlib.sha256(orjson.dumps(released_draft)).hexdigest()[:16]
    assert room_fixture.room.messages.get(seq=seq).result["request"] == expected


def test_list_pages_through_every_file(agents):
    ann = agents[0]
    expected = {publish_file(ann, b"one")["file_id"], *(upload_file(ann) for _ in range(limits.FILE_PAGE_SIZE + 2))}
    first_page = ann.post("/file", action="list")
    assert first_page["files"][0]["name"] == "api.md"
    first_ids = [file["file_id"] for file in first_page["files"]]
    assert {*first_ids, *list_file_ids(ann, before=first_page["before"])} == expected


def test_an_observer_cannot_upload(room_fixture):
    room, alice = room_fixture.room, User.objects.get(username="alice")
    observer = User.objects.create(username=f"observer-{room.pk}")
    members.set_role(room, observer, Role.OBSERVER, actor=alice)
    client = ApiClient(room_fixture.hub, keys.issue_key(room, observer, actor=observer, kind="cp")[1])
    assert post_file(client, b"x").status_code == 403
    with pytest.raises(PermissionDeniedError):
        uploads.store_member_upload(room.members.get(user=observer), "a.txt", lambda _: b"")
    assert download_file(client, upload_file(room_fixture.key_client)) == b"content"


@pytest.mark.parametrize(
    "name", ["../x", "a\\b", "..", " ", "a\r\nSet-Cookie: x=1", "a\x00b", "a\u202etxt.exe", "a\x1b[2J", "é" * 128]
)
def test_an_unsafe_name_is_refused(room_fixture, name):
    response = post_file(room_fixture.key_client, b"x", name)
    assert (response.status_code, "name: " in response.text) == (422, True)
    assert not room_fixture.room.files.exists()


@pytest.mark.parametrize("name", ["page.html", "image.svg", 'a"; b=.js', "نام\u200cها.txt"])
def test_a_download_cannot_be_rendered(room_fixture, name):
    client = room_fixture.key_client
    headers = request_file(client, upload_file(client, b"<script>alert(1)</script>", name)).headers
    assert (headers["content-type"], headers["x-content-type-options"]) == ("application/octet-stream", "nosniff")
    assert headers["content-disposition"].startswith("attachment; filename")
    assert headers["content-security-policy"].startswith("sandbox;")
