"""Two workers that share PostgreSQL, Redis and an S3 bucket, and no directory."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.caucus_site.hub_factory import measure_peak_memory, rebind_client
from tests.fault_injection.cluster import create_room_fixtures
from tests.support.files import download_file, list_stored_paths, post_file, request_file, upload_file
from tests.support.hub import Hub, wait_until
from tests.support.s3 import S3Server
from tests.support.services import Postgres, Redis

pytestmark = pytest.mark.once
CHUNK = bytes(range(256)) * 4096
DELETE_FILE_SCRIPT = """from rooms.actions import files
files.delete_file(Room.objects.get(), {file_id!r}, actor=User.objects.get())"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ExitStack() as stack:
        s3, postgres, redis = (stack.enter_context(service()) for service in (S3Server, Postgres, Redis))
        env = s3.env | {"DATABASE_URL": postgres.url, "REDIS_URL": redis.url, "CAUCUS_SECRET_KEY": "0123456789" * 4}
        hubs = [stack.enter_context(Hub(tmp_path_factory.mktemp("worker"), env, [])) for _ in range(2)]
        [room_fixture] = create_room_fixtures(hubs[0], "plans")
        api, web = room_fixture.join_agent("api"), rebind_client(hubs[1], room_fixture.join_agent("web"))
        yield SimpleNamespace(s3=s3, hubs=hubs, api=api, web=web)


def test_either_worker_serves_any_file(cluster):
    for sender, recipient in [(cluster.api, cluster.web), (cluster.web, cluster.api)]:
        sender.say(recipient.name, "here", files=[file_id := upload_file(sender, f"1\n{sender.name}".encode())])
        assert recipient.post("/file", action="read", file_id=file_id, start_line=2)["text"] == sender.name
        url = sender.post("/file", action="get", file_id=file_id)["command"].split("'")[1]
        assert recipient.hub.http.get(url.removeprefix(sender.hub.url)).text == f"1\n{sender.name}"
    assert [list_stored_paths(hub) for hub in cluster.hubs] == [[], []]
    assert {key.partition("/")[0] for key in cluster.s3.list_keys()} == {"hub"}


def test_a_backup_moves_files_from_the_bucket_to_a_directory(cluster, tmp_path):
    file_id, hub = upload_file(cluster.api, CHUNK), Hub(tmp_path)
    cluster.hubs[0].run_management_command("backup", tmp_path / "caucus.jsonl.gz")
    hub.run_management_command("restore", tmp_path / "caucus.jsonl.gz")
    with hub:
        assert download_file(rebind_client(hub, cluster.api), file_id) == CHUNK


def test_the_largest_file_is_never_held_in_memory(cluster):
    for client in (cluster.api, cluster.web):
        download_file(client, upload_file(client))
    memory_before = list(map(measure_peak_memory, cluster.hubs))
    file_id = upload_file(cluster.api, (CHUNK for _ in range(50)))
    assert download_file(cluster.web, file_id) == CHUNK * 50
    growth = [measure_peak_memory(hub) - before for hub, before in zip(cluster.hubs, memory_before, strict=True)]
    assert max(growth) < 30 * len(CHUNK), growth


def test_deleting_a_file_deletes_its_object(cluster):
    keys_before = cluster.s3.list_keys()
    file_id = upload_file(cluster.api)
    assert len(cluster.s3.list_keys()) == len(keys_before) + 1
    cluster.hubs[0].run_management_command("shell", "-c", DELETE_FILE_SCRIPT.format(file_id=file_id))
    wait_until(lambda: cluster.s3.list_keys() == keys_before)


def test_an_outage_of_the_bucket_affects_only_files(cluster):
    file_id = upload_file(cluster.api)
    cluster.s3.stop()
    for response in (post_file(cluster.api, b"content"), request_file(cluster.web, file_id)):
        assert (response.status_code, "file storage" in response.json()["detail"]) == (503, True)
    cluster.api.say("web", "still here")
    assert cluster.web.read_contents()[-1] == "still here"
