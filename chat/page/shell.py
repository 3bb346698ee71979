"""What `aiui/chat/shell.html` needs, on the full page and in an embedded chat alike."""

from typing import Any

from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest

from django_aiui.chat.agents import choose_agent
from django_aiui.chat.owners import Owner
from django_aiui.chat.page.login import login_context
from django_aiui.chat.requests import MAX_ATTACHMENTS
from django_aiui.conf import config
from django_aiui.media.limits import UPLOAD_BYTES


def shell_context(
    request: HttpRequest, owner: Owner, *, chosen: str = "", only: str = ""
) -> dict[str, Any]:
    """`chosen` is the agent that the picker starts on; `only` leaves no choice."""
    choice = choose_agent(owner.user, only or chosen, only=bool(only))
    return {
        **login_context(request, owner),
        "title": config().TITLE,
        "agents": choice.agents,
        "agent_options": choice.options,
        "agent": choice.name,
        "only_agent": only and (choice.name or only),
        "problem": choice.problem,
        "wsgi": not isinstance(request, ASGIRequest),
        "max_bytes": UPLOAD_BYTES,
        "max_files": MAX_ATTACHMENTS,
    }
