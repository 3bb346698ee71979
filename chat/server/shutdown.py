"""Gives live runs their grace when the server is told to stop."""

import asyncio
import signal
import threading
from collections.abc import Awaitable, Callable
from functools import cache, partial
from typing import Any
from weakref import WeakSet

from django_aiui.chat.runs.engine import engine
from django_aiui.chat.server import daphne

RESPONSE_GRACE = 3.0
"""Seconds for HTTP requests to be answered in, once the runs have ended."""

http_tasks: WeakSet[Any] = WeakSet()


def _on_stop_signal(stop: Callable[[Callable[[], Any]], Awaitable[None]]) -> None:
    """Have `stop` take the first signal. It is given the server's own handler, to call in time."""
    loop, stopping = asyncio.get_running_loop(), []

    def handle(servers_own: Any, number: int, frame: Any) -> None:
        signal.signal(number, servers_own)
        work: Any = stop(partial(servers_own, number, None))
        stopping.append(asyncio.run_coroutine_threadsafe(work, loop))

    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGTERM, signal.SIGINT):
            if callable(servers_own := signal.getsignal(number)):
                signal.signal(number, partial(handle, servers_own))


@cache
def handle_daphnes_stop() -> None:
    _on_stop_signal(_stop_daphne)


async def _stop_daphne(stop_server: Callable[[], Any]) -> None:
    """Left to itself, daphne cancels every request at once, and listens until it exits."""
    try:
        daphne.stop_listening()
        await engine().shut_down()
        if http_tasks:
            await asyncio.wait(http_tasks, timeout=RESPONSE_GRACE)
    finally:
        stop_server()


async def _stop_beside(stop_server: Callable[[], Any]) -> None:
    """uvicorn tells the lifespan only after its requests have ended, and those wait for runs."""
    stop_server()
    await engine().shut_down()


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
            await engine().shut_down()
        return message

    try:
        await application(scope, listen, send)
    except ValueError:  # How Django and Channels say that they know no such scope.
        if heard:
            raise
    if not heard:
        for _phase in ("startup", "shutdown"):
            await send({"type": (await listen())["type"] + ".complete"})
