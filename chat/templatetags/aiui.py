"""`{% aiui_chat %}`, which puts the chat on any page."""

from collections.abc import Mapping
from typing import Any

from django import template
from django.contrib.auth.views import redirect_to_login
from django.db.models import Model
from django.template.loader import render_to_string

from django_aiui.chat.access import owner_of
from django_aiui.chat.owners import sign
from django_aiui.chat.refusals import Refusal
from django_aiui.chat.rendering import markdown
from django_aiui.conf import config

register = template.Library()
register.filter("aiui_direction", markdown.direction)
OPTIONS = ("launcher", "agent", "context", "theme")


# Django insists on the name `context` for the first parameter, and it is one of our options too.
@register.simple_tag(takes_context=True)
def aiui_chat(context: template.Context, /, **options: Any) -> str:
    if unknown := sorted(options.keys() - OPTIONS):
        raise template.TemplateSyntaxError(
            f"aiui_chat has no option {unknown[0]!r}. It takes: {', '.join(OPTIONS)}."
        )
    request = getattr(context, "request", None) or context.get("request")
    if not request:
        return ""  # As on a host's 500 page, which must still render.
    values = {
        "title": config().TITLE,
        "launcher": options.get("launcher"),
        "agent": options.get("agent") or "",
        "theme": options.get("theme") or "",
        "csp_nonce": context.get("csp_nonce"),
        "request": request,
        "login_url": redirect_to_login(request.get_full_path()).url,
    }
    try:
        # Most visitors never open the chat, and each would leave a session row.
        owner = owner_of(request, create=False)
    except Refusal as refusal:
        if refusal.code != "unauthenticated":
            return ""
    else:
        about = options.get("context")
        values |= {"admitted": True, "context": sign(owner, _as_mapping(about)) if about else ""}
    return render_to_string("aiui/embed.html", values)


def _as_mapping(about: Any) -> Mapping[str, Any]:
    """A template cannot build a dict, so it may also give a model instance or a text."""
    if isinstance(about, Mapping):
        return about
    if isinstance(about, Model):
        return {"model": about._meta.label_lower, "pk": about.pk, "about": str(about)}
    return {"about": str(about)}
