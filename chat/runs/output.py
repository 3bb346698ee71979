"""A live reply's way out: batches its tokens, numbers its frames and notes what to store."""

import logging
import time
from collections.abc import Iterable
from contextvars import copy_context
from typing import TYPE_CHECKING

from django_aiui.chat.live.frames import (
    MAX_BYTES,
    Frame,
    Json,
    Position,
    Topic,
    fitted,
    frame_data,
    message_url,
)
from django_aiui.chat.messages.changes import Change
from django_aiui.chat.messages.fold import Fold
from django_aiui.chat.messages.parts import ChatMessage, ElementPart, Part, ToolPart
from django_aiui.chat.messages.protocol import message_json
from django_aiui.chat.rendering import LiveView, render_message
from django_aiui.chat.runs.outcomes import Ending, too_long
from django_aiui.chat.store.saves import Record, Save
from django_aiui.chat.store.starts import Begun
from django_aiui.conf import config
from django_aiui.values import clean_text

if TYPE_CHECKING:
    from django_aiui.chat.live.broker import Hub

logger = logging.getLogger("django_aiui")

Lane = tuple[bool, str]
"""What tokens belong to: whether they are reasoning, and the team member whose they are."""
ANSWER: Lane = (False, "")
FRAME_CHARS = 32_000
MAX_PARTS = 2_000


class Feed:
    def __init__(self, begun: Begun, hub: "Hub", ending: Ending) -> None:
        self.session = begun.session
        self.topic: Topic = (self.session.account, self.session.key)
        self.reply = begun.reply
        self.fold = Fold(self.reply)
        self.record = Record()
        self.started = self.active_at = time.monotonic()
        self.tokens: list[str] = []
        """Gathered for the next tick. While there are any, more of `lane` may be appended."""
        self.lane = ANSWER
        self._hub = hub
        self._ending = ending
        self._context = copy_context()
        self._session_id = str(self.session.pk)
        self._url = message_url(self.reply.message_id)
        self._room = config().MAX_REPLY_CHARS
        self._streaming = False
        self._half_pair = ""
        self._view: LiveView | None = None
        self._stored_seq = self.reply.seq
        self._unstored: dict[int, Part] = {}

    @property
    def position(self) -> Position:
        return Position(self._session_id, self.session.revision, self.reply.seq)

    def announce(self, message: ChatMessage) -> None:
        """Send `run_started`."""
        reply, sent, half = self.reply, message_json(message), MAX_BYTES * 2 // 5
        fields = {
            "agent_name": reply.agent_name,
            "message": fitted(sent, half),
            "reply": message_json(reply),
            "title": self.session.title,
            "client_id": reply.client_id,
        }
        html = None
        if self._hub.wants_html(self.topic):
            drawn = fitted({**sent, "html": str(render_message(message))}, half * 2)
            html = {"message": drawn, "reply": self._as_json(html=True), "html": []}
        self._send(Change("run_started", fields), html)
        if reply.platform:
            self.publish([self.channel_traffic("channel_message", message.content)])

    def channel_traffic(self, type: str, content: str) -> Change:
        reply = self.reply
        return Change(
            type, {"platform": reply.platform, "sender": reply.sender, "content": content}
        )

    def add(self, token: str, lane: Lane) -> None:
        """The first token after anything else goes at once, and the rest on the tick."""
        if lane != self.lane:
            self.settle()
            self.lane = ANSWER if lane == ANSWER else lane
        self.tokens.append(token)
        if not self._streaming:
            self._streaming = True
            self.flush()
        elif len(self.tokens) == 1:
            self._hub.ticker.soon(self._context, self.flush)

    def flush(self) -> None:
        if not self.tokens:
            return
        text = self._half_pair + "".join(self.tokens)
        self.tokens.clear()
        # The other half of an emoji may come with the next token.
        self._half_pair = text[-1:] if "\ud800" <= text[-1:] <= "\udbff" else ""
        self._write(text.removesuffix(self._half_pair))

    def settle(self) -> None:
        """Send all gathered text, because something else comes next."""
        self.flush()
        self._streaming = False
        if lone := self._half_pair:
            self._half_pair = ""
            self._write(lone)

    def _write(self, text: str) -> None:
        text = self.within_limit(clean_text(text))
        reasoning, member = self.lane
        append = self.fold.reasoning if reasoning else self.fold.text
        for start in range(0, len(text), FRAME_CHARS):
            self.publish(append(text[start : start + FRAME_CHARS], member))

    def within_limit(self, text: str) -> str:
        """As much of `text` as the reply has room for."""
        kept = text[: self._room]
        self._room -= len(kept)
        if len(kept) < len(text):
            self._ending.reach(too_long())
        return kept

    def publish(self, changes: Iterable[Change]) -> None:
        self.active_at = time.monotonic()
        for change in changes:
            self.reply.seq += 1
            part = change.part
            if part and self.record.first_token_ms is None:
                self.record.first_token_ms = round((self.active_at - self.started) * 1000)
            if isinstance(part, ToolPart | ElementPart):
                self._unstored[part.id] = part
                if change.type == "element_removed":
                    self._unstored |= {card.id: card for card in self.reply.each(ToolPart)}
            self._send(change, self._patches(part))
        if len(self.reply.parts) > MAX_PARTS:
            self._ending.reach(too_long())

    def _patches(self, part: Part | None) -> Json | None:
        if self._view is None:
            return None
        try:
            return {"html": self._view.sync(part)}
        except Exception:
            # A host's broken template must not cost the reply.
            logger.exception("Run %s could not be rendered", self.reply.run_id)
            return {"truncated": True, "message_url": self._url}

    def _send(self, change: Change, html: Json | None) -> None:
        reply = self.reply
        data = frame_data(change, self.topic[1], reply.message_id, reply.seq)
        self._hub.publish(self.topic, Frame(data, html, self.position, self._url))

    def current(self, *, html: bool) -> Json:
        """The reply at `position`, for a snapshot. Later frames carry HTML if this does."""
        return self._context.run(self._as_json, html=html)

    def _as_json(self, *, html: bool) -> Json:
        data = dict(message_json(self.reply))
        if html:
            self._view = self._view or LiveView(self.reply)
            data["html"] = str(self._view.html())
        return data

    def checkpoint(self) -> Save | None:
        """What has changed since the last one, if anything."""
        if self._stored_seq == self.reply.seq:
            return None
        changed, self._unstored = list(self._unstored.values()), {}
        self._stored_seq = self.reply.seq
        return Save(self.session, self.reply, self.record, changed)

    def checkpoint_failed(self) -> None:
        self._stored_seq = 0
        self._unstored |= {part.id: part for part in self.reply.parts}

    def final_save(self, ended: ChatMessage) -> Save:
        """It holds every part, since a checkpoint that is under way may yet fail."""
        self.record.duration_ms = round((time.monotonic() - self.started) * 1000)
        parts = self._unstored | {part.id: part for part in ended.parts}
        return Save(self.session, ended, self.record, list(parts.values()))

    def finish(self, ended: ChatMessage, last: list[Change]) -> None:
        """Make the reply the stored one, and send its last frames."""
        self.publish(last[:-1])
        reply = self.reply
        reply.parts, reply.status, reply.error = ended.parts, ended.status, ended.error
        self.publish(last[-1:])
