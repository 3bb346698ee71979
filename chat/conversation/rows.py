"""Turns transcripts into rows, and rows into transcripts."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, cast
from uuid import UUID

from django_aiui.chat.models import Element, Message, ToolCall
from django_aiui.chat.transcript.parts import ElementPart, Role, Status, ToolPart, Transcript
from django_aiui.chat.transcript.wire import part_json, parts_from_json

CALL_COLUMNS = [
    "tool_call_id",
    "name",
    "args",
    "icon",
    "description",
    "status",
    "result",
    "formatted_result",
    "full_url",
    "duration_ms",
]
SAME_NAME = ["attachments", "agent_name", "client_id", "rating", "comment", "platform", "sender"]


def changing_columns(message: Transcript) -> dict[str, Any]:
    """The columns that a run rewrites."""
    return {
        "status": message.status,
        "content": message.content,
        "parts": [part_json(part) for part in message.parts],
        "error": message.error,
        "seq": message.seq,
    }


def message_row(message: Transcript, session_pk: UUID, depth: int) -> Message:
    return Message(
        id=UUID(message.message_id),
        session_id=session_pk,
        parent_id=UUID(message.parent_id) if message.parent_id else None,
        depth=depth,
        role=message.role,
        created_at=message.timestamp,
        **changing_columns(message),
        **{name: getattr(message, name) for name in SAME_NAME},
    )


def call_row(message: Transcript, card: ToolPart, error_detail: str = "") -> ToolCall:
    return ToolCall(
        message_id=UUID(message.message_id),
        step_number=card.step_number,
        element_ids=[element["id"] for element in card.elements],
        error_detail=error_detail,
        **{name: getattr(card, name) for name in CALL_COLUMNS},
    )


def element_row(message: Transcript, part: ElementPart) -> Element:
    element = part.element
    pk = UUID(message.message_id)
    return Element(message_id=pk, part_id=part.id, type=element["type"], data=element)


def store_details(calls: Sequence[ToolCall], elements: Sequence[Element]) -> None:
    """Insert tool calls and elements, or bring the stored ones up to date."""
    ToolCall.objects.bulk_create(
        calls,
        update_conflicts=True,
        unique_fields=["message", "step_number"],
        update_fields=[*CALL_COLUMNS, "element_ids", "error_detail"],
    )
    Element.objects.bulk_create(
        elements,
        update_conflicts=True,
        unique_fields=["message", "part_id"],
        update_fields=["type", "data"],
    )


def transcripts(rows: Sequence[Message]) -> list[Transcript]:
    """The messages with their tool calls and elements, in at most two more queries."""
    elements: dict[UUID, dict[str, Any]] = defaultdict(dict)
    calls: dict[UUID, list[dict[str, Any]]] = defaultdict(list)
    for pk, data in _details(Element, rows, "element").values_list("message_id", "data"):
        elements[pk][data["id"]] = data
    columns = ["message_id", "step_number", "element_ids", *CALL_COLUMNS]
    for call in _details(ToolCall, rows, "tool").values(*columns):
        pk = call.pop("message_id")
        call["elements"] = [
            elements[pk][id] for id in call.pop("element_ids") if id in elements[pk]
        ]
        calls[pk].append(call)
    return [_transcript(row, calls[row.pk], elements[row.pk].values()) for row in rows]


def _details(model: type[Element | ToolCall], rows: Sequence[Message], part_type: str) -> Any:
    having = [row.pk for row in rows if any(part["type"] == part_type for part in row.parts)]
    return model.objects.filter(message__in=having)


def _transcript(row: Message, calls: list[dict[str, Any]], elements: Iterable[Any]) -> Transcript:
    message_id = str(row.pk)
    return Transcript(
        message_id=message_id,
        role=cast(Role, row.role),
        timestamp=row.created_at,
        status=cast(Status, row.status),
        parts=parts_from_json(row.parts, calls, elements),
        error=row.error,
        parent_id=str(row.parent_id) if row.parent_id else None,
        run_id=message_id if row.seq else None,
        seq=row.seq,
        **{name: getattr(row, name) for name in SAME_NAME},
    )
