"""Stores replies, as checkpoints and at their end, with what their model calls used."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Self
from uuid import UUID

from django.db.models import F, OuterRef, Subquery
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from django_aiui.chat.messages.fold import Fold
from django_aiui.chat.messages.parts import ChatMessage, ElementPart, Part, ReasoningPart, ToolPart
from django_aiui.chat.models import Element, Message, Run, Session, ToolCall
from django_aiui.chat.store import leases
from django_aiui.chat.store.history import (
    CHANGING_COLUMNS,
    call_row,
    element_row,
    from_rows,
    message_row,
    store_details,
)
from django_aiui.chat.store.quotas import Meters
from django_aiui.db import atomic, connection
from django_aiui.values import clean_text

logger = logging.getLogger("django_aiui")

CHARS_IN_A_TOKEN = 4
INTERRUPTED = _("The server stopped before this reply was finished.")
END_COLUMNS = [
    *("status", "ended_at", "first_token_ms", "duration_ms", "error_detail"),
    *("model", "input_tokens", "output_tokens"),
]


@dataclass(frozen=True)
class CallUsage:
    """What one model call used."""

    model: str
    input_tokens: int
    output_tokens: int

    @classmethod
    def of(cls, data: Mapping[str, Any]) -> Self:
        used, made = (
            min(max(0, int(data.get(f"{way}_tokens") or 0)), 2**40) for way in ("input", "output")
        )
        return cls(clean_text(str(data.get("model") or ""))[:200], used, made)


@dataclass
class Record:
    """What the admin and the quotas are told about a run, and its user is not."""

    first_token_ms: int | None = None
    duration_ms: int | None = None
    error_detail: str = ""
    tool_errors: dict[int, str] = field(default_factory=dict)
    """By step number."""
    usage: list[CallUsage] = field(default_factory=list)
    prompt_chars: int = 0


class Save:
    """A copy of a reply as it is now, for another thread to write while the run goes on."""

    def __init__(
        self, session: Session, reply: ChatMessage, record: Record, changed: Sequence[Part]
    ) -> None:
        self.session = session
        self.row = message_row(reply, session.pk, session.message_count - 1)
        self.run = None if reply.live else _ended_run(session, reply, record)
        self.tokens = 0 if reply.live else _counted_tokens(reply, record)
        self.calls: list[ToolCall] = []
        self.elements: list[Element] = []
        self.removed: list[int] = []
        shown = {part.id for part in reply.parts} if changed else ()
        for part in changed:
            if isinstance(part, ToolPart):
                detail = record.tool_errors.get(part.step_number, "")
                self.calls.append(call_row(reply, part, detail))
            elif isinstance(part, ElementPart) and part.id in shown:
                self.elements.append(element_row(reply, part))
            elif isinstance(part, ElementPart):
                self.removed.append(part.id)


def _ended_run(session: Session, reply: ChatMessage, record: Record) -> Run:
    run = Run(
        message_id=UUID(reply.message_id),
        session_id=session.pk,
        status=reply.status,
        ended_at=(now := timezone.now()),
        lease_until=now,
        first_token_ms=record.first_token_ms,
        duration_ms=record.duration_ms,
        error_detail=record.error_detail,
    )
    if record.usage:
        run.model = record.usage[-1].model
        run.input_tokens = sum(call.input_tokens for call in record.usage)
        run.output_tokens = sum(call.output_tokens for call in record.usage)
    return run


def _counted_tokens(reply: ChatMessage, record: Record) -> int:
    """For the daily budget. A model reports its usage only if its stream reaches the end."""
    reported = sum(call.input_tokens + call.output_tokens for call in record.usage)
    if reply.status == "completed" and record.usage:
        return reported
    if reply.status == "failed" and not reply.parts:  # The model's server refused the request.
        return reported
    written = len(reply.content) + sum(len(part.text) for part in reply.each(ReasoningPart))
    return max(reported, (record.prompt_chars + written) // CHARS_IN_A_TOKEN)


def store_saves(worker: str, saves: list[Save]) -> list[bool]:
    """Write the saves in one transaction. False for a run that is no longer this worker's."""
    with atomic():
        mine = Run.objects.live().filter(worker=worker, pk__in=[save.row.pk for save in saves])
        held = set(mine.select_for_update().order_by("pk").values_list("pk", flat=True))
        if kept := [save for save in saves if save.row.pk in held]:
            _write(kept)
    return [save.row.pk in held for save in saves]


