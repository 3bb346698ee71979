"""A page of the owner's sessions, grouped by date."""

from datetime import date, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.http import HttpRequest
from django.utils import timezone
from django.utils.formats import date_format
from django.utils.translation import pgettext

from django_aiui.chat.owners import Owner
from django_aiui.chat.store import search
from django_aiui.chat.store.sessions import list_sessions
from django_aiui.values import clean_text

PAGE_SIZE = 50
MAX_PAGES = 40


def sidebar_context(request: HttpRequest, owner: Owner) -> dict[str, Any]:
    query = clean_text(request.GET.get("q", "")).strip()
    after, limit = request.GET.get("after") or None, _limit(request.GET.get("limit", ""))
    found = list_sessions(owner, query=query, before=after, limit=limit)
    # An upload into a new chat makes a session, which the user may never send to.
    sessions = [one for one in found.sessions if one.message_count or one.title]
    hits = search.hits(sessions, query)
    zone = _zone(request.GET.get("zone", ""))
    today = timezone.now().astimezone(zone).date()
    groups: dict[str, list[dict[str, Any]]] = {}
    for session in sessions:
        row = {
            "key": session.key,
            "title": session.title,
            "marked_title": search.marked(session.title, query),
            "hit": hits.get(session.pk),
        }
        day = session.updated_at.astimezone(zone).date()
        groups.setdefault(_period(day, today), []).append(row)
    return {
        "query": query,
        "pattern": search.pattern(query),
        "groups": groups,
        "more": found.before,
        "zone": str(zone),
    }


def _limit(listed: str) -> int:
    """Whole pages, enough to cover the rows that the browser already lists."""
    try:
        pages = -(-int(listed) // PAGE_SIZE)
    except ValueError:
        pages = 1
    return PAGE_SIZE * min(max(pages, 1), MAX_PAGES)


def _zone(name: str) -> tzinfo:
    """The browser's time zone, where it names one: "today" is the reader's, not the server's."""
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return timezone.get_current_timezone()


def _period(day: date, today: date) -> str:
    age = (today - day).days
    if age < 1:
        return pgettext("aiui", "Today")
    if age == 1:
        return pgettext("aiui", "Yesterday")
    if age <= 7:
        return pgettext("aiui", "Previous 7 days")
    if age <= 30:
        return pgettext("aiui", "Previous 30 days")
    return date_format(day, "YEAR_MONTH_FORMAT")
