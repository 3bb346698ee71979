"""What each route takes and gives. The OpenAPI document is made from this."""

from dataclasses import dataclass, field
from typing import Any

from django_aiui.chat.api.ag_ui.view import AgUiQuery
from django_aiui.chat.api.rest import agents, export, files, shapes
from django_aiui.chat.api.rest.health import Health
from django_aiui.chat.api.sse import RunBody
from django_aiui.chat.live.progress import EVENT_ID
from django_aiui.chat.messages import protocol
from django_aiui.chat.messages.protocol import Json

JSON = "application/json"
TEXT: Json = {"type": "string"}
BYTES = {"*/*": {"type": "string", "format": "binary"}}


@dataclass
class Operation:
    """A body or an answer is a type, for JSON; or else each media type's schema."""

    id: str
    method: str
    url_name: str
    answers: dict[int, Any]
    body: Any = None
    query: Any = None
    headers: dict[str, Json] = field(default_factory=dict)


EVENTS: Json = {"text/event-stream": {}}
AG_UI_MESSAGE = {
    "type": "object",
    "properties": {"id": TEXT, "role": TEXT},
    "required": ["id", "role"],
}
AG_UI_INPUT = {
    "description": "A RunAgentInput of AG-UI 1.0.",
    "type": "object",
    "properties": {
        "threadId": TEXT,
        "runId": TEXT,
        "messages": {"type": "array", "items": AG_UI_MESSAGE, "minItems": 1},
    },
    "required": ["threadId", "runId", "messages"],
}
EXPORTS = {kind: {"type": "object"} if kind == JSON else TEXT for kind in export.TYPES.values()}

OPERATIONS = [
    Operation("send", "post", "send", {200: shapes.RunAnswer}, shapes.Send),
    Operation("abort", "post", "abort", {200: shapes.Aborted}, shapes.Stop),
    Operation("answer", "post", "answer", {200: shapes.RunAnswer}, shapes.Respond),
    Operation("regenerate", "post", "regenerate", {200: shapes.RunAnswer}, shapes.Remake),
    Operation(
        "stream_run",
        "post",
        "run",
        {200: EVENTS},
        RunBody,
        headers={"Last-Event-ID": {**TEXT, "pattern": f"^$|{EVENT_ID}"}},
    ),
    Operation("ag_ui", "post", "ag_ui", {200: EVENTS}, {JSON: AG_UI_INPUT}, AgUiQuery),
    Operation("get_history", "get", "history", {200: shapes.History}, query=shapes.HistoryQuery),
    Operation("get_message", "get", "message", {200: protocol.Message}, query=shapes.HtmlQuery),
    Operation("select_branch", "post", "select", {200: shapes.History}, query=shapes.HtmlQuery),
    Operation(
        "rate", "put", "feedback", {200: protocol.Message}, shapes.Feedback, shapes.HtmlQuery
    ),
    Operation(
        "list_sessions", "get", "sessions", {200: shapes.Sessions}, query=shapes.SessionsQuery
    ),
    Operation("make_session", "post", "sessions", {201: shapes.MadeSession}, shapes.NewSession),
    Operation("get_session", "get", "session", {200: protocol.Session}),
    Operation("rename_session", "patch", "session", {200: protocol.Session}, shapes.Rename),
    Operation("delete_session", "delete", "session", {204: None}),
    Operation("list_runs", "get", "runs", {200: shapes.Runs}, query=shapes.HistoryQuery),
    Operation("export_session", "get", "export", {200: EXPORTS}, query=export.ExportQuery),
    Operation(
        "list_attachments", "get", "attachments", {200: files.Uploads}, query=files.UploadsQuery
    ),
    Operation(
        "upload_attachment",
        "post",
        "attachments",
        {201: files.Upload},
        {"multipart/form-data": files.UPLOAD_BODY},
    ),
    Operation("delete_attachment", "delete", "attachment", {204: None}),
    Operation(
        "get_media",
        "get",
        "media",
        {200: BYTES, 206: BYTES, 304: None, 412: None, 416: None},
        query=files.MediaQuery,
        headers={"Range": TEXT, "If-None-Match": TEXT},
    ),
    Operation("list_agents", "get", "agents", {200: agents.Agents}),
    Operation("make_agent", "post", "agents", {201: agents.WholeAgent}, agents.NewAgent),
    Operation("get_agent", "get", "agent", {200: agents.WholeAgent | agents.NamedAgent}),
    Operation("put_agent", "put", "agent", {200: agents.WholeAgent}, agents.AgentChange),
    Operation("patch_agent", "patch", "agent", {200: agents.WholeAgent}, agents.AgentChange),
    Operation("delete_agent", "delete", "agent", {204: None}),
    Operation("get_health", "get", "health", {200: Health, 503: Health}),
    Operation("get_schema", "get", "schema", {200: {JSON: {"type": "object"}}}),
]
