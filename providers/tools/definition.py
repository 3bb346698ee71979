"""What a tool is, and the decorator that makes one of a typed function."""

import inspect
import re
from collections.abc import Callable, Mapping
from functools import cached_property, update_wrapper
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, overload

from django_aiui.providers.context import RunContext

if TYPE_CHECKING:
    from django_aiui.providers.tools.signature import Signature

VALID_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
"""The names that model servers accept."""

ToolOrName = str | Callable[..., Any]
"""A tool's name, a `Tool` or a typed function."""


class ToolError(Exception):
    """Fails a call with a message for the model and the user. They see no other exception's."""


class ToolOptions(TypedDict, total=False):
    icon: str
    label: str
    """The card's title."""
    permission: str
    """The Django permission that the user needs, such as `shop.change_order`."""
    needs_approval: bool
    timeout: float
    """Seconds, in place of `AIUI["TOOL_TIMEOUT"]`."""


class Tool:
    """A sync or async function that a model may call, with its arguments as keywords.

    `parameters` is their JSON schema. The function checks them itself.
    """

    def __init__(
        self,
        name: str,
        description: str,
        parameters: Mapping[str, Any],
        function: Callable[..., Any],
        **options: Unpack[ToolOptions],
    ) -> None:
        if not VALID_NAME.fullmatch(name):
            raise ValueError(f"{name!r} is no tool name: use up to 64 of A-Z, a-z, 0-9, _ and -.")
        if unknown := options.keys() - ToolOptions.__optional_keys__:
            raise TypeError(f"Tools have no option {min(unknown)!r}.")
        self.name = name
        self.function = function
        self.icon = options.get("icon", "")
        self.label = options.get("label", "")
        self.permission = options.get("permission", "")
        self.needs_approval = options.get("needs_approval", False)
        self.timeout = options.get("timeout")
        self._description = description
        self._parameters = parameters

    @property
    def description(self) -> str:
        return self._description

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(self._parameters)

    def bind(self, args: Mapping[str, Any], run: RunContext) -> dict[str, Any]:
        """The function's keywords for a model's arguments. Raises `ToolError` for bad ones."""
        return dict(args)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the plain function, with no checks."""
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"


class FunctionTool(Tool):
    """A tool described by its function's hints and docstring, which are read on first use."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str = "",
        description: str = "",
        **options: Unpack[ToolOptions],
    ) -> None:
        update_wrapper(self, function, updated=())
        super().__init__(name or function.__name__, description, {}, function, **options)

    @cached_property
    def _signature(self) -> "Signature":
        from django_aiui.providers.tools.signature import Signature

        return Signature(self.function)

    @property
    def description(self) -> str:
        return self._description or self._signature.description

    @property
    def parameters(self) -> dict[str, Any]:
        return self._signature.schema

    def bind(self, args: Mapping[str, Any], run: RunContext) -> dict[str, Any]:
        return self._signature.bind(args, run)


@overload
def tool(function: Callable[..., Any], /) -> Tool: ...
@overload
def tool(
    *, name: str = "", description: str = "", **options: Unpack[ToolOptions]
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(function: Any = None, /, **options: Any) -> Any:
    """Make a tool of a typed function. A parameter annotated `RunContext` gets the run."""

    def decorate(function: Callable[..., Any]) -> Tool:
        if not callable(function) or inspect.isclass(function):
            raise TypeError("@tool goes on a function, and takes its options as keywords.")
        return FunctionTool(function, **options)

    return decorate if function is None else decorate(function)


def as_tool(function: Callable[..., Any]) -> Tool:
    return function if isinstance(function, Tool) else tool(function)
