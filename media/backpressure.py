"""Holds a download or a socket back while the other side is behind.

daphne queues in memory whatever either side sends. Twisted, beneath it, does tell a registered
producer when to pause, and can be told to. Other servers do both themselves, and need none of this.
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


def _protocol(scope: Mapping[str, Any]) -> Any:
    # daphne's `send` is `partial(handle_reply, protocol)`.
    return next(iter(getattr(scope.get(SEND), "args", ())), None)


@contextmanager
def not_reading(scope: Mapping[str, Any]) -> Iterator[None]:
    """Leave a socket unread while a message is handled, and until those behind it have been."""
    protocol = _protocol(scope)
    waiting = getattr(protocol, "application_queue", None)
    if waiting is None:
        yield
        return
    protocol.transport.pauseProducing()
    try:
        yield
    finally:
        if waiting.empty():
            protocol.transport.resumeProducing()


@contextmanager
def valve_for(scope: Mapping[str, Any]) -> Iterator[Valve]:
    valve = Valve()
    protocol = _protocol(scope)
    is_socket = scope.get("type") == "websocket"
    link = "transport" if is_socket else "channel"
    if not (hasattr(protocol, "registerProducer") and getattr(protocol, link, None)):
        yield valve
        return
    if is_socket:
        protocol.unregisterProducer()  # The HTTP connection that the socket was made from.
    protocol.registerProducer(valve, True)
    try:
        yield valve
    finally:
        if getattr(protocol, link, None):
            protocol.unregisterProducer()
