"""Makes the OpenAPI document from the types that the views themselves check requests with."""

import inspect
import re
from collections.abc import Iterable, Iterator
from functools import cache
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

from django.conf import settings
from django.urls import URLPattern, URLResolver, get_resolver, reverse
from pydantic import TypeAdapter
from rest_framework.request import Request
from rest_framework.response import Response

from django_aiui.chat import requests
from django_aiui.chat.api.base import PublicView
from django_aiui.chat.api.rest.operations import JSON, OPERATIONS, TEXT, Operation
from django_aiui.chat.api.rest.shapes import Refused
from django_aiui.chat.messages import protocol
from django_aiui.chat.messages.protocol import Json
from django_aiui.chat.refusals import HTTP_STATUS

REF = "#/components/schemas/{model}"
PATH_PARAMETER = re.compile(r"<(\w+):(\w+)>")
CONVERTERS = {
    "uuid": {**TEXT, "format": "uuid"},
    "str": TypeAdapter(requests.SessionId).json_schema(),
    "path": {**TEXT, "minLength": 1},
}
FRAMES = {"ServerFrame": protocol.ServerFrame, "ClientFrame": requests.ClientFrame}
REFUSALS = {
    status: f"`code` is one of: {', '.join(c for c, s in HTTP_STATUS.items() if s == status)}."
    for status in HTTP_STATUS.values()
}


def routes(patterns: Iterable[Any] | None = None) -> Iterator[URLPattern]:
    """Every route of the chat, wherever the host has included it."""
    for each in patterns or get_resolver("django_aiui.chat.urls").url_patterns:
        if not isinstance(each, URLResolver):
            yield each
        elif each.url_patterns:
            yield from routes(each.url_patterns)


@cache
def document() -> Json:
    schemas, components = _schemas()
    named = {route.name: route for route in routes()}
    paths: dict[str, Json] = {}
    for operation in OPERATIONS:
        route = named[operation.url_name]
        path = "/" + PATH_PARAMETER.sub(r"{\2}", str(route.pattern))
        paths.setdefault(path, {})[operation.method] = _described(operation, route, schemas)
    cookie = {"type": "apiKey", "in": "cookie", "name": settings.SESSION_COOKIE_NAME}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "django-aiui",
            "version": version("django-aiui"),
            "description": "The socket api/chat/ws carries `ClientFrame` and `ServerFrame`.",
        },
        "security": [{"token": []}, {"session": []}],
        "paths": paths,
        "components": {
            "schemas": components | {name: schemas[shape] for name, shape in FRAMES.items()},
            "responses": {
                f"Refused{status}": {"description": text, **_content(Refused, schemas)}
                for status, text in REFUSALS.items()
            },
            "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer"},
                "session": {**cookie, "description": "A write also needs Django's CSRF token."},
            },
        },
    }


class SchemaView(PublicView):
    def get(self, request: Request) -> Response:
        """This document. It needs no login."""
        prefix = reverse("aiui:schema").removesuffix("/api/schema")
        return Response({**document(), "servers": [{"url": prefix or "/"}]})


def _schemas() -> tuple[dict[Any, Json], Json]:
    """Each type's schema, and the components to which those refer."""
    used = [shape for each in OPERATIONS for shape in (each.body, *each.answers.values())]
    types = [shape for shape in used if shape and not isinstance(shape, dict)]
    types += [Refused, *FRAMES.values()]
    found, shared = TypeAdapter.json_schemas(
        [(s, "validation", TypeAdapter(s)) for s in types],
        ref_template=REF,
    )
    return {shape: schema for (shape, _mode), schema in found.items()}, shared["$defs"]


def _content(shape: Any, schemas: dict[Any, Json]) -> Json:
    if shape is None:
        return {}
    by_type = shape if isinstance(shape, dict) else {JSON: schemas[shape]}
    return {"content": {name: {"schema": schema} for name, schema in by_type.items()}}


def _described(operation: Operation, route: Any, schemas: dict[Any, Json]) -> Json:
    view = route.callback.view_class
    responses: Json = {
        str(status): {"description": HTTPStatus(status).phrase, **_content(shape, schemas)}
        for status, shape in operation.answers.items()
    }
    described = {
        "operationId": operation.id,
        "summary": inspect.getdoc(getattr(view, operation.method)),
        "parameters": list(_parameters(operation, str(route.pattern))),
        "responses": responses,
    }
    if operation.body:
        required = not _may_be_empty(operation.body)
        described["requestBody"] = {"required": required, **_content(operation.body, schemas)}
    if issubclass(view, PublicView):
        return {**described, "security": []}
    for status in REFUSALS:
        responses[str(status)] = {"$ref": f"#/components/responses/Refused{status}"}
    return described


def _may_be_empty(body: Any) -> bool:
    return not isinstance(body, dict) and {"required", "anyOf"}.isdisjoint(body.model_json_schema())


def _parameters(operation: Operation, pattern: str) -> Iterator[Json]:
    for converter, name in PATH_PARAMETER.findall(pattern):
        yield {"name": name, "in": "path", "required": True, "schema": CONVERTERS[converter]}
    for name, schema in operation.headers.items():
        yield {"name": name, "in": "header", "schema": schema}
    query = operation.query.model_json_schema() if operation.query else {}
    for name, schema in query.get("properties", {}).items():
        # A query string has no null: an optional parameter is left out.
        plain = schema["anyOf"][0] if "anyOf" in schema else schema
        yield {
            "name": name,
            "in": "query",
            "required": name in query.get("required", ()),
            "schema": plain,
        }
