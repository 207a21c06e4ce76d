"""Builds the OpenAPI document from the routes and the contracts of their handlers."""

import inspect
import threading
from functools import cache
from importlib import import_module
from types import GenericAlias
from typing import Any, is_typeddict

import pydantic
from django.conf import settings
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.settings import patched_settings
from drf_spectacular.utils import OpenApiResponse
from rest_framework import serializers

from rooms import VERSION, errors, tokens
from rooms.api.context import Json
from rooms.api.endpoints import Endpoint, MemberEndpoint, UploadEndpoint
from rooms.api.operations import Operation, get_operations
from rooms.api.statuses import HTTP_STATUSES
from rooms.api.validation import EmptyRequest, ErrorResponse, RequestSerializer

REF_TEMPLATE = "#/components/schemas/{model}"
SECURITY_SCHEMES = {
    tokens.KEY: ("key", "A member's key for their agents. With a `seat` handle it acts as that seat."),
    tokens.SEAT: ("seatToken", "One seat's token, from /register."),
    tokens.WATCH: ("watchToken", "From /register. It can only wait, and close or reopen its conversation."),
    tokens.PERSONAL: ("personalToken", "A member's own token, with their role's rights. Never give it to an agent."),
}
GENERATOR_SETTINGS = {
    "OAS_VERSION": "3.1.0",
    "TITLE": "Caucus",
    "VERSION": VERSION,
    "DESCRIPTION": "Bodies are JSON objects. Unknown fields are ignored, and null stands for a field left out.",
    "COMPONENT_SPLIT_REQUEST": True,
    "ENUM_GENERATE_CHOICE_DESCRIPTION": False,
    # In place of the default hook, which would name enums after their fields, and three are called `action`.
    "POSTPROCESSING_HOOKS": ["drf_spectacular.hooks.postprocess_schema_enum_id_removal"],
}
# drf-spectacular's settings are global.
_generator_lock = threading.Lock()


class ContractSchema(AutoSchema):
    """Describes one operation, and adds the types that it refers to to `response_types`."""

    view: Endpoint  # type: ignore[override]

    def __init__(self, response_types: set[Any]) -> None:
        super().__init__()
        self.response_types = response_types

    @property
    def operation(self) -> Operation:
        return get_operations(type(self.view))[self.method]

    @property
    def has_json_body(self) -> bool:
        return self.method == "POST" and not isinstance(self.view, UploadEndpoint)

    def get_operation_id(self) -> str:
        return self.method.lower() + self.path.translate(str.maketrans("/-.", "___", "{}"))

    def get_summary(self) -> str:
        return self.operation.summary

    def get_description(self) -> str:  # type: ignore[override]
        return self.operation.description

    def get_tags(self) -> list[str]:
        if not self.view.accepted_tokens:
            return ["public"]
        return ["people" if self.view.accepted_tokens == MemberEndpoint.accepted_tokens else "agents"]

    def get_auth(self) -> list[Json]:
        return [{SECURITY_SCHEMES[kind][0]: []} for kind in self.view.accepted_tokens]

    def get_override_parameters(self) -> list[Any]:
        serializer_class = self._build_request_serializer()
        return [serializer_class] if not self.has_json_body and serializer_class().fields else []

    def get_request_serializer(self) -> Any:
        if isinstance(self.view, UploadEndpoint):
            return {"application/octet-stream": {"type": "string", "format": "binary"}}
        return self._build_request_serializer()

    def _build_request_serializer(self) -> Any:
        """Return the serializer of the request type, with the fields that authentication reads."""
        accepted_tokens, fields = self.view.accepted_tokens, {}
        if tokens.SEAT in accepted_tokens and tokens.KEY in accepted_tokens:
            fields["seat"] = serializers.CharField(required=False, help_text="With a key: the handle from /register.")
        if tokens.SEAT in accepted_tokens and self.has_json_body:
            fields["token"] = serializers.CharField(required=False, help_text="A seat token, in place of the header.")
        name = type(self.view).__name__.removesuffix("View")
        return type(name, (RequestSerializer,), {"request_type": self.operation.request_type, **fields})

    def get_response_serializers(self) -> Any:
        error_classes: set[type[errors.HubError]] = {
            errors.MalformedRequestError,
            errors.PermissionDeniedError,
            errors.RequestTooLargeError,
        }
        error_classes.update(self.view.error_classes)
        if self.view.accepted_tokens:
            error_classes |= {errors.AuthenticationError, errors.UnavailableError}
        if self.operation.request_type is not EmptyRequest:
            error_classes.add(errors.InvalidInputError)
        media_types = getattr(self.view, "media_types", ())
        responses: dict[Any, OpenApiResponse] = {
            (200, *media_types) if media_types else 200: OpenApiResponse(
                {} if media_types else self._build_type_schema(self.operation.response_type), "Done."
            )
        }
        for error_class in sorted(error_classes, key=HTTP_STATUSES.__getitem__):
            schema = None if error_class is errors.WaitTimeoutError else self._build_type_schema(ErrorResponse)
            responses[HTTP_STATUSES[error_class]] = OpenApiResponse(schema, inspect.getdoc(error_class) or "")
        return responses

    def _build_type_schema(self, response_type: Any) -> Json:
        if not is_typeddict(response_type):
            return pydantic.TypeAdapter(response_type).json_schema()
        self.response_types.add(response_type)
        return {"$ref": REF_TEMPLATE.format(model=response_type.__name__)}


