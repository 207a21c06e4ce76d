"""Setting and removing a room's retention rule or webhook."""

from django.db.models import Max

from rooms.actions import audit
from rooms.actors import Actor
from rooms.db.transactions import room_transaction
from rooms.models import AuditAction, Retention, Webhook


def set_retention(rule: Retention, *, actor: Actor) -> None:
    with room_transaction(rule.room_id) as room:
        rule.save()
        audit.record_event(room, actor, AuditAction.RETENTION_SET, f"set a {rule}")


def set_webhook(webhook: Webhook, *, actor: Actor) -> None:
    """Save `webhook`. A new one skips earlier audit entries. A changed one keeps its backlog and is retried now."""
    with room_transaction(webhook.room_id) as room:
        if webhook.pk:
            Webhook.objects.filter(pk=webhook.pk).update(url=webhook.url, due_at=0, failures=0, disabled=False)
        else:
            webhook.cursor = room.audit.aggregate(last=Max("pk", default=0))["last"]
            webhook.save()
        audit.record_event(room, actor, AuditAction.WEBHOOK_SET, f"set a {webhook}")


def remove_setting(setting: Retention | Webhook, *, actor: Actor) -> None:
    with room_transaction(setting.room_id) as room:
        setting.delete()
        audit.record_event(room, actor, AuditAction(f"{setting._meta.model_name}_removed"), f"removed the {setting}")
