"""Lets many callers share one trip to the database."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Generic, TypeVar

from django_aiui.db import UNAVAILABLE, Threads, on_live_connection

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_AT_ONCE = 100


class Batcher(Generic[Item, Result]):
    """A batch takes in items for `linger()` seconds, and then until a thread is free.

    It has no task of its own: on a busy event loop, each step that a start waits for costs it a
    whole turn of the loop.
    """

    def __init__(
        self,
        threads: Threads,
        work: Callable[[list[Item]], Sequence[Result | Exception]],
        linger: Callable[[], float] = lambda: 0,
    ) -> None:
        self._threads = threads
        self._work = work
        self._linger = linger
        self._open: list[tuple[Item, asyncio.Future[Result]]] = []
        self._closing = threading.Lock()

    def submit(self, item: Item) -> asyncio.Future[Result]:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        with self._closing:
            if not 0 < len(self._open) < MOST_AT_ONCE:
                self._open = []
                run = partial(self._run, loop, self._open)
                loop.call_later(self._linger(), self._threads.start, run)
            self._open.append((item, future))
        return future

    def _run(
        self, loop: asyncio.AbstractEventLoop, batch: list[tuple[Item, asyncio.Future[Result]]]
    ) -> None:
        with self._closing:
            if self._open is batch:
                self._open = []
        results = self._results([item for item, _future in batch])
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(self._deliver, [future for _item, future in batch], results)

    def _results(self, items: list[Item]) -> Sequence[Result | Exception]:
        try:
            return on_live_connection(partial(self._work, items))
        except Exception as failure:
            if len(items) == 1 or isinstance(failure, UNAVAILABLE):
                return [failure] * len(items)
        # One item's fault must not fail the others.
        return [result for item in items for result in self._results([item])]

    def _deliver(
        self, futures: list[asyncio.Future[Result]], results: Sequence[Result | Exception]
    ) -> None:
        for future, result in zip(futures, results, strict=True):
            if future.done():
                continue
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(result)
