"""The bodies, query parameters and answers that only REST has."""

from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field

from django_aiui.chat import protocol, requests
from django_aiui.chat.conversation.history import PAGE_SIZE
from django_aiui.chat.transcript.parts import Status

Limit = Annotated[int, Field(ge=1)]
Title = Annotated[str, Field(max_length=200), requests.Clean]
MOST_IN_A_PAGE = 1_000


class Waiting(BaseModel):
    wait: bool = True
    """Whether to answer only once the run has ended or has a question."""


def _not_empty(text: str, *others: str) -> ConfigDict:
    """Tells the OpenAPI document what the engine checks."""
    with_text = {"required": [text], "properties": {text: {"type": "string", "minLength": 1}}}
    choices: Any = [with_text, *({"required": [name]} for name in others)]
    return ConfigDict(json_schema_extra={"anyOf": choices})


class Send(requests.Chat, Waiting):
    model_config = _not_empty("content", "attachment_ids", "edit_of")


class Remake(requests.Start, Waiting):
    pass


class Respond(requests.Answer, Waiting):
    pass


class RunBody(BaseModel):
    """A `chat` under the names of the SSE door."""

    model_config = _not_empty("message", "attachment_ids")

    message: requests.Content = ""
    session_id: requests.SessionId | None = None
    agent: requests.AgentName | None = None
    attachment_ids: Annotated[list[UUID], Field(max_length=requests.MAX_ATTACHMENTS)] | None = None
    client_id: requests.ClientId | None = None
    context: str | None = None

    def chat(self) -> requests.Chat:
        return requests.Chat(content=self.message, agent_name=self.agent, **dict(self))


class Feedback(BaseModel):
    rating: Literal["up", "down", ""] | None
    comment: Annotated[str, Field(max_length=10_000), requests.Clean] = ""


class NewSession(BaseModel):
    session_id: requests.SessionId | None = None
    title: Title = ""


class Rename(BaseModel):
    title: Title


class Drawn(BaseModel):
    html: bool = False


class HistoryQuery(Drawn):
    limit: Limit = PAGE_SIZE
    before: UUID | None = None


class SessionsQuery(BaseModel):
    q: str = ""
    limit: Limit = 100
    before: str | None = None


class RunAnswer(BaseModel):
    message_id: str
    session_id: str
    run_id: str
    status: Status | Literal["sent"]
    message: protocol.Message | None


class Aborted(BaseModel):
    status: Literal["aborted", "no_active_run"]
    run_id: str | None


class History(BaseModel):
    session_id: str
    messages: list[protocol.Message]
    has_more: bool


class Runs(BaseModel):
    runs: list[protocol.Message]
    has_more: bool


class Sessions(BaseModel):
    sessions: list[protocol.Session]
    before: str | None


class MadeSession(protocol.Session):
    session_id: str


class Refused(BaseModel):
    code: str
    error: str
    retry_after: int = Field(0, description="Seconds after which the same request may succeed.")
