"""PraisonAI's built-in tools and those of `praisonai_tools`, which need `ALLOWED_TOOLS`."""

import inspect
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from django.utils.translation import gettext as _

from django_aiui.providers.tools.definition import FunctionTool, Tool

_ALIASES = {"web_search": "search_web"}
"""In the SDK, a module of the same name hides each of these."""


def community_tool(name: str) -> Tool | None:
    found = _find(name)
    if inspect.isclass(found) and hasattr(found, "run"):
        found = found()
    if inspect.isroutine(found):
        return FunctionTool(found, name)
    if hasattr(found, "get_schema"):
        schema = found.get_schema()["function"]
        return Tool(name, schema["description"], schema["parameters"], found.run)
    return FunctionTool(found.run, name) if hasattr(found, "run") else None


def _find(name: str) -> Any:
    if find_spec("praisonaiagents"):
        import_module("django_aiui.providers.adapters.praisonai_sdk")  # Keeps our log handlers.
        built_in = import_module("praisonaiagents.tools")
        if name in built_in.TOOL_MAPPINGS:
            return _built_in(built_in, _ALIASES.get(name, name))
    if find_spec("praisonai_tools"):
        return getattr(import_module("praisonai_tools"), name, None)
    return None


def _built_in(package: ModuleType, name: str) -> Any:
    """`TOOL_MAPPINGS` also lists modules and classes, and allowing one must not allow all in it."""
    with suppress(AttributeError):
        found = getattr(package, name)
        if not (inspect.ismodule(found) or inspect.isclass(found)):
            return found
    home = package.TOOL_MAPPINGS[name][0]
    members = [
        each
        for each, (module, _class) in package.TOOL_MAPPINGS.items()
        if module == home and each != name and each.islower() and not each.endswith("_tools")
    ]
    message = _("it is a group of tools. Name the ones that you want: %(names)s.")
    raise TypeError(message % {"names": ", ".join(members)})
