"""Adds the chat's socket to a site's ASGI application."""

import asyncio
import io
from typing import Any

from django.conf import settings
from django.core.handlers.asgi import ASGIRequest, get_script_prefix
from django.urls import set_script_prefix
from django.utils import translation

from django_aiui.chat.api.one_hop import with_one_hop
from django_aiui.chat.api.routes import route_name
from django_aiui.chat.api.websocket import ChatConsumer
from django_aiui.chat.bots.bridge import wake_bridge
from django_aiui.chat.runs.engine import engine
from django_aiui.chat.server.shutdown import (
    answering,
    hook_into_daphne,
    lifespan,
    start_with_daphne,
)
from django_aiui.media.backpressure import SEND

mounted: list[Any] = []
"""The applications that `with_chat` has wrapped, for the system check that misses it."""


def with_chat(application: Any) -> Any:
    """Serve the chat's socket wherever its URLs are included, and pass all else on."""
    mounted.append(application)
    application = with_one_hop(application)
    start_with_daphne(_wake)

    async def site(scope: Any, receive: Any, send: Any) -> None:
        _wake()
        if scope["type"] == "lifespan":
            return await lifespan(application, scope, receive, send)
        scope = {**scope, SEND: send}
        if scope["type"] == "http":
            answering.add(asyncio.current_task())
        elif scope["type"] == "websocket" and (request := _chat_handshake(scope)):
            return await ChatConsumer(request)(scope, receive, send)
        return await application(scope, receive, send)

    return site


def _wake() -> None:
    """Take up what a dead process left, whether or not anyone asks for the chat."""
    engine()
    wake_bridge()
    hook_into_daphne(asyncio.get_running_loop())


def _chat_handshake(scope: Any) -> ASGIRequest | None:
    """The handshake as a request, if it is for the chat; with its prefix and language active."""
    request = ASGIRequest({**scope, "method": "GET"}, io.BytesIO())
    set_script_prefix(get_script_prefix(scope))
    if "django.middleware.locale.LocaleMiddleware" in settings.MIDDLEWARE:
        translation.activate(translation.get_language_from_request(request, check_path=True))
    return request if route_name(request.path_info) == "socket" else None
