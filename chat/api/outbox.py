"""Holds frames for a client that reads at its own pace, up to a limit."""

import asyncio
from collections import deque

MOST_CHARS = 16 * 2**20


class Outbox:
    def __init__(self) -> None:
        self._texts: deque[str] = deque()
        self._chars = 0
        self._ready = asyncio.Event()

    def put(self, text: str) -> bool:
        """False, with everything dropped, if the client is too far behind."""
        self._chars += len(text)
        if self._chars > MOST_CHARS:
            self._texts.clear()
            return False
        self._texts.append(text)
        self._ready.set()
        return True

    async def get(self) -> str:
        while not self._texts:
            self._ready.clear()
            await self._ready.wait()
        text = self._texts.popleft()
        self._chars -= len(text)
        return text