def _update_messages(rows: list[Message]) -> None:
    """In SQL, because the ORM's bulk writes make so many objects that the garbage collector then
    pauses every live reply."""
    database, meta = connection(), Message._meta
    fields: list[Any] = [meta.get_field(name) for name in (*CHANGING_COLUMNS, "id")]
    *columns, key = (f"{database.ops.quote_name(field.column)} = %s" for field in fields)
    sql = f"UPDATE {database.ops.quote_name(meta.db_table)} SET {', '.join(columns)} WHERE {key}"
    values = (
        [field.get_db_prep_save(getattr(row, field.attname), database) for field in fields]
        for row in rows
    )
    with database.cursor() as cursor:
        cursor.executemany(sql, list(values))


def _write(saves: list[Save]) -> None:
    _update_messages([save.row for save in saves])
    Session.objects.filter(pk__in=[save.session.pk for save in saves]).update(
        seq=Subquery(Message.objects.filter(pk=OuterRef("head")).values("seq")),
        updated_at=timezone.now(),
    )
    store_details(
        [call for save in saves for call in save.calls],
        [element for save in saves for element in save.elements],
    )
    tokens: Counter[str] = Counter()
    for save in saves:
        if save.removed:
            Element.objects.filter(message=save.row.pk, part_id__in=save.removed).delete()
        if save.tokens:
            tokens[save.session.account] += save.tokens
    # The rows exist and are locked. An upsert updates them far faster than `bulk_update`.
    Run.objects.bulk_create(
        [save.run for save in saves if save.run],
        update_conflicts=True,
        unique_fields=["message"],
        update_fields=END_COLUMNS,
    )
    if tokens:
        meters = Meters(tokens)
        meters.add_tokens(tokens)
        meters.save("day", "tokens")


def store_cost(run_id: str, calls: Sequence[CallUsage]) -> None:
    """In US dollars, unless any call's model is unknown. Each call has its own price tier."""
    import genai_prices

    total = Decimal(0)
    for call in calls:
        usage = genai_prices.Usage(input_tokens=call.input_tokens, output_tokens=call.output_tokens)
        try:
            total += genai_prices.calc_price(usage, call.model).total_price
        except LookupError:
            return
    Run.objects.filter(pk=UUID(run_id)).update(cost=total)


def interrupt_abandoned(worker: str, running_here: Collection[str]) -> list[Session]:
    """End each run whose process has died, as it was last stored. Gives their sessions."""
    abandoned = leases.abandoned(Run.objects.live())
    sessions = []
    for pk in abandoned.values_list("pk", flat=True):
        with atomic():
            if str(pk) not in running_here and abandoned.filter(pk=pk).update(worker=worker):
                row = Message.objects.select_related("session", "parent").get(pk=pk)
                _interrupt(row)
                sessions.append(row.session)
    return sessions


def _interrupt(row: Message) -> None:
    reply = Fold(from_rows([row])[0]).interrupted(str(INTERRUPTED))
    record = Record(
        error_detail="The process that ran it stopped without ending it.",
        tool_errors=dict(row.tool_calls.values_list("step_number", "error_detail")),
        prompt_chars=len(row.parent.content) if row.parent else 0,
    )
    _write([Save(row.session, reply, record, reply.parts)])
    # Subscribers may have seen frames that were never stored, so this must count as newer.
    Session.objects.filter(pk=row.session_id).update(revision=F("revision") + 1)
    logger.warning("Run %s was abandoned, and is now marked interrupted", row.pk)
