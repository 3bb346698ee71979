"""Checks the lines that a host adds, and the settings of its own that the chat depends on."""

from collections.abc import Iterator
from itertools import islice
from typing import Any
from urllib.parse import unquote

from django.apps import apps
from django.conf import settings
from django.core.checks import CheckMessage, Error, Warning
from django.urls import NoReverseMatch, get_script_prefix, resolve, reverse
from django.utils.module_loading import import_string
from django.utils.translation import get_language

APPS = ["django.contrib.auth", "django.contrib.sessions", "rest_framework", "django_aiui"]
PUBSUB = "channels_redis.pubsub.RedisPubSubChannelLayer"
USE_PUBSUB = (
    f"Install django-aiui[redis] and set the BACKEND of CHANNEL_LAYERS['default'] to {PUBSUB!r} "
    "(on the ready-made site, set REDIS_URL)."
)
UNFIT_LAYERS = {
    "channels.layers.InMemoryChannelLayer": "does not reach other processes",
    "channels_redis.core.RedisChannelLayer": "drops messages when a reply streams quickly",
}


def check_apps(**kwargs: Any) -> list[CheckMessage]:
    return [
        Error(f"The chat needs the app {app!r}.", hint="Add it to INSTALLED_APPS.", id="aiui.E009")
        for app in APPS
        if not apps.is_installed(app)
    ]


def check_urls(**kwargs: Any) -> list[CheckMessage]:
    if not getattr(settings, "ROOT_URLCONF", None):
        return []
    try:
        reverse("aiui:page")
    except NoReverseMatch:
        hint = (
            "Add path('assistant/', include('django_aiui.chat.urls')), inside no other namespace."
        )
        return [Warning("The chat's URLs are not in ROOT_URLCONF.", hint=hint, id="aiui.W010")]
    return list(islice(_shadowed_urls(), 1))


def _shadowed_urls() -> Iterator[Error]:
    for name in ("page", "socket", "send", "run", "sessions"):
        path = unquote(reverse(f"aiui:{name}")).removeprefix(get_script_prefix())
        match = resolve(f"/{path}")
        # A host may put a view of its own at one exact path, such as its home page at the root.
        is_deliberate = match.route.strip("^$") == path or (name == "page" and _is_root(path))
        if "aiui" not in match.app_names and not is_deliberate:
            view = getattr(match.func, "view_class", match.func)
            yield Error(
                f"/{path} does not reach the chat: the route {match.route!r} "
                f"({view.__module__}.{getattr(view, '__name__', '')}) takes it first.",
                hint="Move the include of 'django_aiui.chat.urls' above that route.",
                id="aiui.E017",
            )


def _is_root(path: str) -> bool:
    return path in ("", f"{get_language()}/")


def check_asgi(**kwargs: Any) -> list[CheckMessage]:
    """Warnings, since a site's WSGI processes and workers run without any of this."""
    from django_aiui.chat import routing

    found: list[CheckMessage] = []
    if settings.DEBUG and not apps.is_installed("daphne"):
        message = "runserver serves WSGI, where no reply can be started."
        hint = "Put 'daphne' first in INSTALLED_APPS, or run an ASGI server yourself."
        found.append(Warning(message, hint=hint, id="aiui.W011"))
    if not (path := getattr(settings, "ASGI_APPLICATION", None)):
        message = "ASGI_APPLICATION is not set, so the chat has no socket."
        hint = "Set it to '<project>.asgi.application', and wrap that in with_chat()."
        return [*found, Warning(message, hint=hint, id="aiui.W012")]
    try:
        import_string(path)
    except ImportError as error:
        message = f"ASGI_APPLICATION cannot be imported: {error}"
        hint = "Set it to '<project>.asgi.application'."
        return [*found, Warning(message, hint=hint, id="aiui.W012")]
    if not routing.mounted:
        message = f"{path} is not wrapped in with_chat(), so the chat has no socket."
        hint = (
            "End that module with `from django_aiui.chat.routing import with_chat` "
            "and `application = with_chat(application)`."
        )
        found.append(Warning(message, hint=hint, id="aiui.W012"))
    return found


def check_daphne(**kwargs: Any) -> list[CheckMessage]:
    from django_aiui.chat.server import daphne

    if not apps.is_installed("daphne") or not (problems := daphne.problems()):
        return []
    message = (
        f"This release of daphne has changed inside: {'; '.join(problems)}. "
        "Slow clients may no longer be held back, nor large request bodies refused."
    )
    hint = "Upgrade django-aiui, pin daphne to the release before, or serve with uvicorn."
    return [Warning(message, hint=hint, id="aiui.W023")]


def check_channel_layer(**kwargs: Any) -> list[CheckMessage]:
    if not (backend := _layer_backend()):
        return []
    try:
        layer = import_string(backend)
    except ImportError as error:
        message = f"The channel layer cannot be imported: {error}"
        return [Error(message, hint=USE_PUBSUB, id="aiui.E013")]
    if flaw := UNFIT_LAYERS.get(f"{layer.__module__}.{layer.__name__}"):
        hint = f"{USE_PUBSUB} With one process, the chat needs no layer."
        return [Warning(f"{layer.__name__} {flaw}.", hint=hint, id="aiui.W014")]
    return []


def check_several_processes(**kwargs: Any) -> list[CheckMessage]:
    if _layer_backend():
        return []
    message = "With no channel layer, other processes follow and stop a reply a second late."
    hint = f"{USE_PUBSUB} If one process serves the chat, silence this check."
    return [Warning(message, hint=hint, id="aiui.W015")]


def _layer_backend() -> str:
    return getattr(settings, "CHANNEL_LAYERS", {}).get("default", {}).get("BACKEND", "")
