"""Whether this process can serve chats, for load balancers and monitors."""

import asyncio
import logging
import time
from typing import Literal

from django.db import connection
from pydantic import BaseModel
from rest_framework.request import Request
from rest_framework.response import Response

from django_aiui.chat.api.base import PublicView
from django_aiui.chat.runs.engine import Engine
from django_aiui.db import UNAVAILABLE, hooks, query
from django_aiui.providers.registry import get_provider, provider_settings

logger = logging.getLogger("django_aiui")

PATIENCE = 3.0
PROVIDERS_EVERY = 10.0
"""Seconds between two checks of the providers, which anyone could otherwise cause at will."""


class Health(BaseModel):
    status: Literal["ok", "degraded", "unavailable", "shutting_down"]
    database: Literal["ok", "away"]
    channel_layer: Literal["ok", "away", "none"]
    providers: Literal["ok", "degraded"]


async def _database_answers() -> bool:
    def ask() -> None:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")

    try:
        await asyncio.wait_for(query(ask), PATIENCE)
    except (*UNAVAILABLE, TimeoutError):
        return False
    return True


async def _is_well(alias: str) -> bool:
    try:
        async with asyncio.timeout(PATIENCE):
            provider = await hooks(get_provider, alias)
            return (await provider.health()).get("status", "ok") in ("ok", "healthy")
    except Exception as failure:
        logger.warning("Provider %s failed its health check: %s", alias, type(failure).__name__)
        return False


class _Providers:
    """The last verdict stands while the next is being found."""

    well = True
    checked_at = float("-inf")

    @classmethod
    async def are_well(cls) -> bool:
        if time.monotonic() - cls.checked_at > PROVIDERS_EVERY:
            cls.checked_at = time.monotonic()
            cls.well = all(await asyncio.gather(*map(_is_well, provider_settings())))
        return cls.well


async def _examine(engine: Engine) -> Health:
    database, providers = await asyncio.gather(_database_answers(), _Providers.are_well())
    relay = engine.hub.relay
    health = Health(
        status="ok",
        database="ok" if database else "away",
        channel_layer="none" if relay is None else "ok" if relay.connected else "away",
        providers="ok" if providers else "degraded",
    )
    if engine.closing:
        health.status = "shutting_down"
    elif not database:
        health.status = "unavailable"
    elif not providers or health.channel_layer == "away":
        health.status = "degraded"
    return health


class HealthView(PublicView):
    def get(self, request: Request) -> Response:
        """Whether this process can serve chats. It needs no login."""
        health = self.with_engine(_examine)
        return Response(health.model_dump(), 200 if health.status in ("ok", "degraded") else 503)
