"""Makes the Twisted reactor beneath daphne cheaper for many small writes."""

import asyncio
import sys
from typing import Any


def tune_reactor() -> None:
    """daphne has no option for its loop, and makes one on import; but it has not started it yet."""
    reactor: Any = sys.modules.get("twisted.internet.reactor")
    loop = getattr(reactor, "_asyncioEventloop", None)
    if sys.platform == "win32" or not isinstance(loop, asyncio.BaseEventLoop) or loop.is_running():
        return
    import uvloop

    readers = list(reactor.getReaders())
    for reader in readers:
        reactor.removeReader(reader)
    reactor._asyncioEventloop = uvloop.new_event_loop()
    for reader in readers:
        reactor.addReader(reader)
    writers = EagerWriters(reactor)
    reactor.addWriter, reactor.removeWriter = writers.add, writers.remove


class EagerWriters:
    """Writes first, and polls a socket only if it did not take everything.

    Twisted starts and stops polling around each write, which costs more than the write.
    """

    def __init__(self, reactor: Any) -> None:
        self._reactor = reactor
        self._poll, self._stop_polling = reactor.addWriter, reactor.removeWriter
        self._due: set[Any] = set()
        self._scheduled = False

    def add(self, writer: Any) -> None:
        self._due.add(writer)
        if not self._scheduled:
            self._scheduled = True
            self._reactor._asyncioEventloop.call_soon(self._write)

    def remove(self, writer: Any) -> None:
        self._due.discard(writer)
        self._stop_polling(writer)

    def _write(self) -> None:
        self._scheduled = False
        for writer in list(self._due):
            if writer in self._due:
                self._reactor._readOrWrite(writer, False)
            if writer in self._due:  # One that has written everything removes itself.
                self._due.remove(writer)
                self._poll(writer)
