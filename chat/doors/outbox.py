"""Holds frames for a client that reads at its own pace, up to a limit."""

import asyncio
from collections import deque

MOST_CHARS = 16 * 2**20


class Overflow(Exception):
    """The client has stopped reading. It is dropped, and can resume from a snapshot."""


class Outbox:
    def __init__(self) -> None:
        self._texts: deque[str] = deque()
        self._chars = 0
        self._ready = asyncio.Event()
        self.overflowed = asyncio.Event()

    def put(self, text: str) -> None:
        self._chars += len(text)
        if self._chars > MOST_CHARS:
            self._texts.clear()
            self.overflowed.set()
        if not self.overflowed.is_set():
            self._texts.append(text)
        self._ready.set()

    async def get(self) -> str:
        while not self._texts:
            if self.overflowed.is_set():
                raise Overflow
            self._ready.clear()
            await self._ready.wait()
        text = self._texts.popleft()
        self._chars -= len(text)
        return text
