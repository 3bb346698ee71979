"""The bots of the `BOTS` setting."""

import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import ImproperlyConfigured, ObjectDoesNotExist
from django.core.signals import setting_changed
from django.dispatch import receiver
from django.utils.module_loading import import_string

from django_aiui.chat.bots.platform import Platform
from django_aiui.chat.owners import Owner
from django_aiui.conf import config
from django_aiui.db import users

KEYS = ("AGENT", "ALLOW", "BACKEND", "OPTIONS", "OWNER")
EXTRAS = {"telegram": "telegram", "slack_sdk": "slack"}


class BotFault(ImproperlyConfigured):
    """Why a bot cannot run. `id` is that of its system check."""

    def __init__(self, name: str, id: str, fault: str) -> None:
        super().__init__(f"AIUI['BOTS'][{name!r}]: {fault}")
        self.id = id


@dataclass(frozen=True)
class Bot:
    name: str
    platform: Platform
    username: str
    agent: str | None
    allowed: frozenset[str]

    def owner(self, scope: str = "") -> Owner:
        try:
            manager: Any = get_user_model()._default_manager.db_manager(users().db)
            user = manager.get_by_natural_key(self.username)
        except ObjectDoesNotExist:
            user = None
        if user is None or not user.is_active:
            fault = f"OWNER is {self.username!r}, and no active user has that username."
            raise BotFault(self.name, "aiui.W031", fault)
        return Owner.of_user(user, scope)


@cache
def get_bot(name: str) -> Bot:
    """Raises `BotFault`. The first call imports the platform's SDK, so keep it off the loop."""
    entry = config().BOTS[name]
    if not re.fullmatch(r"[-a-zA-Z0-9_]{1,100}", str(name)):
        fault = "its name is part of a URL. Use only letters, digits, - and _."
        raise BotFault(name, "aiui.E030", fault)
    if unknown := [key for key in entry if key not in KEYS]:
        fault = f"{unknown[0]!r} is not a key. The keys are: {', '.join(KEYS)}."
        raise BotFault(name, "aiui.E030", fault)
    if not (entry.get("OWNER") and isinstance(entry["OWNER"], str)):
        fault = "set OWNER to the username of the account that is to own its chats."
        raise BotFault(name, "aiui.E030", fault)
    if not isinstance(entry.get("AGENT"), str | None):
        raise BotFault(name, "aiui.E030", "AGENT must be the name of an agent.")
    platform = _platform(name, _backend(name, entry.get("BACKEND")), entry.get("OPTIONS", {}))
    allowed = _allowed(name, platform, entry.get("ALLOW", ()))
    return Bot(name, platform, entry["OWNER"], entry.get("AGENT"), allowed)


def _backend(name: str, path: Any) -> type[Platform]:
    try:
        backend = import_string(path) if isinstance(path, str) else path
    except ImportError as error:
        advice = f" Install django-aiui[{EXTRAS[error.name]}]." if error.name in EXTRAS else ""
        raise BotFault(name, "aiui.E031", f"BACKEND cannot be imported: {error}.{advice}") from None
    if not (inspect.isclass(backend) and issubclass(backend, Platform)):
        fault = "BACKEND must be the dotted path of a subclass of django_aiui.chat.bots.Platform."
        raise BotFault(name, "aiui.E031", fault)
    if inspect.isabstract(backend) or not hasattr(backend, "name"):
        raise BotFault(name, "aiui.E031", "BACKEND must define name, verify, read and send.")
    return backend


def _platform(name: str, backend: type[Platform], options: Mapping[str, Any]) -> Platform:
    try:
        return backend(**options)
    except (TypeError, ImproperlyConfigured) as error:
        raise BotFault(name, "aiui.E032", f"OPTIONS: {error}") from None


def _allowed(name: str, platform: Platform, ids: Any) -> frozenset[str]:
    if not isinstance(ids, list | tuple | set | frozenset):
        raise BotFault(name, "aiui.E033", "ALLOW must be a list of senders' ids.")
    allowed = frozenset(str(each).strip() for each in ids)
    for sender in sorted(allowed):
        if not re.fullmatch(platform.sender_pattern, sender):
            fault = f"{sender!r} in ALLOW is not a user's id. The log shows each refused sender's."
            raise BotFault(name, "aiui.E033", fault)
    return allowed


@receiver(setting_changed)
def _forget(**kwargs: Any) -> None:
    get_bot.cache_clear()
