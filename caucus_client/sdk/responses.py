"""The responses that hold messages, as dataclasses. The other responses are the dictionaries in types.py."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from caucus_client.sdk.types import Brake, FileData, Kind, Mode, Origin


def _select_known_fields(dataclass_type: type[Any], data: Mapping[str, Any]) -> dict[str, Any]:
    """Return the non-null items of `data` that `dataclass_type` declares. A newer hub may send more fields."""
    return {item.name: data[item.name] for item in fields(dataclass_type) if data.get(item.name) is not None}


def describe_file(file: FileData) -> str:
    """Return one line about `file`, which starts with its id and holds its untrusted name."""
    details = [f"{file['size']:,} bytes"]
    if "version" in file:
        details.append(f"version {file['version']}")
    if "base_commit" in file:
        details.append(f"patch on {file['base_commit'][:12]}")
    return f"{file['file_id']} {file['name']} ({', '.join(details)})"


@dataclass(frozen=True)
class Message:
    """The hub sets `sender`, `origin`, `kind`, `by` and `meta`. The other fields are untrusted sender input."""

    id: str
    seq: int
    sender: str
    recipient: str
    content: str
    kind: Kind
    origin: Origin
    ts: float
    by: str | None = None
    reply_to: int | None = None
    mentions: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    payload: Any = None
    meta: dict[str, Any] = field(default_factory=dict)
    redelivered: bool = False
    files: list[FileData] = field(default_factory=list)

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> Self:
        return cls(**_select_known_fields(cls, data))

    @property
    def scope(self) -> str:
        """The recipient for a reply: the channel or `all` that this message was sent to, or else its sender."""
        return self.recipient if self.recipient == "all" or self.recipient.startswith("#") else self.sender

    @property
    def control(self) -> str | None:
        """`interrupt`, `reset` or `stop`, if this is a control."""
        return self.content if self.kind == "control" else None


@dataclass(frozen=True)
class Batch:
    """The result of one read. `brake` is set while the seat is paused or stopped."""

    messages: list[Message]
    mode: Mode
    remaining: int = 0
    brake: Brake | None = None
    skipped: int = 0

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> Self:
        messages = [Message.parse(message) for message in data["messages"]]
        return cls(messages, data["mode"], data.get("remaining") or 0, data.get("brake"), data.get("skipped", 0))


@dataclass(frozen=True)
class Page:
    """A page of history, oldest first. Pass `before` to `history` to get the preceding page."""

    messages: list[Message]
    before: int | None


@dataclass(frozen=True)
class Sent:
    """The result of a send. `delivered_to` lists queued recipients; `replies` is set if `wait` was passed."""

    message_id: str
    seq: int
    delivered_to: list[str] = field(default_factory=list)
    not_listening: list[str] = field(default_factory=list)
    missed: list[str] = field(default_factory=list)
    closed: list[str] = field(default_factory=list)
    not_reached: list[str] = field(default_factory=list)
    warning: str | None = None
    hint: str | None = None
    replies: Batch | None = None

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> Self:
        return cls(**_select_known_fields(cls, data), replies=Batch.parse(data) if "messages" in data else None)
