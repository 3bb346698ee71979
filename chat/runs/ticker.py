"""The one clock on which every run sends the tokens that it has gathered."""

import asyncio
from collections.abc import Callable
from contextvars import Context

TICK = 0.05
LONGEST_TICK = 0.12
BUSY_SHARE = 0.25
"""The tick lengthens so that sending takes no more than this share of the process's time."""


class Ticker:
    def __init__(self) -> None:
        self._due: list[tuple[Context, Callable[[], None]]] = []
        self._interval = TICK

    def soon(self, context: Context, flush: Callable[[], None]) -> None:
        if not self._due:
            asyncio.get_running_loop().call_later(self._interval, self._tick, context=Context())
        self._due.append((context, flush))

    def _tick(self) -> None:
        loop = asyncio.get_running_loop()
        due, self._due = self._due, []
        for context, flush in due:
            loop.call_soon(flush, context=context)
        loop.call_soon(self._adapt, loop.time())

    def _adapt(self, started: float) -> None:
        spent = asyncio.get_running_loop().time() - started
        self._interval = min(max(TICK, spent / BUSY_SHARE), LONGEST_TICK)
