"""Answers a request with Server-Sent Events for as long as a follower has frames."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from typing import Any

from asgiref.sync import SyncToAsync
from django.db import connections
from django.http import StreamingHttpResponse
from django.utils.translation import gettext as _

from django_aiui.chat.access import logged_out
from django_aiui.chat.api.base import ChatView
from django_aiui.chat.api.follower import Follower
from django_aiui.chat.api.logins import Login
from django_aiui.chat.api.sockets import sockets
from django_aiui.chat.live.progress import Progress
from django_aiui.chat.owners import Owner
from django_aiui.chat.refusals import Refusal
from django_aiui.chat.store.history import find_message
from django_aiui.media.backpressure import valve_for

OPENS_STREAMS = "aiui.opens_streams"
"""Set in the ASGI scope by a handler that awaits `EventStream.open` itself."""
KEEP_ALIVE = 10.0
COMMENT = ": keep-alive\n\n"
HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "private, no-store, no-transform",
    "X-Accel-Buffering": "no",
    "Content-Encoding": "identity",  # Keeps GZipMiddleware and nginx's gzip off it.
}


Follow = Callable[[], Awaitable[Follower]]


def rejoin(owner: Owner, progress: Progress, session_id: str | None = None) -> Follow:
    """Follow a run of the owner's from `progress` on, without starting anything."""
    reply = find_message(owner, progress.run_id)
    if not reply.seq or session_id not in (None, reply.session.key):
        raise Refusal("not_found", _("There is no such run."))

    async def follow() -> Follower:
        return Follower(owner, reply.session.key, progress)

    return follow


class EventStream(StreamingHttpResponse):
    """`word` gives the events of a follower: a `pong` as `COMMENT`, and a `Refusal` as an error."""

    login: Login

    def __init__(
        self,
        view: ChatView,
        follow: Follow,
        word: Callable[[Follower], AsyncGenerator[str, None]],
    ) -> None:
        self._own = self._chunks()
        super().__init__(self._own, headers=HEADERS)
        request: Any = view.request
        # Not the request itself, which is many objects for the collector to walk while it streams.
        self._scope, self._owner = request.scope, view.owner
        self._token_pk = request.auth.pk if request.auth else None
        self._session = None if request.auth else request.session
        self._follow, self._word = follow, word
        if not request.scope.get(OPENS_STREAMS):
            view.with_engine(lambda engine: self.open())

    def __aiter__(self) -> AsyncIterator[bytes]:
        """Without the two generators that Django adds, unless a middleware has added its own."""
        return self._own if vars(self)["_iterator"] is self._own else super().__aiter__()

    async def open(self) -> None:
        self._follower = await self._follow()

    def log_out(self) -> None:
        self._follower.fail(logged_out())

    def _keep_alive(self) -> None:
        self._follower.ping()
        self._timer = asyncio.get_running_loop().call_later(KEEP_ALIVE, self._keep_alive)

    async def _chunks(self) -> AsyncIterator[bytes]:
        _release_thread()
        # Only now, past the middleware, does a new visitor's session have a key.
        key = None if self._session is None else self._session.session_key
        self.login = Login(self._owner, key, self._token_pk)
        if self._token_pk or key:
            sockets().add(self)
        self._timer = asyncio.get_running_loop().call_later(KEEP_ALIVE, self._keep_alive)
        try:
            with valve_for(self._scope) as valve:
                async with aclosing(self._word(self._follower)) as events:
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
