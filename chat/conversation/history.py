"""Reads the shown branch of a session."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from uuid import UUID

from django.utils.translation import gettext as _

from django_aiui.chat.conversation.rows import transcripts
from django_aiui.chat.models import Message, Session
from django_aiui.chat.owners import Owner
from django_aiui.chat.refusals import Refusal
from django_aiui.chat.transcript.parts import Transcript

PAGE_SIZE = 50


@dataclass
class Page:
    messages: list[Transcript]
    has_more: bool


def read_page(session: Session, limit: int = PAGE_SIZE, before: UUID | str | None = None) -> Page:
    """The last `limit` messages, or those just above the message `before`, oldest first."""
    end = session.message_count if before is None else message_in(session, before).depth
    start = max(0, end - limit)
    return Page(read_range(session.pk, start, end), has_more=start > 0)


def read_range(
    session_pk: UUID, start: int, end: int, branch: Collection[UUID] | None = None
) -> list[Transcript]:
    """The messages from depth `start` up to, but without, `end`: of `branch`, or those shown."""
    rows = Message.objects.filter(session=session_pk, depth__gte=start, depth__lt=end)
    ordered = sorted(rows, key=lambda row: (row.depth, row.created_at))
    chosen = [row for row in ordered if (row.active if branch is None else row.pk in branch)]
    return _with_siblings(chosen, ordered)


def branch_through(message: Message) -> list[UUID]:
    """The messages from the first one, through `message`, to the newest one below it."""
    tree = Message.objects.filter(session=message.session_id).order_by("created_at", "depth")
    parents = dict(tree.values_list("pk", "parent"))
    below, path = {message.pk}, [message.pk]
    for pk, parent in parents.items():
        if parent in below:
            below.add(pk)
            path = [pk]
    while parent := parents[path[-1]]:
        path.append(parent)
    return path[::-1]


def read_message(row: Message) -> Transcript:
    """One message, on the shown branch or off it."""
    level = Message.objects.filter(session=row.session_id, depth=row.depth)
    return _with_siblings([row], list(level.only("parent").order_by("created_at")))[0]


def message_in(session: Session, message_id: UUID | str) -> Message:
    return _found(session.messages.filter(pk=message_id).first())


def find_message(owner: Owner, message_id: UUID | str) -> Message:
    owned = Message.objects.filter(session__in=Session.objects.owned_by(owner))
    return _found(owned.select_related("session").filter(pk=message_id).first())


def _found(row: Message | None) -> Message:
    if row is None:
        raise Refusal("not_found", _("There is no such message."))
    return row


def _with_siblings(rows: list[Message], neighbours: list[Message]) -> list[Transcript]:
    children = defaultdict(list)
    for row in neighbours:
        children[row.parent_id].append(row.pk)
    messages = transcripts(rows)
    for row, message in zip(rows, messages, strict=True):
        if len(versions := children[row.parent_id]) > 1:
            message.siblings = [str(pk) for pk in versions]
    return messages
