"""Makes the providers that `AIUI["PROVIDERS"]` names."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed
from django.dispatch import receiver
from django.utils.module_loading import import_string

from django_aiui.conf import config
from django_aiui.providers.base import BaseProvider

BUILTIN = "django_aiui.providers.agent.BuiltinAgent"
DEMO = "django_aiui.providers.demo.DemoAgent"


def provider_settings() -> Mapping[str, Mapping[str, Any]]:
    """Each provider's entry by its alias. There is always a `default`."""
    return {"default": {"BACKEND": BUILTIN if config().MODEL else DEMO}, **config().PROVIDERS}


@cache
def get_provider(alias: str) -> BaseProvider:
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
    get_provider.cache_clear()
