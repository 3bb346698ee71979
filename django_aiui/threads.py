"""Threads for blocking work that the event loop awaits.

Channels' `database_sync_to_async` has one thread for all sockets, so one slow query would delay
every chat. Each piece of work here runs in the caller's scope, and then gives pooled connections
back. A connection that has no pool stays open for the next piece.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import AsyncExitStack, suppress
from contextvars import Context, copy_context
from functools import partial
from itertools import cycle
from typing import Any, Generic, ParamSpec, TypeVar

from asgiref.sync import ThreadSensitiveContext, async_to_sync, sync_to_async
from django.db import connections

from django_aiui.db import UNAVAILABLE, on_live_connection, release_connections
from django_aiui.scope import current_scope, enter_scope, use_scope

P = ParamSpec("P")
T = TypeVar("T")
Item = TypeVar("Item")

MAX_BATCH = 100


def _in_scope(scope: str, work: Callable[[], T]) -> T:
    with enter_scope(scope):
        return work()


def _do(scope: str, work: Callable[[], T]) -> T:
    try:
        return on_live_connection(partial(_in_scope, scope, work))
    finally:
        release_connections()


class Threads:
    """`await threads(function, *args)`. The work is repeated once after a lost connection."""

    every: list["Threads"] = []

    def __init__(self, name: str, count: int) -> None:
        self.every.append(self)
        self.count = count
        self.executor = ThreadPoolExecutor(count, thread_name_prefix=f"aiui-{name}")
        self._do: Callable[..., Awaitable[Any]] = sync_to_async(
            _do, thread_sensitive=False, executor=self.executor
        )

    async def __call__(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._do(current_scope.get(), partial(work, *args, **kwargs))


query = Threads("query", 4)
"""For short reads and single writes."""

writer = Threads("writer", 1)
"""For the engine's batches, which must be written in order."""

hooks = Threads("hooks", 4)
"""For the host's code that a request waits for, such as `CAN_CHAT`."""

receivers = Threads("receivers", 2)
"""For the host's signal receivers. Slow ones must leave connections in a default pool of four."""

workers = Threads("media", 4)
"""For decoding, resizing and storing files."""

_async_orm = cycle([Threads("orm", 1) for _ in range(4)])


class _RunExecutor(Executor):
    """Where a run's `sync_to_async` calls go, and with them the host's async ORM calls."""

    def __init__(self) -> None:
        self._thread, self._scope = next(_async_orm).executor, current_scope.get()

    def submit(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return self._thread.submit(self._once, partial(work, *args, **kwargs))

    def _once(self, work: Callable[[], T]) -> T:
        try:
            return _in_scope(self._scope, work)
        except UNAVAILABLE:
            connections.close_all()  # The host's code may not be safe to repeat.
            raise
        finally:
            release_connections()


async def detach_from_request() -> None:
    """Let this task keep a request's context after the response, when that thread has ended."""
    # Never exited, because a task that a tool starts may outlive the run.
    await AsyncExitStack().enter_async_context(ThreadSensitiveContext(executor=_RunExecutor()))


async def context_in_scope(scope: str) -> Context:
    """The caller's context, with whatever variables the host's `SCOPE` sets for `scope`."""

    async def copy() -> Context:
        return copy_context()

    with use_scope(scope):
        # The host's `enter` may block. Only asgiref can carry Django's language back to the loop.
        return await hooks(async_to_sync(copy)) if scope else copy_context()


def close_connections() -> None:
    """Close what all these threads keep open, as dropping a PostgreSQL test database requires."""

    def close(everyone: threading.Barrier) -> None:
        everyone.wait()
        connections.close_all()

    for threads in Threads.every:
        everyone = threading.Barrier(threads.count)
        wait([threads.executor.submit(close, everyone) for _ in range(threads.count)])


class Batcher(Generic[Item, T]):
    """Lets callers of one scope share a trip to the database.

    A batch takes items for `delay()` seconds, and then until a thread is free. It has no task of
    its own, because on a busy event loop each extra step costs the caller a whole turn of it.
    """

    def __init__(
        self,
        threads: Threads,
        work: Callable[[list[Item]], Sequence[T | Exception]],
        delay: Callable[[], float] = lambda: 0,
    ) -> None:
        self._threads, self._work, self._delay = threads, work, delay
        self._open: dict[str, dict[asyncio.Future[T], Item]] = {}
        self._lock = threading.Lock()

    def submit(self, item: Item) -> asyncio.Future[T]:
        loop, scope = asyncio.get_running_loop(), current_scope.get()
        future: asyncio.Future[T] = loop.create_future()
        with self._lock:
            batch = self._open.get(scope)
            if batch is None or len(batch) >= MAX_BATCH:
                batch = self._open[scope] = {}
                start = self._threads.executor.submit
                loop.call_later(self._delay(), start, self._run, loop, scope, batch)
            batch[future] = item
        return future

    def _run(
        self, loop: asyncio.AbstractEventLoop, scope: str, batch: dict[asyncio.Future[T], Item]
    ) -> None:
        with self._lock:
            if self._open.get(scope) is batch:
                del self._open[scope]
        results = dict(zip(batch, self._results(scope, list(batch.values())), strict=True))
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(self._deliver, results)

    def _results(self, scope: str, items: list[Item]) -> Sequence[T | Exception]:
        try:
            return _do(scope, partial(self._work, items))
        except Exception as failure:
            if len(items) == 1 or isinstance(failure, UNAVAILABLE):
                return [failure] * len(items)
        # Try each alone, so that one bad item does not fail the others.
        return [result for item in items for result in self._results(scope, [item])]

    def _deliver(self, results: dict[asyncio.Future[T], T | Exception]) -> None:
        for future, result in results.items():
            if future.done():
                continue
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(result)
