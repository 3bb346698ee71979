"""How a run ends: what its user is told, and what only the admin is."""

import traceback
from dataclasses import dataclass

from django.utils.translation import gettext as _

from django_aiui.chat.runs.channel import MAX_ERROR_CHARS, text_of
from django_aiui.chat.transcript.parts import Status
from django_aiui.conf import config
from django_aiui.providers import ProviderError, RunEvent, RunEventType


@dataclass(frozen=True)
class Outcome:
    status: Status
    content: str = ""
    error: str = ""
    detail: str = ""


def too_long(content: str = "") -> Outcome:
    return Outcome("failed", content, _("The reply was cut off because it grew too long."))


def said_by(end: RunEvent) -> Outcome:
    if end.type == RunEventType.RUN_COMPLETED:
        content, most = text_of(end.content), config().MAX_REPLY_CHARS
        return too_long(content[:most]) if len(content) > most else Outcome("completed", content)
    if end.type == RunEventType.RUN_CANCELLED:
        return Outcome("cancelled")
    return _failed(end.error or end.content, (end.extra_data or {}).get("detail"))


def raised(failure: BaseException) -> Outcome:
    """The text of any exception but a `ProviderError` may hold secrets."""
    shown = failure if isinstance(failure, ProviderError) else None
    return _failed(shown, "".join(traceback.format_exception(failure)))


def _failed(shown: object, detail: object) -> Outcome:
    error = text_of(shown, MAX_ERROR_CHARS) or _("Something went wrong while answering.")
    return Outcome("failed", error=error, detail=text_of(detail) or error)
