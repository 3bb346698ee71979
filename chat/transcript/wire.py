"""A message as JSON, and back."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any, cast

from django_aiui.chat import protocol
from django_aiui.chat.transcript import parts
from django_aiui.chat.transcript.parts import ElementPart, Part, ToolPart, Transcript
from django_aiui.media.shapes import Element

WHOLE: dict[str, type[Part]] = {
    "text": parts.TextPart,
    "narration": parts.NarrationPart,
    "reasoning": parts.ReasoningPart,
    "references": parts.ReferencesPart,
    "memory": parts.MemoryPart,
    "member": parts.MemberPart,
    "question": parts.QuestionPart,
}
"""The parts that hold their own data. Tool and element parts point to theirs."""

_FIELDS = {type: [field.name for field in fields(kind)] for type, kind in WHOLE.items()}
_FIELDS["tool"] = ["id", "type", "agent_name", "step_number"]
_FIELDS["element"] = ["id", "type", "agent_name"]
_CALL_FIELDS = list(protocol.ToolCall.__annotations__)


def part_json(part: Part) -> dict[str, Any]:
    data = {name: getattr(part, name) for name in _FIELDS[part.type]}
    if isinstance(part, ElementPart):
        data["element_id"] = part.element["id"]
    return data


def call_json(card: ToolPart) -> protocol.ToolCall:
    return cast(protocol.ToolCall, {name: getattr(card, name) for name in _CALL_FIELDS})


def message_json(message: Transcript) -> protocol.Message:
    return {
        "message_id": message.message_id,
        "role": message.role,
        "content": message.content,
        "timestamp": message.timestamp.isoformat(),
        "agent_name": message.agent_name,
        "status": message.status,
        "toolCalls": [call_json(card) for card in message.each(ToolPart)],
        "elements": [part.element for part in message.each(ElementPart)],
        "attachments": message.attachments,
        "parts": cast(list[protocol.MessagePart], [part_json(part) for part in message.parts]),
        "error": message.error,
        "parent_id": message.parent_id,
        "siblings": message.siblings,
        "run_id": message.run_id,
        "client_id": message.client_id,
        "rating": message.rating,
        "comment": message.comment,
        "platform": message.platform,
        "sender": message.sender,
    }


def parts_from_json(
    outline: Iterable[Mapping[str, Any]],
    calls: Iterable[Mapping[str, Any]],
    elements: Iterable[Element],
) -> list[Part]:
    """The parts of a message, from its `parts`, `toolCalls` and `elements`."""
    by_step = {call["step_number"]: call for call in calls}
    by_id = {element["id"]: element for element in elements}
    found: list[Part] = []
    for data in outline:
        if data["type"] == "tool":
            found.append(ToolPart(**{**by_step[data["step_number"]], **data}))
        elif data["type"] != "element":
            found.append(WHOLE[data["type"]](**data))
        elif data["element_id"] in by_id:  # A live reply may drop one between two reads.
            found.append(ElementPart(id=data["id"], element=by_id[data["element_id"]]))
    return found
