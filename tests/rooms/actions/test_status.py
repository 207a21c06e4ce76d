import pytest
from django.db.models import F

from caucus_client import Hub
from rooms import limits


@pytest.mark.anyio
async def test_the_sdk_changes_wake_without_clearing_the_status(room_fixture):
    async with Hub(room_fixture.hub.url, room_fixture.key) as hub:
        seat = await hub.join("api")
        await seat.set_status("busy")
        await seat.set_status(wake="direct")
        assert room_fixture.key_client.get("/ping", peer="api")["status"] == "busy"
        await seat.set_status()
        assert room_fixture.key_client.get("/ping", peer="api")["status"] is None


def test_changing_wake_neither_resets_the_status_age_nor_refills_the_rate_limit(room_fixture):
    api = room_fixture.join_agent("api")
    api.post("/status", status="busy")
    room_fixture.room.seats.update(status_at=F("status_at") - 1000)
    assert api.post("/status", wake="direct")["wake"] == "direct"
    assert room_fixture.key_client.get("/ping", peer="api")["status_age"] >= 1000
    assert room_fixture.room.seats.get().status_bucket_level >= 1000 * limits.STATUS_RATE + 1
    room_fixture.room.seats.update(status_bucket_level=F("status_bucket_level") + 500)
    assert api.expect_error("POST", "/status", wake="all")["error"] == "rate_limited"
