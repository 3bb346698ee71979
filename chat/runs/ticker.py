"""The one clock on which runs send the tokens that they have gathered."""

import asyncio
import time
from collections.abc import Callable
from contextvars import Context

TICK = 0.05
LONGEST_TICK = 0.13
SLICE = 0.02
"""Runs that become due within this many seconds share a timer. One timer for all would hold the
event loop, and with it every run that is trying to start, for as long as it takes to send."""
CALM, BUSY = 0.3, 0.7
"""Between these shares of a core the tick lengthens, since a frame costs the same at any size."""
CROWD = 200
"""With fewer runs than this it lengthens less, since the load is then something else's."""
SAMPLE = 0.2
LINGER = 0.02
"""Seconds for which starts and ends wait for each other in a crowd."""

Due = list[tuple[Context, Callable[[], None]]]


class Ticker:
    def __init__(self) -> None:
        self.interval = TICK
        self._due: Due = []
        self._open_until = 0.0
        self._waiting = 0
        self._sampled = time.monotonic(), time.process_time()

    def soon(self, context: Context, flush: Callable[[], None]) -> None:
        now = time.monotonic()
        if now > self._open_until:
            self._adapt(now)
            self._due, self._open_until = [], now + SLICE
            loop = asyncio.get_running_loop()
            loop.call_later(self.interval, self._tick, self._due, context=Context())
        self._waiting += 1
        self._due.append((context, flush))

    def linger(self) -> float:
        """In a crowd, batches of one would take the time that tokens need."""
        return LINGER if self._waiting > CROWD / 2 else 0

    def _tick(self, due: Due) -> None:
        self._waiting -= len(due)
        loop = asyncio.get_running_loop()
        for context, flush in due:
            loop.call_soon(flush, context=context)

    def _adapt(self, now: float) -> None:
        then, spent = self._sampled
        if now - then > SAMPLE:
            self._sampled = now, time.process_time()
            share = (self._sampled[1] - spent) / (now - then)
            pressure = min(max((share - CALM) / (BUSY - CALM), 0), self._waiting / CROWD, 1)
            self.interval = TICK + pressure * (LONGEST_TICK - TICK)
