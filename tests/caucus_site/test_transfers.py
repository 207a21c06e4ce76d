"""Uploads and downloads on both servers: streaming, limits and interruptions."""

import hashlib
from contextlib import suppress
from pathlib import Path

import pytest
from django.conf import settings
from django.contrib.auth.models import User
from django.test import Client

from rooms.actions import files, uploads
from rooms.errors import StorageUnavailableError
from rooms.models import Blob
from tests.caucus_site.hub_factory import (
    SERVERS,
    build_request_head,
    create_hub,
    list_processes,
    measure_peak_memory,
    open_socket,
    read_status,
    rebind_room,
)
from tests.support.files import download_file, post_file, request_file, upload_file
from tests.support.hub import wait_until

MEGABYTE = 2**20
CHUNK = bytes(range(256)) * 4096


@pytest.fixture
def room(server, room_fixture):
    return rebind_room(server, room_fixture)


@pytest.fixture(scope="module", params=SERVERS)
def small_server(request, database, tmp_path_factory):
    env = {"CAUCUS_MAX_FILE_MB": "2", "CAUCUS_ROOM_QUOTA_MB": "3", "CAUCUS_ACCESS_LOG": "true"}
    with create_hub(tmp_path_factory.mktemp("small"), env, SERVERS[request.param]) as hub:
        yield hub


def count_temporary_files(hub):
    paths = []
    for process in list_processes(hub):
        for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                paths.append(str(descriptor.readlink()))
    return sum(path.startswith(str(settings.DATA_DIR)) and path.endswith("(deleted)") for path in paths)


def start_upload(hub, size, *headers, path="/files?name=big.bin"):
    client_socket = open_socket(hub)
    client_socket.sendall(build_request_head("POST", path, f"Content-Length: {size}", *headers))
    return client_socket


def get_session_cookie(username="alice"):
    client = Client()
    client.force_login(User.objects.get(username=username))
    return f"Cookie: {settings.SESSION_COOKIE_NAME}={client.session.session_key}"


@pytest.mark.once
def test_the_largest_file_moves_with_flat_memory(server, room):
    download_file(room.key_client, upload_file(room.key_client, CHUNK))
    memory_before = measure_peak_memory(server)
    result = post_file(room.key_client, (CHUNK for _ in range(50))).json()
    # A client that does not read must not make the hub buffer the download.
    with open_socket(server, window=4096) as slow_client:
        slow_client.sendall(build_request_head("GET", "/files/file_2", f"Authorization: Bearer {room.key}"))
        content = download_file(room.key_client, result["file_id"])
    assert hashlib.sha256(content).hexdigest() == result["sha256"] == hashlib.sha256(CHUNK * 50).hexdigest()
    assert measure_peak_memory(server) - memory_before < 20 * MEGABYTE


def test_an_upload_is_refused_before_its_body(server, room):
    authorization, console_path = f"Authorization: Bearer {room.key}", f"/operator/{room.name}/files/"
    for status, size, headers, options in [
        (401, MEGABYTE, [], {}),
        (401, MEGABYTE, ["Expect: 100-continue"], {}),
        (413, 50 * MEGABYTE + 1, [authorization, "Expect: 100-continue"], {}),
        (413, MEGABYTE, [authorization], {"path": "/file"}),
        (403, MEGABYTE, [], {"path": console_path}),
        (413, 50 * MEGABYTE + 1, [get_session_cookie()], {"path": console_path}),
    ]:
        with start_upload(server, size, *headers, **options) as client_socket:
            assert read_status(client_socket) == status


def test_a_member_may_send_a_large_body_to_the_console(server, room):
    headers = (get_session_cookie(), "Expect: 100-continue")
    with start_upload(server, MEGABYTE, *headers, path=f"/operator/{room.name}/files/") as client_socket:
        assert read_status(client_socket) == 100


def test_a_stalled_upload_blocks_nothing_and_leaves_nothing(server, room):
    api, web = room.join_agent("api"), room.join_agent("web")
    with start_upload(server, 2 * MEGABYTE, f"Authorization: Bearer {room.key}") as client_socket:
        client_socket.sendall(CHUNK)
        wait_until(lambda: count_temporary_files(server) == 1)
        api.say("web", "hello")
        assert web.read_contents() == ["hello"]
    wait_until(lambda: count_temporary_files(server) == 0)
    assert not Blob.objects.filter(storage_name__startswith=f"{room.room.pk}/").exists()


def test_a_stop_refuses_an_upload_in_progress(server, room):
    with start_upload(server, MEGABYTE + 1, f"Authorization: Bearer {room.key}") as client_socket:
        client_socket.sendall(CHUNK)
        wait_until(lambda: count_temporary_files(server) == 1)
        room.send_control("stop")
        client_socket.sendall(b"x")
        assert read_status(client_socket) == 409
    wait_until(lambda: not Blob.objects.filter(storage_name__startswith=f"{room.room.pk}/").exists())
    assert list((settings.DATA_DIR / "files" / str(room.room.pk)).iterdir()) == []


def test_an_upload_with_another_digest_stores_nothing(room):
    assert post_file(room.key_client, b"altered", sha256="0" * 64).json()["error"] == "digest_mismatch"
    assert upload_file(room.key_client, b"", sha256=hashlib.sha256().hexdigest()) == "file_1"


def test_the_sweep_deletes_what_a_crash_left_in_the_storage(room_fixture, monkeypatch):
    def crash(*_):
        raise SystemExit

    member, chunks = room_fixture.room.members.get(), iter([b"content", b""])
    monkeypatch.setattr(uploads, "_create_file", crash)
    with pytest.raises(SystemExit):
        uploads.store_member_upload(member, "a.txt", lambda _: next(chunks))
    directory = settings.DATA_DIR / "files" / str(room_fixture.room.pk)
    assert len(list(directory.iterdir())) == 1
    Blob.objects.filter(storage_name__startswith=f"{directory.name}/", expires_at__isnull=False).update(expires_at=1)
    wait_until(lambda: not list(directory.iterdir()))


def test_lost_bytes_give_a_clear_error(room_fixture):
    file_id = upload_file(room_fixture.key_client)
    (settings.DATA_DIR / "files" / room_fixture.room.files.get().blob.storage_name).unlink()
    response = request_file(room_fixture.key_client, file_id)
    assert (response.status_code, response.json()) == (503, StorageUnavailableError().to_dict())


def test_a_chunked_upload_stops_at_the_size_limit(small_server, room_fixture):
    response = post_file(rebind_room(small_server, room_fixture).key_client, (CHUNK for _ in range(20)))
    assert (response.status_code, response.json()["max_bytes"]) == (413, 2 * MEGABYTE)


def test_deleting_a_file_makes_room_in_the_quota(small_server, room_fixture):
    client = rebind_room(small_server, room_fixture).key_client
    file_id = upload_file(client, CHUNK * 2)
    for content in (CHUNK * 2, iter([CHUNK, CHUNK])):
        assert post_file(client, content).json()["error"] == "quota_exceeded"
    files.delete_file(room_fixture.room, file_id, actor=User.objects.get(username="alice"))
    assert upload_file(client, CHUNK * 2) == "file_2"


def test_a_ticket_stays_out_of_the_log(small_server, room_fixture):
    client = rebind_room(small_server, room_fixture).key_client
    upload_file(client), upload_file(client), upload_file(client)
    url = client.post("/file", action="get", file_id="file_3")["command"].split("'")[1]
    assert small_server.http.get(url).content == b"content"
    wait_until(lambda: "/files/file_3" in small_server.log.read_text())
    assert url.rpartition("-")[2] not in small_server.log.read_text()
