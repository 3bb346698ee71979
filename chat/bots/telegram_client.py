"""python-telegram-bot, kept from ever seeing the token.

The token is part of every URL, which the SDK and its own HTTP client both log.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import aiohttp
import telegram
from telegram import error
from telegram.request import BaseRequest, RequestData

from django_aiui.chat.bots.platform import PlatformError, TryAgain
from django_aiui.providers.connections import session

PLACEHOLDER = "TOKEN"
TIMEOUT = aiohttp.ClientTimeout(total=300, sock_connect=10, sock_read=60)


def client(token: str, api_url: str) -> telegram.Bot:
    transport = _Transport(token)
    urls = f"{api_url}/bot", f"{api_url}/file/bot"
    return telegram.Bot(PLACEHOLDER, *urls, request=transport, get_updates_request=transport)


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except error.RetryAfter as failure:
        after = failure.retry_after
        seconds = after.total_seconds() if isinstance(after, timedelta) else after
        raise TryAgain("Telegram's rate limit was reached.", seconds) from None
    except error.TelegramError as failure:
        # The SDK counts a bad request among its network errors.
        away = isinstance(failure, error.NetworkError) and not isinstance(failure, error.BadRequest)
        raise (TryAgain if away else PlatformError)(f"Telegram: {failure}") from None


class _Transport(BaseRequest):
    def __init__(self, token: str) -> None:
        self._token = token

    @property
    def read_timeout(self) -> float | None:
        return TIMEOUT.sock_read

    async def initialize(self) -> None:
        """The pool of connections belongs to the event loop."""

    async def shutdown(self) -> None:
        """The pool of connections belongs to the event loop."""

    async def do_request(
        self, url: str, method: str, request_data: RequestData | None = None, *_: Any, **__: Any
    ) -> tuple[int, bytes]:
        url = url.replace(f"/bot{PLACEHOLDER}/", f"/bot{self._token}/", 1)
        body = _form(request_data) if request_data else None
        try:
            async with (await session()).request(method, url, data=body, timeout=TIMEOUT) as answer:
                status, content = answer.status, await answer.read()
        except (aiohttp.ClientError, TimeoutError) as failure:
            raise error.NetworkError(type(failure).__name__) from None
        if status == 413:  # The SDK would take it for an outage.
            raise error.BadRequest("The file is too large.")
        # A proxy's error page may quote the URL, and the SDK's exceptions quote the page.
        return status, content if status < 300 else content.replace(self._token.encode(), b"")


def _form(data: RequestData) -> aiohttp.FormData:
    form = aiohttp.FormData(data.json_parameters, quote_fields=False)
    for name, (filename, content, content_type) in data.multipart_data.items():
        form.add_field(name, content, filename=filename, content_type=content_type)
    return form
