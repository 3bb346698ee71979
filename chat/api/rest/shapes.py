"""The bodies, query parameters and answers that only REST has."""

from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from django_aiui.chat import requests
from django_aiui.chat.messages import protocol
from django_aiui.chat.messages.parts import Status
from django_aiui.chat.requests import UPLOAD_KEYS
from django_aiui.chat.store.history import PAGE_SIZE

Limit = Annotated[int, Field(ge=1)]
Title = Annotated[str, Field(max_length=200), requests.Clean]
MOST_IN_A_PAGE = 1_000
# The first name of each is the one that the OpenAPI document gives.
AGENT_KEYS = AliasChoices("agent", "agent_name")
MESSAGE_KEYS = AliasChoices("message", "content")


class Waiting(BaseModel):
    wait: bool = True
    """Whether to answer only once the run has ended or has a question."""


def _needs_one_of(**fields: Any) -> ConfigDict:
    """Tells the OpenAPI document of a check that spans fields."""
    choices: Any = [{"required": [name], "properties": {name: s}} for name, s in fields.items()]
    return ConfigDict(json_schema_extra={"anyOf": choices})


GIVEN = {"type": "string"}
NOT_BLANK = {**GIVEN, "pattern": r"\S"}
SOME = {"type": "array", "minItems": 1}


class Stop(requests.Abort):
    model_config = _needs_one_of(session_id=GIVEN, run_id={**GIVEN, "minLength": 1})


class Send(requests.Chat, Waiting):
    model_config = _needs_one_of(content=NOT_BLANK, attachment_ids=SOME, edit_of=GIVEN)


class Remake(requests.Start, Waiting):
    pass


class Respond(requests.Answer, Waiting):
    pass


class RunBody(BaseModel):
    """A `chat` under the names of the SSE door."""

    model_config = _needs_one_of(message=NOT_BLANK, attachment_ids=SOME)

    message: Annotated[requests.Content, Field(validation_alias=MESSAGE_KEYS)] = ""
    session_id: requests.SessionId | None = None
    agent: Annotated[requests.AgentName | None, Field(validation_alias=AGENT_KEYS)] = None
    attachment_ids: Annotated[requests.UploadIds | None, Field(validation_alias=UPLOAD_KEYS)] = None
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
