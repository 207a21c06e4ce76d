"""Delete invitations when their creator loses permission to invite, so that they stay invalid if it is restored.

These are signal receivers because `rooms` cannot import this app.
"""

from typing import Any

from django.contrib.auth.models import User
from django.db.models.signals import post_delete, pre_save
from django.dispatch import receiver

from operator_accounts.models import Link
from rooms.models import Member, Role


def _delete_invitations(**filters: int) -> None:
    Link.objects.filter(kind=Link.Kind.INVITATION, **filters).delete()


@receiver(pre_save, sender=Member)
def _handle_role_change(instance: Member, raw: bool, **_: Any) -> None:
    stays_owner = instance.can_manage and Member.objects.filter(pk=instance.pk, role=Role.OWNER).exists()
    if not (raw or stays_owner):
        _delete_invitations(user=instance.user_id, room=instance.room_id)


@receiver(post_delete, sender=Member)
def _handle_member_removal(instance: Member, **_: Any) -> None:
    _delete_invitations(user=instance.user_id, room=instance.room_id)


@receiver(pre_save, sender=User)
def _handle_activation_change(instance: User, raw: bool, **_: Any) -> None:
    if not raw and User.objects.filter(pk=instance.pk).exclude(is_active=instance.is_active).exists():
        _delete_invitations(user=instance.pk)
