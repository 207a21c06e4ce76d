"""The rules that the request pipeline enforces on its own code."""

import pytest
from django.core import checks
from rest_framework.permissions import IsAdminUser

from rooms.actions import audit
from rooms.api.checks import find_ignored_attributes
from rooms.api.endpoints import Endpoint
from rooms.db.transactions import room_transaction
from rooms.errors import ConflictError, ErrorCode
from rooms.models import AuditAction, Room


@pytest.mark.once
def test_an_ignored_drf_attribute_fails_the_system_check():
    class GuardedView(Endpoint):
        permission_classes = [IsAdminUser]

    [error] = find_ignored_attributes([GuardedView])
    assert error.msg == "GuardedView.permission_classes has no effect."


@pytest.mark.once
def test_an_ignored_drf_setting_fails_the_system_check(settings, database):
    settings.REST_FRAMEWORK = {**settings.REST_FRAMEWORK, "DEFAULT_THROTTLE_CLASSES": []}
    assert "rooms.E002" in [error.id for error in checks.run_checks()]


@pytest.mark.once
def test_a_path_parameter_becomes_a_request_field(hub):
    assert hub.call("GET", "/protocol/claims").json() == hub.call("GET", "/protocol", section="claims").json()


def test_a_nested_transaction_yields_the_same_room(room_fixture):
    with room_transaction(room_fixture.room.pk) as outer_room, room_transaction(room_fixture.room.pk) as inner_room:
        assert inner_room is outer_room


def test_a_failed_nested_transaction_restores_the_outer_room(room_fixture):
    with room_transaction(room_fixture.room.pk) as room:
        initial_seq = room.seq
        with pytest.raises(ConflictError), room_transaction(room.pk):
            audit.record_event(room, room_fixture.room.members.get().user, AuditAction.LIMITS_SET, "tested")
            raise ConflictError(ErrorCode.STOPPED, "Rolled back.")
        assert room.seq == initial_seq


def test_a_second_room_instance_cannot_publish(room_fixture):
    user = room_fixture.room.members.get().user
    with pytest.raises(RuntimeError, match="loaded twice"), room_transaction(room_fixture.room.pk):
        audit.record_event(Room.objects.get(pk=room_fixture.room.pk), user, AuditAction.LIMITS_SET, "tested")
