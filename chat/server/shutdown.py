"""Starts the engine with the server, and gives live runs their grace when that is told to stop."""

import asyncio
import signal
import sys
import threading
from collections.abc import Awaitable, Callable
from contextvars import Context
from functools import cache, partial
from typing import Any
from weakref import WeakSet

from django_aiui.chat.runs.engine import engine

LAST_WORDS = 3.0
"""Seconds for HTTP requests to be answered in, once the runs have ended."""

answering: WeakSet[Any] = WeakSet()
"""The tasks that answer HTTP requests."""


@cache
def _runs_ended(loop: asyncio.AbstractEventLoop) -> asyncio.Task[None]:
    return loop.create_task(engine().shut_down(), context=Context())


def _on_stop_signal(stop: Callable[[Callable[[], Any]], Awaitable[None]]) -> None:
    """Have `stop` take the first signal. It is given the server's own handling, to call in time."""
    loop, stopping = asyncio.get_running_loop(), []

    def handle(servers_own: Any, number: int, frame: Any) -> None:
        signal.signal(number, servers_own)
        work: Any = stop(partial(servers_own, number, None))
        stopping.append(asyncio.run_coroutine_threadsafe(work, loop))

    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGTERM, signal.SIGINT):
            if callable(servers_own := signal.getsignal(number)):
                signal.signal(number, partial(handle, servers_own))


def _reactor() -> Any:
    return sys.modules.get("twisted.internet.reactor")


def start_with_daphne(wake: Callable[[], None]) -> None:
    """daphne has no lifespan, so this asks Twisted, beneath it, when it has started."""
    if reactor := _reactor():
        reactor.callWhenRunning(reactor.callLater, 0, wake)


@cache
def hook_into_daphne(loop: asyncio.AbstractEventLoop) -> None:
    if (reactor := _reactor()) and reactor.running:
        _on_stop_signal(_stop_daphne)


async def _stop_daphne(stop_server: Callable[[], Any]) -> None:
    """Left to itself, it cancels every request at once, and listens until it exits."""
    try:
        for reader in _reactor().getReaders():
            if hasattr(reader, "stopListening"):
                reader.stopListening()
        await _runs_ended(asyncio.get_running_loop())
        if answering:
            await asyncio.wait(answering, timeout=LAST_WORDS)
    finally:
        stop_server()


async def _stop_beside(stop_server: Callable[[], Any]) -> None:
    """uvicorn tells the lifespan only after its requests have ended, and those wait for runs."""
    stop_server()
    await _runs_ended(asyncio.get_running_loop())


async def lifespan(application: Any, scope: Any, receive: Any, send: Any) -> None:
    """Answer the lifespan protocol, around the host's own handling of it if it has any."""
    heard = False

    async def listen() -> Any:
        nonlocal heard
        heard = True
        message = await receive()
        if message["type"] == "lifespan.startup":
            _on_stop_signal(_stop_beside)
        else:
            await _runs_ended(asyncio.get_running_loop())
        return message

    try:
        await application(scope, listen, send)
    except ValueError:  # How Django and Channels say that they know no such scope.
        if heard:
            raise
    if not heard:
        for _phase in ("startup", "shutdown"):
            await send({"type": (await listen())["type"] + ".complete"})
