"""Holds a download back while its client is behind.

daphne takes whatever a response yields and queues it in memory. Twisted, beneath it, does tell a
registered producer when to pause. Other servers make `send` wait, and need none of this.
"""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

SEND = "aiui.send"
"""The key of the ASGI scope under which `with_chat` puts the server's own `send`."""


class Valve:
    """A Twisted push producer."""

    def __init__(self) -> None:
        self.open = asyncio.Event()
        self.open.set()

    def pauseProducing(self) -> None:
        self.open.clear()

    def resumeProducing(self) -> None:
        self.open.set()

    stopProducing = resumeProducing


@contextmanager
def valve_for(scope: Mapping[str, Any]) -> Iterator[Valve]:
    valve = Valve()
    # daphne's `send` is `partial(handle_reply, request)`.
    request = next(iter(getattr(scope.get(SEND), "args", ())), None)
    if not (request and hasattr(request, "registerProducer") and getattr(request, "channel", None)):
        yield valve
        return
    request.registerProducer(valve, True)
    try:
        yield valve
    finally:
        if getattr(request, "channel", None):
            request.unregisterProducer()
