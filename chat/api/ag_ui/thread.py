"""Finds where the thread that a client holds lies in the stored conversation."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from ag_ui import core

from django_aiui.chat.messages.parts import LIVE
from django_aiui.chat.models import Message, Session
from django_aiui.chat.refusals import Refusal
from django_aiui.chat.requests import SessionId, parse
from django_aiui.chat.store.history import branch_through

OURS = "ag-ui."
RUN_ID_CHARS = 36
"""The ids that a reply's messages have in a client begin with its run's."""


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


def session_key(thread_id: str) -> str:
    try:
        return parse(SessionId, thread_id)
    except Refusal:
        return f"thread-{_digest(thread_id)}"


def client_id(message: core.UserMessage, run_id: str, text: str) -> str:
    """Names the message, and then the request, which only a true repeat shares."""
    return f"{_mark(message)}.{_digest(f'{run_id} {text}')}"


def _mark(message: core.Message) -> str:
    return OURS + _digest(message.id)


def _mark_of(row: Message) -> str:
    return row.client_id.rpartition(".")[0]


@dataclass
class Place:
    """Where a client's last message belongs."""

    live: Message | None
    """The reply that an earlier request through this door has left running."""
    hidden: Message | None = None
    """A message on the client's branch, if that is not the branch shown here."""
    replaces: Message | None = None
    """The stored message in whose place it stands. Without one, it goes at the end."""
    reply: Message | None = None
    """The reply to that message, if the two have one id."""


def place_of(session: Session | None, held: Sequence[core.Message]) -> Place:
    """`held` ends with the user's last message, and may lack any that come before it."""
    fields = ("session", "role", "status", "client_id", "depth", "active")
    stored = Message.objects.filter(session=session).only(*fields).order_by("active", "created_at")
    rows = {str(row.pk): row for row in stored}
    ours = [row for row in rows.values() if row.client_id.startswith(OURS)]
    place = Place(live=next((row for row in ours if row.status in LIVE), None))

    # Of the versions that share an id, the shown one counts, or else the newest.
    asked = {_mark_of(row): row for row in ours if row.role == "user"}
    known = (asked.get(_mark(each)) or rows.get(each.id[:RUN_ID_CHARS]) for each in reversed(held))
    if not (nearest := next(filter(None, known), None)):
        return place
    if nearest.active:
        branch = sorted((row for row in rows.values() if row.active), key=lambda row: row.depth)
    else:
        place.hidden, branch = nearest, [rows[str(pk)] for pk in branch_through(nearest)]
    later = branch[nearest.depth + 1 :]
    if nearest is asked.get(_mark(held[-1])):
        place.replaces, place.reply = nearest, later[0]
    else:
        # A message from another door is not in the client, which cannot have meant to replace it.
        sent = (row for row in later if row.role == "user" and row.client_id.startswith(OURS))
        place.replaces = next(sent, None)
    return place
