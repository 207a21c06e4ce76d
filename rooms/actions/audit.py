"""Writes the audit trail."""

from rooms import names
from rooms.actors import Actor, get_origin
from rooms.audiences import Audience
from rooms.db.prepared import insert_instance
from rooms.delivery import fanout
from rooms.models import Audit, AuditAction, Message, Room


def write_entry(room: Room | None, actor: Actor, action: AuditAction, text: str, target: str = "") -> Audit:
    """Add an audit entry. Its text is the name of `actor` followed by `text`."""
    entry = Audit(
        room=room,
        actor=str(actor)[:150],
        origin=get_origin(actor),
        action=action,
        target=target,
        text=f"{actor} {text}",
    )
    insert_instance(entry)
    return entry


def record_event(room: Room, actor: Actor, action: AuditAction, text: str, target: str = "") -> None:
    """As `write_entry`, and also post an event that only the room's members see."""
    entry = write_entry(room, actor, action, text, target)
    event = Message(
        room=room,
        kind=Message.Kind.EVENT,
        origin=Message.Origin.HUB,
        sender=names.HUB,
        actor_name=entry.actor if entry.origin == Message.Origin.OPERATOR else "",
        recipient=names.HUMAN,
        audience=Audience.PEOPLE,
        content=entry.text,
        meta={"action": action, "target": target},
    )
    fanout.post_message(event)
