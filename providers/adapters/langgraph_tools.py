"""Our tools in a LangChain agent, and its own tools in our pool."""

import asyncio
from collections.abc import Callable
from functools import wraps
from typing import Any

from langchain_core.tools import BaseTool, ToolException

from django_aiui.providers.context import current_run
from django_aiui.providers.tools import Tool, call_tool
from django_aiui.providers.tools.threads import invoke


class _OurTool(BaseTool):
    tool: Tool
    handle_tool_error: bool = True

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> Any:
        return (tool_input, tool_call_id), {}

    async def _arun(self, args: dict[str, Any], call_id: str | None) -> str:
        result = await call_tool(self.tool, args, current_run.get(), call_id)
        if result.error:
            raise ToolException(result.error)
        return result.text

    def _run(self, args: dict[str, Any], call_id: str | None) -> str:
        loop = current_run.get().loop
        return asyncio.run_coroutine_threadsafe(self._arun(args, call_id), loop).result()


def as_langchain_tool(tool: Tool) -> BaseTool:
    """One of our tools, with its permission and approval, for a graph's own list of tools."""
    return _OurTool(
        tool=tool,
        name=tool.name,
        description=tool.description,
        args_schema=tool.parameters,
        metadata={"aiui_tool": tool.name},
    )


def adopt_tools(agent: Any) -> None:
    """Make the tools in a graph's `ToolNode`s safe to run for many users at once."""
    for node in getattr(agent, "nodes", {}).values():
        adopt_tools(node.bound)
        for name, each in getattr(node.bound, "tools_by_name", {}).items():
            function = getattr(each, "func", None)
            if isinstance(function, Tool):
                # LangChain would call it as a plain function, past its permission and approval.
                raise TypeError(f"Give the graph as_langchain_tool({name}), not {name} itself.")
            if function and not getattr(each, "coroutine", True):
                each.coroutine = _in_our_pool(function)


def _in_our_pool(function: Callable[..., Any]) -> Callable[..., Any]:
    """The loop's default pool is small, also resolves host names, and closes no connections."""

    @wraps(function)
    async def call(*args: Any, **kwargs: Any) -> Any:
        return await invoke(function, *args, **kwargs)

    return call
