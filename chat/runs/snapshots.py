"""A session's newest messages, at a known point among its frames."""

from dataclasses import dataclass, field

import orjson

from django_aiui.chat.live.frames import MAX_BYTES, Frame, Json, Position, fitted
from django_aiui.chat.messages.parts import ChatMessage
from django_aiui.chat.messages.protocol import message_json
from django_aiui.chat.models import Session
from django_aiui.chat.owners import Owner
from django_aiui.chat.rendering import render_message
from django_aiui.chat.store.history import read_page

NOWHERE = Position("", 0, 0)
"""The position of a session that does not exist."""
ROOM = MAX_BYTES - 10_000


def drawn_json(message: ChatMessage, html: bool) -> Json:
    data = dict(message_json(message))
    if html:
        data["html"] = str(render_message(message))
    return data


@dataclass
class Snapshot:
    key: str
    position: Position = NOWHERE
    title: str = ""
    stored: list[ChatMessage] = field(default_factory=list)
    messages: list[Json] = field(default_factory=list)
    has_more: bool = False
    running: str | None = None
    """The id of the last message, if that is still being made."""

    def catch_up(self, reply: Json, position: Position) -> None:
        """Put the live reply in place of its last checkpoint."""
        self.messages[-1] = reply | {"siblings": self.messages[-1]["siblings"]}
        self.position = position
        if reply["status"] not in ("running", "paused"):
            self.running = None

    def frame(self, **more: str) -> Frame:
        shown: list[Json] = []
        room = ROOM
        for message in reversed(self.messages):
            size = len(orjson.dumps(message))
            if size > ROOM // 2:
                message = fitted(message, ROOM // 2)
                size = len(orjson.dumps(message))
            if (room := room - size - 1) < 0:
                break
            shown.append(message)
        return Frame(
            {
                "type": "snapshot",
                "session_id": self.key,
                "seq": self.position.seq,
                "title": self.title,
                "messages": shown[::-1],
                "has_more": self.has_more or len(shown) < len(self.messages),
                **more,
            }
        )


def read_snapshot(owner: Owner, key: str, html: bool) -> Snapshot:
    session = Session.objects.owned_by(owner).filter(key=key).first()
    if session is None:
        return Snapshot(key)
    page = read_page(session)
    last = page.messages[-1] if page.messages else None
    return Snapshot(
        key,
        Position(str(session.pk), session.revision, max(session.seq, last.seq if last else 0)),
        session.title,
        page.messages,
        [drawn_json(message, html) for message in page.messages],
        page.has_more,
        last.message_id if last and last.live else None,
    )
