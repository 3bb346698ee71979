"""PraisonAI's built-in tools and those of `praisonai_tools`, which need `ALLOWED_TOOLS`."""

import inspect
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from django_aiui.providers.tools.definition import FunctionTool, Tool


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
            return getattr(built_in, name)
    if find_spec("praisonai_tools"):
        return getattr(import_module("praisonai_tools"), name, None)
    return None
