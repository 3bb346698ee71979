"""Runs one turn through the real engine, with no server."""

from collections.abc import AsyncIterator, Iterable
from typing import TYPE_CHECKING, Any, Unpack

from asgiref.sync import async_to_sync

import django_aiui
from django_aiui.providers import BaseProvider, RunEvent

if TYPE_CHECKING:
    from django_aiui.chat.api.python import Options
    from django_aiui.chat.store.posting import StoredMessage


class ScriptedProvider(BaseProvider):
    """Gives every message the same reply. A string is a token, and an exception is raised."""

    def __init__(self, script: Iterable[RunEvent | str | Exception] = ()) -> None:
        self.script = list(script)

    async def run(self, message: str, **context: Any) -> AsyncIterator[RunEvent]:
        for step in self.script:
            if isinstance(step, Exception):
                raise step
            yield RunEvent.text(step) if isinstance(step, str) else step


async def arun_turn(message: str, *, user: Any, **options: "Unpack[Options]") -> "StoredMessage":
    """As `django_aiui.arun_agent`, but a question past the last of `answers` stops the run.

    The engine has its own database connections, so use `TransactionTestCase` or
    pytest-django's `transactional_db`.
    """
    options.setdefault("unanswered", "stop")
    return await django_aiui.arun_agent(message, user=user, **options)


run_turn = async_to_sync(arun_turn)
