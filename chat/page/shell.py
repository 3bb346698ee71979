"""What `aiui/chat/shell.html` needs, on the full page and in an embedded chat alike."""

from typing import Any

from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest
from django.middleware.csrf import get_token
from django.utils.crypto import salted_hmac

from django_aiui.chat.agents import DEFAULT, agents_for, unknown_agent
from django_aiui.chat.owners import Owner
from django_aiui.chat.requests import MAX_ATTACHMENTS
from django_aiui.conf import config
from django_aiui.media.limits import UPLOAD_BYTES


def shell_context(
    request: HttpRequest, owner: Owner, *, chosen: str = "", only: str = ""
) -> dict[str, Any]:
    """`chosen` is the agent that the picker starts on; `only` leaves no choice."""
    agents = [agent for agent in agents_for(owner.user) if not only or agent.name == only]
    names = [agent.name for agent in agents]
    return {
        "title": config().TITLE,
        "agents": agents,
        "agent": only or next((name for name in (chosen, DEFAULT, *names) if name in names), ""),
        "only_agent": only,
        "problem": unknown_agent(only).error if only and not agents else "",
        "csrf": get_token(request),
        "wsgi": not isinstance(request, ASGIRequest),
        # Keeps drafts in a shared browser apart, without putting a visitor's key in the page.
        "owner_key": salted_hmac("aiui.page", owner.account, algorithm="sha256").hexdigest()[:16],
        "max_bytes": UPLOAD_BYTES,
        "max_files": MAX_ATTACHMENTS,
    }
