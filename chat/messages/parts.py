"""A message and its parts: what is stored, sent and rendered."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, TypeVar

from django_aiui.media.shapes import Element, FileInfo

Role = Literal["user", "assistant"]
Status = Literal["running", "paused", "completed", "cancelled", "failed", "interrupted"]
StepStatus = Literal["running", "done", "failed", "cancelled"]
LIVE = ("running", "paused")
APPROVE, DENY = "Approve", "Deny"
"""The options of a question that asks for a tool call's approval."""


@dataclass(slots=True, kw_only=True)
class Part:
    id: int
    """Unique in its message, and higher than that of any part before it."""
    type: str
    agent_name: str = ""
    """The team member that it came from, if any."""


@dataclass(slots=True, kw_only=True)
class TextPart(Part):
    """Markdown in a reply; plain text from a user. While live, it only grows."""

    type: Literal["text"] = "text"
    text: str = ""


@dataclass(slots=True, kw_only=True)
class NarrationPart(Part):
    """A remark in Markdown between tool calls, which is not part of the answer."""

    type: Literal["narration"] = "narration"
    text: str = ""


@dataclass(slots=True, kw_only=True)
class ReasoningPart(Part):
    """Markdown that only grows until it is done."""

    type: Literal["reasoning"] = "reasoning"
    text: str = ""
    done: bool = False


@dataclass(slots=True, kw_only=True)
class ToolPart(Part):
    type: Literal["tool"] = "tool"
    tool_call_id: str
    name: str
    args: dict[str, Any]
    icon: str
    description: str
    """It starts with the icon."""
    step_number: int
    status: StepStatus = "running"
    result: Any = None
    formatted_result: str = ""
    full_url: str = ""
    """Where the whole result is, if `result` is shortened."""
    elements: list[Element] = field(default_factory=list)
    """Each is also an `ElementPart` of the message."""
    duration_ms: int | None = None


@dataclass(slots=True, kw_only=True)
class ElementPart(Part):
    type: Literal["element"] = "element"
    element: Element


@dataclass(slots=True, kw_only=True)
class ReferencesPart(Part):
    type: Literal["references"] = "references"
    query: str = ""
    references: list[dict[str, Any]] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class MemoryPart(Part):
    type: Literal["memory"] = "memory"
    memory_data: dict[str, Any] = field(default_factory=dict)
    done: bool = False


@dataclass(slots=True, kw_only=True)
class MemberPart(Part):
    """Marks where a team member took over."""

    type: Literal["member"] = "member"
    status: StepStatus = "running"
    error: str = ""


@dataclass(slots=True, kw_only=True)
class QuestionPart(Part):
    type: Literal["question"] = "question"
    question: str
    options: list[str] = field(default_factory=list)
    tool_call_id: str = ""
    """Set when it asks for a call's approval; `name` and `args` are that call's."""
    name: str = ""
    args: dict[str, Any] = field(default_factory=dict)
    status: Literal["open", "answered", "expired"] = "open"
    response: str = ""
    answered_by: str = ""


P = TypeVar("P", bound=Part)


@dataclass(slots=True, kw_only=True)
class ChatMessage:
    """One message, live or stored."""

    message_id: str
    role: Role
    timestamp: datetime
    status: Status = "completed"
    parts: list[Part] = field(default_factory=list)
    attachments: list[FileInfo] = field(default_factory=list)
    agent_name: str = ""
    error: str = ""
    """What the user is told about a failed or interrupted reply."""
    parent_id: str | None = None
    siblings: list[str] = field(default_factory=list)
    """The ids of every version of this message, oldest first; empty if it is the only one."""
    run_id: str | None = None
    seq: int = 0
    """The last frame of its run that it includes."""
    client_id: str = ""
    rating: Literal["up", "down", ""] = ""
    comment: str = ""
    platform: str = ""
    """With `sender`, where a channel bot's message came from or went."""
    sender: str = ""

    @property
    def live(self) -> bool:
        return self.status in LIVE

    @property
    def content(self) -> str:
        """The answer: the agent's own text or, if it wrote none, its team's."""
        texts = list(self.each(TextPart))
        return "".join(part.text for part in [t for t in texts if not t.agent_name] or texts)

    @property
    def open_question(self) -> QuestionPart | None:
        return next((part for part in self.each(QuestionPart) if part.status == "open"), None)

    def each(self, kind: type[P]) -> Iterator[P]:
        return (part for part in self.parts if isinstance(part, kind))
