"""The Content-Security-Policy of every page that brings none of its own."""

from collections.abc import Callable
from typing import Any

from asgiref.sync import iscoroutinefunction
from django.http import HttpRequest, HttpResponseBase
from django.utils.decorators import sync_and_async_middleware

POLICY = "; ".join(
    [
        "default-src 'self'",
        # A reply may show media from another host, once the user has asked for it.
        "img-src * data: blob:",
        "media-src * data: blob:",
        "frame-src 'self' blob: https:",
        "object-src 'none'",
        "base-uri 'none'",
        "form-action 'self'",
        "frame-ancestors 'self'",
    ]
)
ASSET_TYPES = ("text/css", "text/javascript")
"""Browsers ignore a page's headers on these, so there they only add bytes."""
PAGE_HEADERS = ("Content-Language", "X-Frame-Options", "Cross-Origin-Opener-Policy")


@sync_and_async_middleware
def content_security_policy(get_response: Callable[[HttpRequest], Any]) -> Callable[..., Any]:
    def in_thread(request: HttpRequest) -> HttpResponseBase:
        return _with_policy(get_response(request))

    async def on_loop(request: HttpRequest) -> HttpResponseBase:
        return _with_policy(await get_response(request))

    return on_loop if iscoroutinefunction(get_response) else in_thread


def _with_policy(response: HttpResponseBase) -> HttpResponseBase:
    if response.get("Content-Type") in ASSET_TYPES:
        for name in PAGE_HEADERS:
            del response[name]
    else:
        response.headers.setdefault("Content-Security-Policy", POLICY)
    return response
