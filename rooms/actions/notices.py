from collections.abc import Collection

from rooms import names
from rooms.actors import Actor
from rooms.audiences import Audience
from rooms.delivery import fanout
from rooms.models import Message, Room, Seat


def send_notice(
    room: Room,
    recipient: str,
    audience: Audience,
    text: str,
    *,
    exclude: Actor | None = None,
    addressed: Collection[int] = (),
) -> None:
    """Send `text` to `audience` as the hub, except to the seat `exclude`. Always wake the seat ids in `addressed`."""
    notice = Message(
        room=room,
        kind=Message.Kind.SYSTEM,
        origin=Message.Origin.HUB,
        sender=names.HUB,
        recipient=recipient,
        audience=audience,
        content=text,
    )
    excluded_id = exclude.pk if isinstance(exclude, Seat) else None
    fanout.post_message(
        notice, [seat for seat in fanout.get_recipients(room, audience) if seat.id != excluded_id], addressed
    )
