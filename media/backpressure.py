"""Holds a download or a socket back while its client is behind.

daphne takes whatever it is sent and queues it in memory. Twisted, beneath it, does tell a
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
    # daphne's `send` is `partial(handle_reply, protocol)`.
    protocol: Any = next(iter(getattr(scope.get(SEND), "args", ())), None)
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
