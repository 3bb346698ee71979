"""Threads for ORM work that is awaited on the event loop.

`database_sync_to_async` would queue this work behind every other socket's on one shared thread, and
open a connection for each call. These few threads keep theirs.
"""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from itertools import chain, repeat
from typing import Any, ParamSpec, TypeVar

from asgiref.sync import sync_to_async
from django.apps import apps
from django.db import InterfaceError, OperationalError, connections, router, transaction

logger = logging.getLogger("django_aiui")

P = ParamSpec("P")
T = TypeVar("T")

UNAVAILABLE = (InterfaceError, OperationalError)
"""What the ORM raises while the database is away."""


def connection() -> Any:
    """This thread's connection to the database that the host's routers write the chat to."""
    return connections[router.db_for_write(apps.get_model("aiui_chat", "Session"))]


def atomic() -> transaction.Atomic:
    return transaction.atomic(connection().alias)


def on_live_connection(work: Callable[[], T]) -> T:
    """Call `work`; again, if this thread's kept connection had gone stale."""
    kept = connections.all(initialized_only=True)
    reused = [each for each in kept if each.connection is not None]
    try:
        return work()
    except UNAVAILABLE:
        stale = any(each.connection is None or not each.is_usable() for each in reused)
        connections.close_all()
        if not stale:
            raise
    return work()


class Threads:
    every: list["Threads"] = []

    def __init__(self, name: str, count: int) -> None:
        self.every.append(self)
        self._count = count
        self._pool = ThreadPoolExecutor(count, thread_name_prefix=f"aiui-{name}")
        self._run: Callable[..., Awaitable[Any]] = sync_to_async(
            on_live_connection, thread_sensitive=False, executor=self._pool
        )

    async def __call__(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run(partial(work, *args, **kwargs))

    def start(self, work: Callable[[], None]) -> None:
        """Run `work` with none of the caller's context, and do not wait for it."""
        self._pool.submit(work)

    def close_connections(self) -> None:
        everyone = threading.Barrier(self._count)

        def close() -> None:
            everyone.wait()
            connections.close_all()

        wait([self._pool.submit(close) for _ in range(self._count)])


def close_connections() -> None:
    """Close what every pool keeps open, as dropping a PostgreSQL test database requires."""
    for threads in Threads.every:
        threads.close_connections()


query = Threads("query", 4)
"""For short reads and single writes: `await query(function, *args)`."""

hooks = Threads("hooks", 4)
"""For the host's own code, which may be slow."""

writer = Threads("writer", 1)
"""For the run engine's batches, which must land in order."""


async def retry_while_db_is_down(call: Callable[..., Awaitable[T]], *args: Any) -> T:
    """`await call(*args)`, again and again for as long as the database is away."""
    for delay in chain((0.05, 0.2, 0.5), repeat(1)):
        try:
            return await call(*args)
        except UNAVAILABLE as failure:
            logger.warning("Waiting for the database: %s", type(failure).__name__)
            await asyncio.sleep(delay)
    raise AssertionError("The delays never run out.")
