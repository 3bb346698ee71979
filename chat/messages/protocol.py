"""What the server sends: messages and frames. The TypeScript types are generated from these."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any, Literal, NotRequired, cast

from typing_extensions import TypedDict

from django_aiui.chat.messages import parts
from django_aiui.chat.messages.parts import (
    ChatMessage,
    ElementPart,
    MemberPart,
    MemoryPart,
    NarrationPart,
    Part,
    QuestionPart,
    ReasoningPart,
    ReferencesPart,
    Role,
    Status,
    StepStatus,
    TextPart,
    ToolPart,
)
from django_aiui.media.shapes import Element, FileInfo

Patch = dict[str, Any]
"""One change to the HTML of a reply."""


class ToolCall(TypedDict):
    tool_call_id: str
    name: str
    args: dict[str, Any]
    icon: str
    description: str
    step_number: int
    status: StepStatus
    result: Any
    formatted_result: str
    full_url: str
    elements: list[Element]
    duration_ms: int | None
    agent_name: str


class ToolPointer(TypedDict):
    """The place of the `toolCalls` entry with this step number."""

    id: int
    type: Literal["tool"]
    agent_name: str
    step_number: int


class ElementPointer(TypedDict):
    """The place of the `elements` entry with this id."""

    id: int
    type: Literal["element"]
    agent_name: str
    element_id: str


MessagePart = (
    TextPart
    | NarrationPart
    | ReasoningPart
    | ToolPointer
    | ElementPointer
    | ReferencesPart
    | MemoryPart
    | MemberPart
    | QuestionPart
)


class Cut(TypedDict, total=False):
    """What outgrew a frame has its long values cut and no `html`; `message_url` has the whole."""

    truncated: bool
    message_url: str


class Message(Cut):
    message_id: str
    role: Role
    content: str
    timestamp: str
    agent_name: str
    status: Status
    toolCalls: list[ToolCall]
    elements: list[Element]
    attachments: list[FileInfo]
    parts: list[MessagePart]
    error: str
    parent_id: str | None
    siblings: list[str]
    run_id: str | None
    client_id: str
    rating: Literal["up", "down", ""]
    comment: str
    platform: str
    sender: str
    html: NotRequired[str]


class Session(TypedDict):
    id: str
    title: str
    created_at: str
    updated_at: str
    message_count: int
    agent_name: str


class RunFrame(Cut):
    """`run_id` is also the `message_id` of the reply."""

    session_id: str
    run_id: str
    seq: int
    html: NotRequired[list[Patch]]


class PartFrame(RunFrame):
    """It makes or changes the part `part_id`. In a `team_` frame, `agent_name` is the member."""

    part_id: int
    agent_name: NotRequired[str]


class RunStarted(RunFrame):
    """Whatever came after the parent of `message` gives way to `message` and `reply`."""

    type: Literal["run_started"]
    agent_name: str
    message: Message
    reply: Message
    title: str
    client_id: str


class RunContent(PartFrame):
    type: Literal["run_content", "team_run_content"]
    token: str


class LlmContent(PartFrame):
    type: Literal["llm_content"]
    content: str


class Reasoning(PartFrame):
    """`separator` and then `step` are appended to the part's text."""

    type: Literal[
        "reasoning_started",
        "reasoning_step",
        "reasoning_completed",
        "team_reasoning_started",
        "team_reasoning_step",
        "team_reasoning_completed",
    ]
    step: str
    separator: str


class ToolCallStarted(PartFrame):
    type: Literal["tool_call_started", "team_tool_call_started"]
    tool_call_id: str
    name: str
    args: dict[str, Any]
    icon: str
    description: str
    step_number: int


class ToolCallCompleted(PartFrame):
    type: Literal["tool_call_completed", "team_tool_call_completed"]
    tool_call_id: str
    name: str
    step_number: int
    result: Any
    formatted_result: str
    full_url: str
    status: StepStatus
    elements: list[Element]
    duration_ms: int | None


