"""Takes a streaming door's request through the site's middleware in one trip to a thread.

Under ASGI, Django goes to a thread and back for each hook of each middleware. While many replies
stream, every trip waits for the busy event loop, and together they delay a run by seconds.
"""

import asyncio
from functools import cache
from typing import Any

from asgiref.sync import sync_to_async
from django.core import signals
from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIHandler, get_script_prefix
from django.urls import Resolver404, resolve, set_script_prefix

DOORS = {"run": "/run", "ag_ui": "/api/ag-ui"}


class OneHopHandler(ASGIHandler):
    """The middleware runs as it does under WSGI."""

    def __init__(self) -> None:
        self.load_middleware(is_async=False)

    def _respond(self, scope: Any, body: Any) -> Any:
        signals.request_started.send(sender=ASGIHandler, scope=scope)
        request, refusal = self.create_request(scope, body)
        return refusal if request is None else self.get_response(request)

    async def handle(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            body = await self.read_body(receive)
        except RequestAborted:
            return
        set_script_prefix(get_script_prefix(scope))
        with body:
            response = await sync_to_async(self._respond)(scope, body)
            sending = asyncio.create_task(self.send_response(response, send))
            disconnect = asyncio.ensure_future(receive())
            try:
                await asyncio.wait([sending, disconnect], return_when=asyncio.FIRST_COMPLETED)
                if sending.done():
                    sending.result()
            finally:
                sending.cancel()
                disconnect.cancel()
                await sync_to_async(response.close)()


def _is_door(scope: Any) -> bool:
    if scope.get("method") != "POST" or not scope["path"].endswith(tuple(DOORS.values())):
        return False
    try:
        match = resolve(scope["path"].removeprefix(get_script_prefix(scope).rstrip("/")))
    except Resolver404:
        return False
    return match.app_names[-1:] == ["aiui"] and match.url_name in DOORS


def with_one_hop(application: Any) -> Any:
    """Only Django's own handler is stood in for: a host's wrapper must see every request."""
    if type(application) is not ASGIHandler:
        return application
    handler = cache(OneHopHandler)

    async def site(scope: Any, receive: Any, send: Any) -> None:
        await (handler() if _is_door(scope) else application)(scope, receive, send)

    return site
