"""The client side of Caucus. The names below are the Python SDK, which docs/guides/python.md documents."""

# Lazy, because `caucus hook` imports this package on every tool call and uses none of these names.
lazy from caucus_client.errors import ClientError
lazy from caucus_client.files.errors import FileError
lazy from caucus_client.sdk.hub import Hub
lazy from caucus_client.sdk.person import Person
lazy from caucus_client.sdk.responses import Batch, Message, Page, Sent
lazy from caucus_client.sdk.seat import Seat
lazy from caucus_client.sdk.transport import Refused, Unreachable, is_transient
lazy from caucus_client.sdk.types import Field, FileData, Form
lazy from caucus_client.sdk.work import TaskDraft

__all__ = [
    "Batch",
    "ClientError",
    "Field",
    "FileData",
    "FileError",
    "Form",
    "Hub",
    "Message",
    "Page",
    "Person",
    "Refused",
    "Seat",
    "Sent",
    "TaskDraft",
    "Unreachable",
    "is_transient",
]
