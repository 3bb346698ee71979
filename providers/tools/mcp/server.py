"""One MCP server: its connection, its tools and their results."""

import asyncio
import logging
import re
import time
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

from django.utils.translation import gettext as _

from django_aiui.conf import config
from django_aiui.providers.tools.definition import Tool, ToolError
from django_aiui.providers.tools.mcp.entries import Entry

if TYPE_CHECKING:
    from django_aiui.providers.tools.mcp.pool import Pool

logger = logging.getLogger(__name__)

CONNECT_SECONDS = 30
RETRY_SECONDS = 3
"""How long a listing waits for a server that has failed before."""
LISTING_SECONDS = 60
MAX_EVENT_BYTES = 64 * 2**20
"""The SDK's own limit of 1 MiB is less than one picture."""


class Server:
    """One server. Its coroutines run on the pool's loop, except for the tools' functions."""

    def __init__(self, name: str, entry: Entry, pool: "Pool") -> None:
        self.tools: list[Tool] = []
        self.failure = ""
        self._name, self._entry, self._pool = name, entry, pool
        self._client: Any = None
        self._hang_up = asyncio.Event()
        self._check: asyncio.Task[Any] | None = None
        self._listed_at: float | None = None

    def away(self) -> str:
        message = _("The MCP server '%(name)s' cannot be reached (%(cause)s).")
        return message % {"name": self._name, "cause": self.failure}

    async def list_tools(self) -> None:
        if self._listed_at is None:
            await asyncio.wait([self._checked()], timeout=RETRY_SECONDS if self.failure else None)
        elif time.monotonic() - self._listed_at > LISTING_SECONDS:
            self._checked()

    def _checked(self) -> asyncio.Task[Any]:
        """A task, shared by all who wait, that gives a client which has just answered, or None."""
        if self._check is None or self._check.done():
            self._check = asyncio.create_task(self._live_client())
        return self._check

    async def _live_client(self) -> Any:
        if self._client:
            try:
                async with asyncio.timeout(self._entry.timeout or config().TOOL_TIMEOUT):
                    return await self._list(self._client)
            except Exception as error:
                logger.warning("Reconnecting to MCP server %s: %s", self._name, _cause(error))
                self._hang_up.set()
        ready, self._hang_up = asyncio.get_running_loop().create_future(), asyncio.Event()
        self._pool.hold(self._connection(ready, self._hang_up))
        self._client = await ready
        return self._client

    async def _connection(self, ready: asyncio.Future[Any], hang_up: asyncio.Event) -> None:
        """The SDK must be entered and left by one task, which therefore stays with it."""
        try:
            async with asyncio.timeout(CONNECT_SECONDS) as clock, AsyncExitStack() as stack:
                client = await self._list(await self._open(stack))
                clock.reschedule(None)
                self.failure = ""
                ready.set_result(client)
                await hang_up.wait()
        except Exception as error:
            logger.warning("MCP server %s is away: %s", self._name, _cause(error))
            if not ready.done():
                self.failure = _cause(error)
                ready.set_result(None)

    async def _open(self, stack: AsyncExitStack) -> Any:
        import httpx2
        from mcp import Client, StdioServerParameters
        from mcp.client.streamable_http import streamable_http_client

        entry = self._entry
        target: Any
        if entry.url:
            # Calls have the tool's time limit, and no pool limit caps how many there are.
            limits = httpx2.Limits(max_connections=None)
            http = httpx2.AsyncClient(headers=entry.headers, timeout=None, limits=limits)
            target = streamable_http_client(
                entry.url,
                http_client=await stack.enter_async_context(http),
                max_sse_event_size=MAX_EVENT_BYTES,
                keep_open_on_network_error=True,
            )
        else:
            command, *args = map(str, [entry.command, *entry.args])
            target = StdioServerParameters(command=command, args=args, env=entry.env, cwd=entry.cwd)
        return await stack.enter_async_context(Client(target, cache=None))

    async def _list(self, client: Any) -> Any:
        pages = [await client.list_tools()]
        while cursor := pages[-1].next_cursor:
            pages.append(await client.list_tools(cursor=cursor))
        self.tools = [self._tool(each) for page in pages for each in page.tools]
        self._listed_at = time.monotonic()
        return client

    def _tool(self, remote: Any) -> Tool:
        async def call(**args: Any) -> Any:
            from mcp.shared.exceptions import ConnectionClosedError, MCPError

            try:
                result = await asyncio.wrap_future(self._pool.submit(self._call(remote.name, args)))
            except ConnectionClosedError as error:
                message = _("The MCP server '%(name)s' went away. The call may have taken effect.")
                raise ToolError(message % {"name": self._name}) from error
            except MCPError as error:
                raise ToolError(error.message) from error
            if result is None:
                raise ToolError(self.away())
            return _value(result)

        entry = self._entry
        return Tool(
            re.sub(r"[^A-Za-z0-9_-]", "_", entry.prefix + remote.name)[:64] or "_",
            remote.description or "",
            remote.input_schema,
            call,
            label=remote.title or "",
            permission=entry.permission,
            needs_approval=entry.needs_approval,
            timeout=entry.timeout,
        )

    async def _call(self, name: str, args: dict[str, Any]) -> Any:
        # A call that fails may have acted and cannot be repeated, so a listing goes ahead of it.
        client = await asyncio.shield(self._checked())
        return await client.call_tool(name, args) if client else None


def _value(result: Any) -> Any:
    texts = [block.text for block in result.content if block.type == "text"]
    if result.is_error:
        raise ToolError("\n".join(texts))
    if len(texts) < len(result.content):
        return [b.model_dump(mode="json", by_alias=True, exclude_none=True) for b in result.content]
    return "\n".join(texts) if texts else result.structured_content


def _cause(error: BaseException) -> str:
    """Only the kind of error, since its text may hold a URL with a token in it."""
    while inner := (error.exceptions[0] if isinstance(error, BaseExceptionGroup) else None):
        error = inner
    return type(error).__name__
