"""The open sockets of a process, and the watch on their logins."""

import asyncio
from contextlib import suppress
from contextvars import Context
from typing import Any, Protocol

from django.contrib.auth.signals import user_logged_out
from django.dispatch import receiver

from django_aiui.chat.api.logins import Login, current_owners
from django_aiui.chat.owners import Owner
from django_aiui.chat.runs.batches import Batcher
from django_aiui.db import query

RECHECK = 2.0
"""Seconds within which a login that ended in another process stops receiving here."""


class Connection(Protocol):
    login: Login

    def log_out(self) -> None: ...


class Sockets:
    def __init__(self) -> None:
        self.logins: Batcher[Login, Owner | None] = Batcher(query, current_owners)
        # Apart from those, so that a send never waits for the watch.
        self._rechecks: Batcher[Login, Owner | None] = Batcher(query, current_owners)
        self._open: set[Connection] = set()
        self._watch: asyncio.Task[None] | None = None

    def add(self, connection: Connection) -> None:
        self._open.add(connection)
        if self._watch is None:
            self._watch = asyncio.create_task(self._watch_logins(), context=Context())

    def discard(self, connection: Connection) -> None:
        self._open.discard(connection)

    def log_out(self, session_key: str) -> None:
        for connection in list(self._open):
            if connection.login.session_key == session_key:
                connection.log_out()

    async def _watch_logins(self) -> None:
        try:
            while self._open:
                await asyncio.sleep(RECHECK)
                checks = {each: self._rechecks.submit(each.login) for each in self._open}
                owners = await asyncio.gather(*checks.values(), return_exceptions=True)
                for connection, owner in zip(checks, owners, strict=True):
                    if owner is None:
                        connection.log_out()
        finally:
            self._watch = None
            _sockets.pop(asyncio.get_running_loop(), None)


_sockets: dict[asyncio.AbstractEventLoop, Sockets] = {}


def sockets() -> Sockets:
    loop = asyncio.get_running_loop()
    if loop not in _sockets:
        _sockets[loop] = Sockets()
    return _sockets[loop]


@receiver(user_logged_out)
def _close_at_once(request: Any, **kwargs: Any) -> None:
    if key := getattr(getattr(request, "session", None), "session_key", None):
        for loop, each in list(_sockets.items()):
            with suppress(RuntimeError):  # Its loop has just closed.
                loop.call_soon_threadsafe(each.log_out, key, context=Context())
