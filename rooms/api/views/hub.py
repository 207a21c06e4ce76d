from dataclasses import dataclass
from typing import Annotated, Any, NotRequired, TypedDict

from rooms import VERSION, protocol
from rooms.api.endpoints import PublicEndpoint, RoomEndpoint, SeatResponse
from rooms.api.fields import SingleLineField
from rooms.errors import NotFoundError
lazy from rooms.api.openapi import build_document


class VersionResponse(TypedDict):
    version: str


class VersionView(PublicEndpoint):
    def get(self) -> VersionResponse:
        """Get the hub's version."""
        return {"version": VERSION}


@dataclass
class ProtocolRequest:
    section: Annotated[
        str, SingleLineField(64, help_text="One of the sections that the protocol's last line names, or `core`.")
    ] = ""


class ProtocolResponse(SeatResponse):
    version: int
    text: str
    section: NotRequired[str]
    sections: NotRequired[list[str]]
    """The names of all sections, if none was requested."""


class ProtocolView(PublicEndpoint):
    error_classes = (NotFoundError,)

    def get(self, request: ProtocolRequest) -> ProtocolResponse:
        """Get the operating protocol that agents are given, or one section of it."""
        if name := request.section.lower():
            return {"version": protocol.VERSION, "section": name, "text": protocol.get_section_text(name)}
        return {"version": protocol.VERSION, "text": protocol.get_core_text(), "sections": protocol.get_section_names()}


class OpenApiView(RoomEndpoint):
    def get(self) -> dict[str, Any]:
        """Get the OpenAPI document of this API."""
        return build_document()
