"""Takes `POST run` through the site's middleware in one trip to a pooled thread.

Under ASGI, Django makes a thread and a database connection for each request, and goes to that
thread for each hook of each middleware. While many replies stream, every trip waits for the busy
event loop, and together they delay a run by seconds.
"""

import asyncio
from contextlib import suppress
from contextvars import Context, copy_context
from functools import cache, lru_cache
from typing import IO, Any

from django.conf import settings
from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIHandler, get_script_prefix
from django.db import connections
from django.urls import set_script_prefix
from django.utils import translation

from django_aiui.chat.api.base import refused
from django_aiui.chat.api.routes import route_name
from django_aiui.chat.api.streams import HEADERS, OPENS_STREAMS, EventStream
from django_aiui.chat.refusals import Refusal
from django_aiui.chat.runs.batches import Batcher
from django_aiui.db import Threads

threads = Threads("requests", 4)


Arrival = tuple[Context, Any, IO[bytes]]
"""A request's context, scope and body."""
Answer = tuple[Any, str]
"""A response, and the language that the middleware has chosen."""


class OneHopHandler(ASGIHandler):
    """The middleware runs as it does under WSGI, and the run starts once that has passed it."""

    def __init__(self) -> None:
        self.load_middleware(is_async=False)
        # Requests that arrive together go one after another, not in threads that vie for the GIL.
        self._arrivals = Batcher(threads, self._respond_to_each)

    def _respond_to_each(self, arrivals: list[Arrival]) -> list[Answer | Exception]:
        answers: list[Answer | Exception] = []
        for context, scope, body in arrivals:
            try:
                answers.append(context.run(self._respond, scope, body))
            except Exception as failure:  # For its caller. The others cannot be read twice.
                answers.append(failure)
        return answers

    def _respond(self, scope: Any, body: IO[bytes]) -> Answer:
        set_script_prefix(get_script_prefix(scope))
        request, refusal = self.create_request({**scope, OPENS_STREAMS: True}, body)
        response: Any = refusal if request is None else self.get_response(request)
        # Not `response.close()`, whose signal would close this thread's connections.
        while response._resource_closers:
            response._resource_closers.pop()()
        if response.status_code >= 500:
            connections.close_all()  # This thread's may be what failed.
        return response, translation.get_language() or settings.LANGUAGE_CODE

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        set_script_prefix(get_script_prefix(scope))
        with suppress(RequestAborted), await self.read_body(receive) as body:
            response, language = await self._arrivals.submit((copy_context(), scope, body))
            translation.activate(language)
            if isinstance(response, EventStream):
                response = await _opened(response)
            sending = asyncio.create_task(self.send_response(response, send))
            disconnect = asyncio.ensure_future(receive())
            try:
                await asyncio.wait([sending, disconnect], return_when=asyncio.FIRST_COMPLETED)
                if sending.done():
                    sending.result()
            finally:
                sending.cancel()
                disconnect.cancel()


async def _opened(stream: EventStream) -> Any:
    try:
        await stream.open()
    except Refusal as refusal:
        # It keeps what the middleware has added, such as the headers of CORS.
        response = refused(refusal)
        for name, value in stream.items():
            if name not in HEADERS:
                response[name] = value
        response.cookies = stream.cookies
        return response
    return stream


def _is_run(scope: Any) -> bool:
    if scope.get("method") != "POST" or not scope["path"].endswith("/run"):
        return False
    return _leads_to_run(scope["path"].removeprefix(get_script_prefix(scope).rstrip("/")))


@lru_cache(maxsize=32)
def _leads_to_run(path: str) -> bool:
    return route_name(path) == "run"


def with_one_hop(application: Any) -> Any:
    """Only Django's own handler is stood in for: a host's wrapper must see every request."""
    if type(application) is not ASGIHandler:
        return application
    handler = cache(OneHopHandler)

    async def site(scope: Any, receive: Any, send: Any) -> None:
        await (handler() if _is_run(scope) else application)(scope, receive, send)

    return site
