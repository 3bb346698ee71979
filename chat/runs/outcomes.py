"""How a run ends: what its user is told, and what only the admin is."""

import asyncio
import traceback
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from django.utils.translation import gettext as _

from django_aiui.chat.messages.parts import Status
from django_aiui.conf import config
from django_aiui.providers import ProviderError, RunEvent, RunEventType
from django_aiui.values import clean_text

MAX_ERROR_CHARS = 10_000
WIND_DOWN = 1.0
"""Seconds that a provider may go on for after it has said that it is done."""


def text_of(value: object, most: int | None = None) -> str:
    return "" if value is None else clean_text(str(value))[:most]


@dataclass(frozen=True)
class Outcome:
    status: Status
    content: str = ""
    error: str = ""
    detail: str = ""
    hint: str = ""


class Ending:
    """Shared by the parts of a live run, any of which may end it."""

    def __init__(self) -> None:
        self.outcome: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self.reached = False
        self.said: Outcome | None = None
        """What the provider has said. It counts once the provider has wound down."""
        self._deadline: asyncio.Timeout | None = None

    def reach(self, outcome: Outcome) -> None:
        """The first outcome counts."""
        if not self.reached:
            self.reached = True
            self.outcome.set_result(outcome)

    def say(self, outcome: Outcome) -> None:
        self.said = outcome
        if self._deadline:
            self._deadline.reschedule(asyncio.get_running_loop().time() + WIND_DOWN)

    @asynccontextmanager
    async def winding_down(self) -> AsyncIterator[None]:
        """Cut the block short a little after the provider has said that it is done."""
        deadline = self._deadline = asyncio.timeout(None)
        try:
            async with deadline:
                yield
        except TimeoutError:
            if not deadline.expired():
                raise
        finally:
            self._deadline = None


def too_long(content: str = "") -> Outcome:
    return Outcome("failed", content, _("The reply was cut off because it grew too long."))


def said_by(end: RunEvent) -> Outcome:
    if end.type == RunEventType.RUN_COMPLETED:
        content, most = text_of(end.content), config().MAX_REPLY_CHARS
        return too_long(content[:most]) if len(content) > most else Outcome("completed", content)
    if end.type == RunEventType.RUN_CANCELLED:
        return Outcome("cancelled")
    extra = end.extra_data or {}
    return _failed(end.error or end.content, extra.get("detail"), extra.get("hint"))


def raised(failure: BaseException) -> Outcome:
    """The text of any exception but a `ProviderError` may hold secrets."""
    shown = failure if isinstance(failure, ProviderError) else None
    return _failed(shown, "".join(traceback.format_exception(failure)), shown and shown.hint)


def _failed(shown: object, detail: object, hint: object) -> Outcome:
    error = text_of(shown, MAX_ERROR_CHARS) or _("Something went wrong while answering.")
    return Outcome("failed", error=error, detail=text_of(detail) or error, hint=text_of(hint))
