"""Makes the providers that `AIUI["PROVIDERS"]` names."""

import asyncio
import threading
from collections.abc import Mapping
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed
from django.dispatch import receiver
from django.utils.module_loading import import_string

from django_aiui.conf import config
from django_aiui.providers.base import BaseProvider

BUILTIN = "django_aiui.providers.agent.BuiltinAgent"
DEMO = "django_aiui.providers.demo.DemoAgent"

_made: dict[str, BaseProvider] = {}
_making = threading.RLock()


def provider_settings() -> Mapping[str, Mapping[str, Any]]:
    """Each provider's entry by its alias. There is always a `default`."""
    return {"default": {"BACKEND": BUILTIN if config().MODEL else DEMO}, **config().PROVIDERS}


def lacks_model(alias: str) -> bool:
    """Whether the demo answers for this provider only because no model is set."""
    return alias == "default" and alias not in config().PROVIDERS and not config().MODEL


def get_provider(alias: str) -> BaseProvider:
    if alias not in _made:
        with _making:
            if alias not in _made:
                _made[alias] = _make(alias)
    return _made[alias]


async def load_provider(alias: str) -> BaseProvider:
    """For the event loop: the first call may import an SDK, which takes seconds."""
    return _made.get(alias) or await asyncio.to_thread(get_provider, alias)


def _make(alias: str) -> BaseProvider:
    """`BACKEND` is a provider class or a provider, or the dotted path of one."""
    entry = provider_settings()[alias]
    backend = entry["BACKEND"]
    if isinstance(backend, str):
        backend = import_string(backend)
    provider = backend(**entry.get("OPTIONS", {})) if isinstance(backend, type) else backend
    if not isinstance(provider, BaseProvider):
        raise ImproperlyConfigured(f"{entry['BACKEND']} is not a BaseProvider.")
    return provider


@receiver(setting_changed)
def _forget(**kwargs: Any) -> None:
    _made.clear()
