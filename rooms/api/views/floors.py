from dataclasses import dataclass
from typing import Annotated, NotRequired, TypedDict, cast

from rooms import names, tokens
from rooms.actions import floors
from rooms.actions.floors import FloorOutcome
from rooms.api.endpoints import RoomEndpoint, SeatResponse
from rooms.api.fields import ActionField, NameField, SingleLineField
from rooms.errors import ConflictError, ErrorCode, RateLimitError


class FloorSummary(TypedDict):
    scope: str
    holder: str
    reason: str | None
    hands: list[str]
    since: float


class FloorsResponse(SeatResponse):
    floors: dict[str, FloorSummary]


@dataclass(kw_only=True)
class ScopeRequest:
    scope: Annotated[str, NameField(help_text="`all`, or a `#channel` that you are in.")] = names.ALL


@dataclass(kw_only=True)
class FloorRequest(ScopeRequest):
    action: Annotated[
        str,
        ActionField(
            [*floors.ACTIONS, "status"],
            help_text="`take` it, `raise` or `lower` a hand, `pass` it to the next hand, or `drop` it for everyone.",
        ),
    ]
    reason: Annotated[str, SingleLineField(280, help_text="Shown to those who must wait.")] = ""


class FloorResponse(FloorOutcome, SeatResponse):
    """`status` gives `floors`. Any other action gives `ok`, `scope`, and its outcome or an `error`."""

    floors: NotRequired[dict[str, FloorSummary]]
    ok: NotRequired[bool]
    error: NotRequired[ErrorCode]
    detail: NotRequired[str]
    held_by: NotRequired[str]


class FloorView(RoomEndpoint):
    accepted_tokens = (tokens.SEAT, tokens.KEY, tokens.PERSONAL)
    error_classes = (ConflictError, RateLimitError)

    def is_read_only(self) -> bool:
        return self.method == "GET" or self.context.data.get("action") == "status"

    def get(self) -> FloorsResponse:
        """List the floors that are held."""
        return {
            "floors": {
                floor.scope: {
                    "scope": floor.scope,
                    "holder": floor.holder.name,
                    "reason": floor.reason or None,
                    "hands": floor.hands,
                    "since": floor.since,
                }
                for floor in self.room.floors.select_related("holder")
            }
        }

    def post(self, request: FloorRequest) -> FloorResponse:
        """Take, ask for, pass or drop a floor.

        While a seat holds a floor, no other seat can send to that scope.
        """
        if request.action == "status":
            return {"floors": self.get()["floors"]}
        outcome = floors.apply_floor_action(self.seat, request.action, request.scope, request.reason)
        return cast(FloorResponse, {"ok": True, **outcome})
