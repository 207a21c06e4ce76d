"""The last migration of the operations app moves its data to the rooms app."""

import json

import pytest

from tests.support.hub import Hub

SCRIPT = """
import json
from django.contrib.auth.models import Permission, User
from django.core.management import call_command
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from rooms.models import Webhook

for target in (["auth"], ["operations", "0002"]):
    call_command("migrate", *target, verbosity=0)
loader = MigrationLoader(connection)
apps = loader.project_state(list(loader.applied_migrations)).apps
room = apps.get_model("rooms", "Room").objects.create(name="main")
apps.get_model("operations", "Webhook").objects.create(pk=7, room=room, url="https://localhost/", cursor=3)
User.objects.create(username="alice").user_permissions.add(Permission.objects.get(codename="view_webhook"))
call_command("migrate", verbosity=0)
print(json.dumps([list(Webhook.objects.values_list("pk", "cursor")), list(User.objects.get().get_all_permissions())]))
"""


@pytest.mark.once
def test_rows_and_granted_permissions_move_to_the_rooms_app(tmp_path):
    output = Hub(tmp_path).run_management_command("shell", "-v0", "-c", SCRIPT)
    assert json.loads(output) == [[[7, 3]], ["rooms.view_webhook"]]
