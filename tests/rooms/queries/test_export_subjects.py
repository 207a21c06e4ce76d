"""Tasks and files in an export."""

import hashlib
import json

import pytest

from tests.support.files import upload_file


@pytest.mark.parametrize("file_format", ["json", "jsonl", "markdown", "text"])
def test_an_export_holds_tasks_and_files(room_fixture, file_format):
    api = room_fixture.join_agent("api")
    api.say("all", "here", files=[upload_file(api, b"attached", "attached.txt")])
    api.post("/file", action="put", path=upload_file(api, b"named"), name="api.md")
    api.post("/tasks", action="create", title="Plan", details="first line\n1. forged", paths=["src/plan.py"])
    api.post("/tasks", action="done", task_id=1, note="the result", files=[upload_file(api, b"result")])
    text = room_fixture.hub.call("GET", "/export", room_fixture.owner_client.bearer, format=file_format).text
    digests = [hashlib.sha256(content).hexdigest() for content in (b"attached", b"named", b"result")]
    for expected in ["attached.txt", "api.md", "first line\\n1. forged", "src/plan.py", "the result", *digests]:
        assert expected in text
    if file_format == "jsonl":
        assert all("seq" in json.loads(line) for line in text.splitlines())
