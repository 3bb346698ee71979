"""Stores live replies, as checkpoints and at their end."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from django_aiui.chat.messages.parts import ChatMessage, ElementPart, Part, ToolPart
from django_aiui.chat.models import Element, Message, Run, Session, ToolCall
from django_aiui.chat.models.bulk import update_rows
from django_aiui.chat.store.history import (
    call_row,
    changing_columns,
    element_row,
    store_details,
)
from django_aiui.chat.store.quotas import record_tokens


@dataclass
class Record:
    """What the admin is told about a run, and its user is not."""

    first_token_ms: int | None = None
    duration_ms: int | None = None
    error_detail: str = ""
    model: str = ""
    input_tokens: int | None = None
    output_tokens: int | None = None
    tool_errors: dict[int, str] = field(default_factory=dict)
    """By step number."""
    estimated_tokens: int = 0
    """The least that the run counts for in the daily budget."""


RECORD_COLUMNS = [
    name for name in Record.__annotations__ if name not in ("tool_errors", "estimated_tokens")
]


class Save:
    """A copy of a reply as it is now, for another thread to write while the run goes on."""

    def __init__(
        self, session: Session, reply: ChatMessage, record: Record, changed: list[Part]
    ) -> None:
        self.session = session
        self.pk = UUID(reply.message_id)
        self.ends = not reply.live
        self.record = record
        self.columns = changing_columns(reply)
        self.calls: list[ToolCall] = []
        self.elements: list[Element] = []
        self.removed: list[int] = []
        shown = {part.id for part in reply.parts} if changed else ()
        for part in changed:
            if isinstance(part, ToolPart):
                self.calls.append(
                    call_row(reply, part, record.tool_errors.get(part.step_number, ""))
                )
            elif isinstance(part, ElementPart) and part.id in shown:
                self.elements.append(element_row(reply, part))
            elif isinstance(part, ElementPart):
                self.removed.append(part.id)


def save_runs(engine_id: str, saves: list[Save]) -> list[bool]:
    """Write the saves in one transaction. False for a run that is no longer this engine's."""
    now = timezone.now()
    with transaction.atomic():
        # A write first, to hold the rows: SQLite cannot turn a reader into a writer without fail.
        mine = Run.objects.live().filter(owner=engine_id, pk__in=[save.pk for save in saves])
        kept = saves
        if mine.update(owner=engine_id) < len(saves):
            held = set(mine.values_list("pk", flat=True))
            kept = [save for save in saves if save.pk in held]
        progress = [{"seq": save.columns["seq"], "updated_at": now} for save in kept]
        update_rows(
            Session, [({"id": s.session.pk}, p) for s, p in zip(kept, progress, strict=True)]
        )
        update_rows(Message, [({"id": save.pk}, save.columns) for save in kept])
        store_details(
            [call for save in kept for call in save.calls],
            [element for save in kept for element in save.elements],
        )
        for save in kept:
            if save.removed:
                Element.objects.filter(message=save.pk, part_id__in=save.removed).delete()
        _end_runs([save for save in kept if save.ends], now)
    stored = {save.pk for save in kept}
    return [save.pk in stored for save in saves]


def _end_runs(saves: list[Save], now: Any) -> None:
    tokens: Counter[str] = Counter()
    changes = []
    for save in saves:
        record = save.record
        columns = {name: getattr(record, name) for name in RECORD_COLUMNS}
        changes.append(
            ({"message": save.pk}, {"status": save.columns["status"], "ended_at": now, **columns})
        )
        reported = (record.input_tokens or 0) + (record.output_tokens or 0)
        tokens[save.session.account] += max(reported, record.estimated_tokens)
    update_rows(Run, changes)
    record_tokens(+tokens)
