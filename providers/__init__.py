"""Everything that an agent backend or a tool imports."""

from django_aiui.providers.base import BaseProvider, ProviderError
from django_aiui.providers.context import (
    AgentSpec,
    AttachedFile,
    Context,
    PastMessage,
    PastToolCall,
    RunContext,
    ToolOutput,
)
from django_aiui.providers.events import RunEvent, RunEventType
from django_aiui.providers.tools import Tool, ToolError, ToolResolver, resolver, tool

__all__ = [
    "AgentSpec",
    "AttachedFile",
    "BaseProvider",
    "Context",
    "PastMessage",
    "PastToolCall",
    "ProviderError",
    "RunContext",
    "RunEvent",
    "RunEventType",
    "Tool",
    "ToolError",
    "ToolOutput",
    "ToolResolver",
    "resolver",
    "tool",
]
