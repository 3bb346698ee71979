"""Sends a request to a model server, again if its failure may pass.

This uses aiohttp itself: through the `openai` package a request takes over twice the CPU time.
"""

import asyncio
import os
import random
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import orjson

from django_aiui.providers.endpoint.connections import session
from django_aiui.providers.endpoint.errors import ModelError

if TYPE_CHECKING:
    from aiohttp import ClientResponse

OPENAI = "https://api.openai.com/v1"
RETRIES = 2
MAX_WAIT = 20


class Endpoint:
    def __init__(self, base_url: str, api_key: str, headers: Mapping[str, str]) -> None:
        self.base_url = base_url.strip().rstrip("/")
        self._headers = {"Content-Type": "application/json", "User-Agent": "django-aiui"}
        if api_key := api_key.strip():
            self._headers["Authorization"] = f"Bearer {api_key}"
        self._headers.update(headers)

    @classmethod
    def configured(
        cls, base_url: str = "", api_key: str = "", headers: Mapping[str, str] | None = None
    ) -> "Endpoint":
        """By default the environment's server. The environment's key goes to no other."""
        usual = os.environ.get("OPENAI_BASE_URL") or OPENAI
        if not api_key and base_url.rstrip("/") in ("", usual.rstrip("/")):
            api_key = os.environ.get("OPENAI_API_KEY", "")
        return cls(base_url or usual, api_key, headers or {})

    def check(self) -> list[str]:
        if not self.base_url.startswith(("http://", "https://")):
            return ["OPENAI_BASE_URL (or the base_url option) must start with http:// or https://."]
        if self.base_url == OPENAI and "Authorization" not in self._headers:
            return ["Set OPENAI_API_KEY, or set OPENAI_BASE_URL to a server that needs no key."]
        return []

    async def open(self, path: str, body: Mapping[str, Any]) -> "ClientResponse":
        """A successful response, unread, for the caller to release. Raises `ModelError`."""
        pool = await session()
        from aiohttp import ClientError

        url, data = f"{self.base_url}/{path}", orjson.dumps(body)
        attempt = 0
        while True:
            wait = 0.25 * 2**attempt * (1 + random.random())
            try:
                response = await pool.post(
                    url, data=data, headers=self._headers, proxy=_proxy(self.base_url)
                )
                if response.status == 200 and response.content_type != "text/html":
                    return response
                async with response:
                    text = await response.read()
                status = 404 if response.status == 200 else response.status
                error = ModelError.from_answer(status, text, body["model"])
                wait = _asked_wait(response.headers) or wait
            except (ClientError, TimeoutError) as cause:
                error = ModelError("unreachable", body["model"], f"{type(cause).__name__}: {cause}")
            passing = error.fault in ("unreachable", "rate", "server")
            if not passing or attempt == RETRIES or wait > MAX_WAIT:
                raise error
            await asyncio.sleep(wait)
            attempt += 1

    async def fetch(self, path: str, body: Mapping[str, Any]) -> Any:
        async with await self.open(path, body) as response:
            return orjson.loads(await response.read())


@lru_cache(maxsize=32)
def _proxy(base_url: str) -> str | None:
    """aiohttp's own `trust_env` would look this up in a thread for every request."""
    url = urlsplit(base_url)
    local = url.hostname in ("localhost", "127.0.0.1", "::1")
    return None if local or proxy_bypass(url.netloc) else getproxies().get(url.scheme)


def _asked_wait(headers: Mapping[str, str]) -> float:
    try:
        return float(headers.get("retry-after-ms", 0)) / 1000 or float(headers["retry-after"])
    except (KeyError, ValueError):
        return 0
