"""Lets many callers share one trip to the database."""

import asyncio
from collections.abc import Callable, Sequence
from contextvars import Context
from typing import Generic, TypeVar

from django_aiui.db import UNAVAILABLE, Threads

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_AT_ONCE = 100


class Batcher(Generic[Item, Result]):
    """Work starts at once when idle. What arrives meanwhile goes together in the next batch."""

    def __init__(
        self, threads: Threads, work: Callable[[list[Item]], Sequence[Result | Exception]]
    ) -> None:
        self._threads = threads
        self._work = work
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []
        self._task: asyncio.Task[None] | None = None

    def submit(self, item: Item) -> asyncio.Future[Result]:
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain(), context=Context())
        return future

    async def _drain(self) -> None:
        while batch := self._waiting[:MOST_AT_ONCE]:
            del self._waiting[:MOST_AT_ONCE]
            results = await self._results([item for item, _ in batch])
            for (_, future), result in zip(batch, results, strict=True):
                if future.done():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)

    async def _results(self, items: list[Item]) -> Sequence[Result | Exception]:
        try:
            return await self._threads(self._work, items)
        except Exception as failure:
            if len(items) == 1 or isinstance(failure, UNAVAILABLE):
                return [failure] * len(items)
        # One item's fault must not fail the others.
        return [result for item in items for result in await self._results([item])]
