"""/feed stays within the reply limit, and paging in either direction returns every message."""

import json

import pytest

from caucus_client import Person
from rooms import limits


@pytest.fixture
def contents(room_fixture):
    agent = room_fixture.join_agent("api")
    contents = [f"{number} {'x' * (16_000 if number % 3 else 3_000)}" for number in range(30)]
    for content in contents:
        agent.say("all", content)
    return contents


def test_paging_backward_returns_every_message_within_the_reply_limit(room_fixture, contents):
    messages, cursor = [], {}
    while page := room_fixture.owner_client.get("/feed", limit=200, timeout=0, **cursor)["messages"]:
        assert len(json.dumps(page)) < limits.MAX_RESPONSE_LENGTH * 1.1
        messages, cursor = page + messages, {"before": page[0]["seq"]}
    assert [message["content"] for message in messages if message["kind"] == "message"] == contents


@pytest.mark.anyio
async def test_the_sdk_follows_every_message_across_truncated_pages(hub, room_fixture, contents):
    assert (
        len(json.dumps(room_fixture.owner_client.get("/feed", after=0, limit=200))) < limits.MAX_RESPONSE_LENGTH * 1.1
    )
    received = []
    async with Person(room_fixture.owner_client.bearer, hub.url) as operator_client:
        async for message in operator_client.follow():
            if message.kind == "message":
                received.append(message.content)
            if message.content == contents[-1]:
                break
    assert received == contents
