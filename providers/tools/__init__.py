"""Tools: how they are defined, found by name and run."""

from django_aiui.providers.tools.calls import ToolResult, call_tool, refuse_call, result_text
from django_aiui.providers.tools.definition import Tool, ToolError, tool
from django_aiui.providers.tools.resolution import ToolNameError, ToolResolver, resolver

__all__ = [
    "Tool",
    "ToolError",
    "ToolNameError",
    "ToolResolver",
    "ToolResult",
    "call_tool",
    "refuse_call",
    "resolver",
    "result_text",
    "tool",
]
