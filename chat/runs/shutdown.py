"""Gives live runs their grace when the server is told to stop."""

import asyncio
import sys
from functools import cache
from typing import Any

from django_aiui.chat.runs.engine import engine


@cache
def hook_into_daphne(loop: asyncio.AbstractEventLoop) -> None:
    """daphne has no lifespan and runs no `finally` on SIGTERM, but Twisted waits for a trigger."""
    reactor: Any = sys.modules.get("twisted.internet.reactor")
    if reactor is None or not reactor.running:
        return
    from twisted.internet.defer import Deferred

    shut_down = engine().shut_down
    reactor.addSystemEventTrigger(
        "before", "shutdown", lambda: Deferred.fromFuture(loop.create_task(shut_down()))
    )


async def lifespan(application: Any, scope: Any, receive: Any, send: Any) -> None:
    """Answer the lifespan protocol, around the host's own handling of it if it has any."""
    heard = False

    async def listen() -> Any:
        nonlocal heard
        heard = True
        message = await receive()
        running = engine()
        if message["type"] == "lifespan.shutdown":
            await running.shut_down()
        return message

    try:
        await application(scope, listen, send)
    except ValueError:  # How Django and Channels say that they know no such scope.
        if heard:
            raise
    if not heard:
        for _phase in ("startup", "shutdown"):
            await send({"type": (await listen())["type"] + ".complete"})
