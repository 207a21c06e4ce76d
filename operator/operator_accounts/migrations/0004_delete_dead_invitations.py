from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.models import F, Q


def delete_dead_invitations(apps: Apps, schema_editor: BaseDatabaseSchemaEditor | None) -> None:
    """Delete each invitation whose creator was demoted, removed or disabled after creating it, by the audit trail."""
    audit_entries = apps.get_model("rooms", "Audit").objects
    invitations = apps.get_model("accounts", "Link").objects.filter(kind="invitation")
    for link in invitations.annotate(creator_name=F("user__username")):
        room_entries = Q(room=link.room_id)
        creation = audit_entries.filter(room_entries, action="invitation_made", text__contains=f" link {link.pk}, for ")
        demotion = Q(action="role_set") & ~Q(text__endswith=" an owner")
        rights_lost = room_entries & (demotion | Q(action="member_removed")) | Q(room=None, action="user_disabled")
        later_entries = audit_entries.filter(pk__gt=creation.order_by("-pk").values("pk")[:1])
        if later_entries.filter(rights_lost, target=link.creator_name).exists():
            link.delete()


class Migration(migrations.Migration):
    dependencies = [("accounts", "0003_submission"), ("rooms", "0002_search_and_audit_triggers")]
    operations = [migrations.RunPython(delete_dead_invitations, migrations.RunPython.noop)]
