"""Answers a request with Server-Sent Events for as long as a follower has frames."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any

from asgiref.sync import SyncToAsync
from django.db import connections
from django.http import StreamingHttpResponse

from django_aiui.chat.access import logged_out
from django_aiui.chat.doors.follower import Follower
from django_aiui.chat.doors.sockets import sockets
from django_aiui.chat.logins import Login
from django_aiui.chat.owners import Owner
from django_aiui.media.backpressure import valve_for

KEEP_ALIVE = 10.0
COMMENT = ": keep-alive\n\n"
HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "private, no-store, no-transform",
    "X-Accel-Buffering": "no",
    "Content-Encoding": "identity",  # Keeps GZipMiddleware and nginx's gzip off it.
}


class EventStream:
    """`events` words the frames of `follower`: a `pong` as `COMMENT`, a `Refusal` as an error."""

    login: Login

    def __init__(
        self, request: Any, owner: Owner, follower: Follower, events: AsyncGenerator[str, None]
    ) -> None:
        self._request = request
        self._owner = owner
        self._follower = follower
        self._events = events

    def response(self) -> StreamingHttpResponse:
        return StreamingHttpResponse(self._chunks(), headers=HEADERS)

    def log_out(self) -> None:
        self._follower.fail(logged_out())

    def _keep_alive(self) -> None:
        self._follower.ping()
        self._timer = asyncio.get_running_loop().call_later(KEEP_ALIVE, self._keep_alive)

    async def _chunks(self) -> AsyncIterator[bytes]:
        _release_thread()
        # Only now, past the middleware, does a new visitor's session have a key.
        token = self._request.auth
        key = None if token else self._request.session.session_key
        self.login = Login(self._owner, key, token.pk if token else None)
        if token or key:
            sockets().add(self)
        self._timer = asyncio.get_running_loop().call_later(KEEP_ALIVE, self._keep_alive)
        try:
            with valve_for(self._request.scope) as valve:
                async with aclosing(self._events) as events:
                    async for event in events:
                        yield event.encode()
                        await valve.open.wait()
        finally:
            self._timer.cancel()
            sockets().discard(self)


def _release_thread() -> None:
    """Django would keep the request's thread, and its connections, until the response ends.

    asgiref makes another when the request next needs one.
    """
    context: Any = SyncToAsync.thread_sensitive_context.get(None)
    if context and (executor := SyncToAsync.context_to_thread_executor.pop(context, None)):
        executor.submit(connections.close_all)
        executor.shutdown(wait=False)