class MessageElement(PartFrame):
    """It replaces the element of the same `id`, on the tool calls that list it too."""

    type: Literal["message_element"]
    element: Element


class ElementRemoved(PartFrame):
    """A copied link had the bytes of the element `same_as`, which tool calls now list instead."""

    type: Literal["element_removed"]
    element_id: str
    same_as: str


class References(PartFrame):
    type: Literal["references"]
    query: str
    references: list[dict[str, Any]]


class MemoryUpdate(PartFrame):
    type: Literal[
        "memory_update_started",
        "updating_memory",
        "memory_update_completed",
        "team_memory_update_started",
        "team_memory_update_completed",
    ]
    memory_data: dict[str, Any]


class RunPaused(PartFrame):
    type: Literal["run_paused"]
    question: str
    options: list[str]
    tool_call_id: str
    name: str
    args: dict[str, Any]


class RunContinued(PartFrame):
    type: Literal["run_continued"]
    question: str
    options: list[str]
    status: Literal["answered", "expired"]
    response: str
    answered_by: str


class Replacing(TypedDict):
    """The text parts `replaces` give way to one new last part, `with_id`, holding `content`."""

    content: str
    replaces: NotRequired[list[int]]
    with_id: NotRequired[int]


class TeamRunStatus(PartFrame):
    type: Literal["team_run_started", "team_run_error", "team_run_cancelled"]
    error: NotRequired[str]


class TeamRunCompleted(PartFrame, Replacing):
    type: Literal["team_run_completed"]


class RunCompleted(RunFrame, Replacing):
    type: Literal["run_completed"]


class RunError(RunFrame):
    type: Literal["run_error"]
    status: Literal["failed", "interrupted"]
    error: str


class RunCancelled(RunFrame):
    type: Literal["run_cancelled"]


class ChannelTraffic(RunFrame):
    """Follows `run_started`, and comes before the end frame, of a channel bot's run."""

    type: Literal["channel_message", "channel_response"]
    platform: str
    sender: str
    content: str


class Snapshot(TypedDict):
    """The newest messages. It may come at any time, and replaces what the client holds."""

    type: Literal["snapshot"]
    session_id: str
    seq: int
    title: str
    messages: list[Message]
    has_more: bool
    client_id: NotRequired[str]
    """Set when it answers a send that had been received before."""


class SessionDeleted(TypedDict):
    type: Literal["session_deleted"]
    session_id: str


class AskResponseAck(TypedDict):
    type: Literal["ask_response_ack"]
    session_id: str
    run_id: str


class Pong(TypedDict):
    type: Literal["pong"]


class Error(TypedDict):
    """A refusal. It repeats the `session_id` and `client_id` of the frame that it answers."""

    type: Literal["error"]
    code: str
    error: str
    session_id: NotRequired[str]
    client_id: NotRequired[str]
    retry_after: NotRequired[int]


ServerFrame = (
    RunStarted
    | RunContent
    | LlmContent
    | Reasoning
    | ToolCallStarted
    | ToolCallCompleted
    | MessageElement
    | ElementRemoved
    | References
    | MemoryUpdate
    | RunPaused
    | RunContinued
    | TeamRunStatus
    | TeamRunCompleted
    | RunCompleted
    | RunError
    | RunCancelled
    | ChannelTraffic
    | Snapshot
    | SessionDeleted
    | AskResponseAck
    | Pong
    | Error
)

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
_CALL_FIELDS = list(ToolCall.__annotations__)


def part_json(part: Part) -> dict[str, Any]:
    data = {name: getattr(part, name) for name in _FIELDS[part.type]}
    if isinstance(part, ElementPart):
        data["element_id"] = part.element["id"]
    return data


def call_json(card: ToolPart) -> ToolCall:
    return cast(ToolCall, {name: getattr(card, name) for name in _CALL_FIELDS})


def message_json(message: ChatMessage) -> Message:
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
        "parts": cast(list[MessagePart], [part_json(part) for part in message.parts]),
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
