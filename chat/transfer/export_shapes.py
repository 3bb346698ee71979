"""What a JSON export must hold in order to be imported."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from django_aiui.chat.messages import protocol
from django_aiui.chat.messages.parts import Role, Status, StepStatus
from django_aiui.chat.requests import AgentName, SessionId
from django_aiui.chat.transfer.fields import Name, Number, Platform, Text, Time
from django_aiui.values import strict_json


def _strict_fields(part: Any) -> Any:
    return {name: strict_json(part[name]) for name in part} if isinstance(part, dict) else part


Strict = BeforeValidator(strict_json)
Part = Annotated[protocol.MessagePart, Field(discriminator="type"), BeforeValidator(_strict_fields)]


class Call(BaseModel):
    tool_call_id: Text
    name: Name
    args: Annotated[dict[str, Any], Strict]
    icon: Text
    description: Text
    step_number: Number
    status: StepStatus
    result: Annotated[Any, Strict]
    formatted_result: Text
    full_url: Text
    elements: list[Text]
    duration_ms: Annotated[int, Field(ge=0, lt=2**31)] | None


class Numbered(BaseModel):
    id: Number


class Message(Numbered):
    parent: Number | None
    shown: bool
    timestamp: Time
    role: Role
    status: Status
    agent_name: AgentName
    content: Text
    error: Text
    rating: Literal["up", "down", ""]
    comment: Text
    platform: Platform
    sender: Name
    parts: list[Part]
    calls: list[Call] = Field(alias="toolCalls")
    elements: list[dict[str, Any]]
    attachments: list[Number]


class File(Numbered):
    filename: Text
    sha256: Text
    uploaded: bool
    message: Number | None
    created_at: Time
    data: str | None


class About(BaseModel):
    id: SessionId
    title: Name
    agent_name: AgentName
    created_at: Time
    updated_at: Time


class Document(BaseModel):
    session: About
    messages: list[dict[str, Any]]
    """Each is checked as a `Message` once the URLs of its files are known."""
    files: list[File]
