"""Finds, lists and creates an owner's sessions."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID, uuid4

from django.utils.http import urlsafe_base64_decode, urlsafe_base64_encode
from django.utils.translation import gettext as _

from django_aiui.chat.messages import protocol
from django_aiui.chat.models import Session
from django_aiui.chat.owners import Owner
from django_aiui.chat.refusals import Refusal
from django_aiui.chat.store.search import matching
from django_aiui.values import clean_text


@dataclass
class SessionPage:
    sessions: list[Session]
    before: str | None
    """The cursor of the next page, if there is one."""


def find_session(owner: Owner, key: str) -> Session:
    try:
        return Session.objects.owned_by(owner).get(key=clean_text(key))
    except Session.DoesNotExist:
        raise Refusal("not_found", _("There is no such session.")) from None


def open_session(owner: Owner, key: str | None = None) -> Session:
    """The owner's session of that name, made if it is new."""
    return Session.objects.get_or_create(
        account=owner.account, key=key or str(uuid4()), defaults={"user_id": owner.user.pk}
    )[0]


def list_sessions(
    owner: Owner, query: str = "", before: str | None = None, limit: int = 50
) -> SessionPage:
    """Newest first. Each word of `query` must be in the title or in some message."""
    sessions = Session.objects.owned_by(owner).order_by("-updated_at", "-pk")
    sessions = matching(sessions, query)
    if before:
        updated_at, pk = _position(before)
        sessions = sessions.filter(updated_at__lte=updated_at)
        sessions = sessions.exclude(updated_at=updated_at, pk__gte=pk)
    found = list(sessions[: limit + 1])
    return SessionPage(found[:limit], _cursor(found[limit - 1]) if len(found) > limit else None)


def session_json(session: Session) -> protocol.Session:
    return {
        "id": session.key,
        "title": session.title,
        "created_at": session.created_at.isoformat(),
        "updated_at": session.updated_at.isoformat(),
        "message_count": session.message_count,
        "agent_name": session.agent_name,
    }


def _cursor(session: Session) -> str:
    return urlsafe_base64_encode(f"{session.updated_at.isoformat()} {session.pk}".encode())


def _position(cursor: str) -> tuple[datetime, UUID]:
    try:
        updated_at, pk = urlsafe_base64_decode(cursor).decode().split()
        return datetime.fromisoformat(updated_at), UUID(pk)
    except ValueError:
        raise Refusal("invalid", _("before: this is not a cursor from an earlier page.")) from None
