from dataclasses import dataclass
from typing import Annotated, NotRequired, cast

from rooms import limits, tokens
from rooms.actions import claims
from rooms.actions.claims import ClaimOutcome, ClaimSummary
from rooms.api.endpoints import RoomEndpoint, SeatResponse
from rooms.api.fields import ActionField, SecondsField, SingleLineField
from rooms.errors import ConflictError, ErrorCode, RateLimitError


@dataclass
class ClaimRequest:
    action: Annotated[
        str,
        ActionField(
            [*claims.ACTIONS, "list"],
            help_text="`renew` starts a new term. `list` returns the claims that overlap `name`, or all.",
        ),
    ] = "take"
    name: Annotated[
        str,
        SingleLineField(
            256,
            help_text="A task, or paths from the repository's root, separated by commas. Braces, `?` and `[ab]` work "
            "as in a shell. A directory covers all beneath it, and a pattern with `*` covers its directory.",
        ),
    ] = ""
    ttl: Annotated[
        float,
        SecondsField(
            1, max_value=limits.MAX_CLAIM_TTL, help_text="Seconds without work until it expires, which you are told of."
        ),
    ] = limits.DEFAULT_CLAIM_TTL


class ClaimResponse(ClaimOutcome, SeatResponse):
    """`list` gives `claims`. Any other action gives `ok`, `name`, and its outcome or an `error`."""

    claims: NotRequired[list[ClaimSummary]]
    more: NotRequired[int]
    ok: NotRequired[bool]
    error: NotRequired[ErrorCode]
    detail: NotRequired[str]
    held_by: NotRequired[str]


class ClaimsView(RoomEndpoint):
    accepted_tokens = (tokens.SEAT, tokens.KEY, tokens.PERSONAL)
    error_classes = (ConflictError, RateLimitError)

    def is_read_only(self) -> bool:
        return self.context.data.get("action") == "list"

    def post(self, request: ClaimRequest) -> ClaimResponse:
        """Take, renew, release or list claims.

        A claim reserves a task name in the room, or a path in the seat's repository. Other seats cannot claim it, and
        their hooks deny edits of the files that it matches.
        """
        if request.action == "list":
            repository = self.caller.seat.repository if self.caller.seat else ""
            page, total_count = claims.list_claims(self.room, request.name, repository)
            summaries = [claims.serialize_claim(claim, repository) for claim in page]
            return {"claims": summaries, "more": total_count - len(page)}
        outcome = claims.apply_claim_action(self.seat, request.action, request.name, request.ttl)
        return cast(ClaimResponse, {"ok": True, **outcome})
