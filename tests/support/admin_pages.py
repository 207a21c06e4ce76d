"""The admin pages whose cost must not grow with the number of messages."""


def get_admin_pages(room):
    """Return URLs by label. Row counts are constant from 10,000 messages up. The seat "quiet" has one message."""
    messages, audit_log, room_filter = "/admin/rooms/message/?", "/admin/rooms/audit/?", f"room__id__exact={room.pk}"
    middle = room.messages.get(seq=room.seq // 2)
    return {
        "Messages": messages,
        "Messages of a room": f"{messages}{room_filter}",
        "Messages of a room, half way back": f"{messages}{room_filter}&before={middle.pk}",
        "Messages of a rare kind": f"{messages}{room_filter}&kind=event",
        "Messages from people": f"{messages}{room_filter}&kind=people",
        "Messages of a quiet seat": f"{messages}{room_filter}&seat__id__exact={room.seats.get(name='quiet').pk}",
        "Message search, common word": f"{messages}q=schema",
        "Message search, uncommon word": f"{messages}{room_filter}&q=w100",
        "Message search, one old match": f"{messages}{room_filter}&q=hello",
        "Message search, no match": f"{messages}q=absent",
        "Audit trail": audit_log,
        "Audit trail, one action": f"{audit_log}{room_filter}&action=room_created",
        "Audit trail, acts of people": f"{audit_log}{room_filter}&action=people",
        "Audit trail, acts of people in every room": f"{audit_log}action=people",
        "Audit search, common word": f"{audit_log}q=joined",
        "Audit search, rare word": f"{audit_log}q=quiet",
        "Deliveries": "/admin/rooms/delivery/",
        "Decisions": "/admin/rooms/decision/",
        "Seats": "/admin/rooms/seat/",
        "Rooms": "/admin/rooms/room/",
    }
