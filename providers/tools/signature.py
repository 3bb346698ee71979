"""Reads a function's hints and docstring as a JSON schema, and checks arguments against it."""

import inspect
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

import docstring_parser
from django.utils.translation import gettext as _
from pydantic import ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from django_aiui.providers.context import RunContext
from django_aiui.providers.tools.definition import ToolError

_CONFIG = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)
_MAX_FAULTS = 10


class _ForModels(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        """Only a string keeps its digits through every server's and framework's JSON parser."""
        _number, text = super().decimal_schema(schema)["anyOf"]
        return {**text, "description": "A decimal number, such as 12.50"}


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        doc = docstring_parser.parse(inspect.getdoc(function) or "")
        self.description = (doc.description or "").strip()
        about = {each.arg_name: each.description for each in doc.params if each.description}
        parameters = [
            each
            for each in inspect.signature(function).parameters.values()
            if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        ]
        if any(each.kind is each.POSITIONAL_ONLY for each in parameters):
            raise TypeError("a model passes arguments by name, so none may be positional-only.")
        hints = _hints(function, parameters)
        self._wants_run = [
            name for name, hint in hints.items() if hint in (RunContext, RunContext | None)
        ]
        # Fields go by aliases, since pydantic reserves names such as `schema` and `copy`.
        self._names: dict[str, str] = {}
        fields: dict[str, Any] = {}
        for place, each in enumerate(parameters):
            if each.name in self._wants_run:
                continue
            notes: dict[str, Any] = {"description": about[each.name]} if each.name in about else {}
            hint = Annotated[hints.get(each.name, Any), Field(alias=each.name, **notes)]  # type: ignore[valid-type]
            fields[f"field_{place}"] = (hint, ... if each.default is each.empty else each.default)
            self._names[f"field_{place}"] = each.name
        self._model = create_model("arguments", __config__=_CONFIG, **fields)
        self.schema = self._model.model_json_schema(schema_generator=_ForModels)
        del self.schema["title"]

    def bind(self, args: Mapping[str, Any], run: RunContext) -> dict[str, Any]:
        try:
            checked = self._model.model_validate(args)
        except ValidationError as error:
            faults = "; ".join(
                f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}"
                for fault in error.errors()[:_MAX_FAULTS]
            )
            raise ToolError(_("Invalid arguments. %(faults)s") % {"faults": faults}) from None
        keywords = {name: getattr(checked, field) for field, name in self._names.items()}
        return keywords | dict.fromkeys(self._wants_run, run)


def _hints(function: Callable[..., Any], parameters: list[inspect.Parameter]) -> dict[str, Any]:
    """Leaves out the return type, which may be imported only for type checkers."""
    written = {
        each.name: each.annotation for each in parameters if each.annotation is not each.empty
    }
    scope = getattr(inspect.unwrap(function), "__globals__", {})
    return get_type_hints(SimpleNamespace(__annotations__=written), scope, include_extras=True)
