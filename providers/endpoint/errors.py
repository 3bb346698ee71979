"""Sorts a model server's failures by cause, and words each for the user."""

import json
import re
from typing import Any, Literal

from django.utils.translation import gettext as _

from django_aiui.providers.base import ProviderError

Fault = Literal[
    "unreachable", "key", "model", "address", "quota", "rate", "too_long", "server", "refused"
]

_UNKNOWN_MODEL = re.compile(
    r"model_not_found|(invalid|unknown|no such|not a valid) model"
    r"|model\b.{0,120}(not found|not exist)"
)
_TOO_LONG = re.compile(
    r"context.(length|size|window)|too (long|large for model)|too many tokens|token count.*exceeds"
)
_UNSUPPORTED = re.compile(r"not support|unsupported|that support|only supported|requires --")


class ModelError(ProviderError):
    """Its text is for the user. The server's own words may quote a key, and are for the admin."""

    def __init__(self, fault: Fault, model: str, reason: str, status: int = 0) -> None:
        super().__init__(_wording(fault) % {"model": model})
        self.fault = fault
        self.reason = reason
        self.detail = f"HTTP {status}: {reason}" if status else reason
        self.add_note(self.detail)

    @property
    def unsupported(self) -> bool:
        """Whether the server says that it lacks a feature."""
        return bool(_UNSUPPORTED.search(self.reason.lower()))

    @classmethod
    def from_answer(cls, status: int, body: bytes, model: str) -> "ModelError":
        text = body[:20_000].decode(errors="replace")
        try:
            reason = _message(json.loads(text)) or text
        except ValueError:
            reason = text
        return cls(_classify(status, text.lower()), model, reason[:2000], status)


def _message(body: Any) -> str:
    match body:
        case {"error": inner} | {"message": inner} | {"detail": str(inner)} | [inner]:
            return _message(inner)
    return body if isinstance(body, str) else ""


def _classify(status: int, text: str) -> Fault:
    if status == 402 or "insufficient_quota" in text:
        return "quota"
    if status == 429:
        return "rate"
    if status == 413 or _TOO_LONG.search(text):
        return "too_long"
    if _UNKNOWN_MODEL.search(text):
        return "model"
    if status in (401, 403) or "api key" in text:
        return "key"
    # llama.cpp says with a 500, and OpenRouter with a 404, that a model lacks a feature.
    if status in (400, 415, 422) or _UNSUPPORTED.search(text):
        return "refused"
    return "address" if 300 <= status <= 405 else "server"


def _wording(fault: Fault) -> str:
    match fault:
        case "unreachable":
            return _("The model server cannot be reached. Is it running at OPENAI_BASE_URL?")
        case "key":
            return _("The model server did not accept the API key. Check OPENAI_API_KEY.")
        case "model":
            return _("The model server has no model named '%(model)s'.")
        case "address":
            return _("No model API answers at OPENAI_BASE_URL. It usually ends in /v1.")
        case "quota":
            return _("The account at the model server has run out of credit.")
        case "rate":
            return _("The model server's rate limit was reached. Try again in a moment.")
        case "too_long":
            return _("This is more than the model can read at once. Try a shorter message or file.")
        case "server":
            return _("The model server had an error. Try again in a moment.")
        case "refused":
            return _("The model server refused the request.")