def _get_bases(response_type: Any) -> list[Any]:
    parents = list(filter(is_typeddict, response_type.__orig_bases__))
    return [base for parent in parents for base in (parent, *_get_bases(parent))]


def _build_definitions(response_types: set[Any]) -> Json:
    """Return the JSON schemas of `response_types` and of the types that they use, in one pass, since it is slow."""
    bases = {base for response_type in response_types for base in _get_bases(response_type)}
    all_types: Any = GenericAlias(tuple, tuple(response_types | bases))
    # A TypedDict cannot be given a config directly, but it inherits the config of a tuple that holds it.
    adapter: Any = pydantic.TypeAdapter(all_types, config={"use_attribute_docstrings": True})
    definitions: Json = adapter.json_schema(ref_template=REF_TEMPLATE)["$defs"]
    # Pydantic does not read the docstrings of inherited attributes.
    for response_type in response_types:
        for base in _get_bases(response_type):
            definitions[response_type.__name__]["properties"] |= definitions[base.__name__]["properties"]
    text = str(definitions)
    unused = {base.__name__ for base in bases - response_types if f"/{base.__name__}'" not in text}
    return {name: schema for name, schema in definitions.items() if name not in unused}


class ContractGenerator(SchemaGenerator):
    response_types: set[Any]

    def create_view(self, callback: Any, method: str, request: Any = None) -> Any:
        view = super().create_view(callback, method, request)  # type: ignore[no-untyped-call]
        view.schema = ContractSchema(self.response_types)
        return view


@cache
def build_document() -> Json:
    # By name, since one of the routes serves this document.
    urls = import_module("rooms.api.urls")
    generator = ContractGenerator(patterns=[*urls.urlpatterns, *urls.streaming_urlpatterns])  # type: ignore[no-untyped-call]
    generator.response_types = set()
    with _generator_lock, patched_settings(GENERATOR_SETTINGS):
        document: Json = generator.get_schema(public=True)  # type: ignore[no-untyped-call]
    document["paths"] |= settings.OPENAPI_SITE_PATHS
    document["components"]["schemas"] |= _build_definitions(generator.response_types)
    document["components"]["securitySchemes"] = {
        name: {"type": "http", "scheme": "bearer", "bearerFormat": f"{kind}…", "description": description}
        for kind, (name, description) in SECURITY_SCHEMES.items()
    }
    return document
