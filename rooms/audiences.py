"""Who can see a message. Only this module knows the stored format."""

from typing import TYPE_CHECKING, ClassVar, Self

from django.db import models

from rooms import names


class Audience(str):
    """The whole room, only its members, one channel or one seat. Members see every audience."""

    __slots__ = ()

    ALL: ClassVar[Audience]
    PEOPLE: ClassVar[Audience]

    @classmethod
    def for_seat(cls, seat_id: int) -> Self:
        return cls(f"@{seat_id}")

    @classmethod
    def for_future_seat(cls, name: str) -> Self:
        """The first seat that joins as `name`. A message then gets that seat's audience."""
        return cls(f"?{names.normalize_name(name)}")

    @classmethod
    def for_channel(cls, channel_name: str) -> Self:
        """`channel_name` includes its leading #."""
        return cls(names.normalize_name(channel_name))

    @classmethod
    def for_scope(cls, scope: str) -> Audience:
        """`scope` is "all" or a channel name."""
        return cls.ALL if scope == names.ALL else cls.for_channel(scope)

    @property
    def is_channel(self) -> bool:
        return self.startswith("#")

    @property
    def is_direct(self) -> bool:
        return self.startswith("@")

    @property
    def is_future_seat(self) -> bool:
        return self.startswith("?")

    @property
    def is_shared(self) -> bool:
        """Whether more than one seat can belong to it."""
        return self == self.ALL or self.is_channel

    @property
    def seat_id(self) -> int | None:
        return int(self[1:]) if self.is_direct else None


Audience.ALL = Audience(names.ALL)
Audience.PEOPLE = Audience("people")


if TYPE_CHECKING:
    _TextField = models.TextField[Audience, Audience]
else:
    _TextField = models.TextField


class AudienceField(_TextField):
    def from_db_value(self, value: str | None, *_: object) -> Audience | None:
        return None if value is None else Audience(value)
