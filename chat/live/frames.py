"""A frame on its way to subscribers, encoded once for all of them and never too big to send."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson
from django.urls import reverse

from django_aiui.chat.messages.changes import Change
from django_aiui.chat.messages.protocol import Json

MAX_BYTES = 1_000_000
"""Under daphne's limit of 1 MiB on a socket message."""
END_TYPES = frozenset({"run_completed", "run_error", "run_cancelled"})
FRAME_CHARS = 32_000
"""The most text in one frame."""
FREE_FORM = frozenset({"args", "result", "references", "memory_data", "part"})


class Position(NamedTuple):
    """A point in a session's changes. `session` is its id, since a name can be used again."""

    session: str
    revision: int
    seq: int


@dataclass(slots=True)
class Frame:
    data: Json
    html: Json | None = None
    """The fields that `?html=1` adds or replaces. None if nobody had asked for them."""
    position: Position | None = None
    url: str = ""
    """Where the whole message is, should this frame have to be cut."""
    _plain_text: str = ""
    _html_text: str = ""

    @property
    def type(self) -> str:
        return self.data["type"]

    def text(self, html: bool = False) -> str:
        if html and self.html:
            self._html_text = self._html_text or self._encode(self.data | self.html)
            return self._html_text
        self._plain_text = self._plain_text or self._encode(self.data)
        return self._plain_text

    def _encode(self, data: Json) -> str:
        encoded = orjson.dumps(data)
        if len(encoded) > MAX_BYTES:
            encoded = orjson.dumps(fitted(data, MAX_BYTES, self.url))
        return encoded.decode()


def frame_data(change: Change, key: str, run_id: str, seq: int) -> Json:
    return {"type": change.type, "session_id": key, "run_id": run_id, "seq": seq, **change.fields}


def message_url(message_id: str) -> str:
    return reverse("aiui:message", args=[message_id])


def fitted(data: Mapping[str, Any], limit: int, url: str | None = None) -> Json:
    """A message, or a frame with its message's `url`, within `limit` bytes.

    It goes without its HTML, and then ever shorter.
    """
    if len(orjson.dumps(data)) <= limit:
        return dict(data)
    whole = {key: value for key, value in data.items() if key != "html"}
    url = message_url(data["message_id"]) if url is None else url
    mark = {"truncated": True, "message_url": url}
    for width in (limit, 100_000, 10_000, 1_000, 100):
        cut = _shortened(whole, width) | mark
        if len(orjson.dumps(cut)) <= limit:
            return cut
    return {key: [] if isinstance(value, list) else value for key, value in cut.items()}


def _shortened(value: Any, width: int, key: str = "") -> Any:
    if isinstance(value, str):
        # Half of a `data:` URL would be a broken file.
        return "" if key == "url" and len(value) > width else value[:width]
    if key in FREE_FORM and len(encoded := orjson.dumps(value).decode()) > width:
        start = encoded[:width]
        if key == "part":
            return {name: value[name] for name in ("id", "type", "agent_name")}
        return start if key == "result" else [] if isinstance(value, list) else {"…": start}
    if isinstance(value, dict):
        return {name: _shortened(each, width, name) for name, each in value.items()}
    if isinstance(value, list):
        return [_shortened(each, width) for each in value]
    return value
