"""Follows one run as an async iterator of frames, for the doors that serve a run at a time."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from typing import Self

from django_aiui.chat.live.frames import END_TYPES, Frame, Json, frame_data, message_url
from django_aiui.chat.live.progress import Progress
from django_aiui.chat.messages.changes import Change, end_of
from django_aiui.chat.messages.parts import ChatMessage
from django_aiui.chat.messages.protocol import message_json, parts_from_json
from django_aiui.chat.owners import Owner
from django_aiui.chat.refusals import Refusal, unavailable
from django_aiui.chat.runs.engine import engine
from django_aiui.chat.runs.snapshots import NOWHERE, Snapshot
from django_aiui.chat.store.history import find_message, read_message
from django_aiui.chat.store.starts import Start
from django_aiui.db import query, retry_while_db_is_down

MOST_CHARS = 4 * 2**20
"""Held for a reader that is behind. Past that, it catches up from the reply when it returns."""
PONG = Frame({"type": "pong"})


class Follower:
    """Gives `run_started`, the run's frames in order, and last its end frame.

    Frames that were missed are made again from the reply. Where that cannot give all that has
    changed, a `snapshot` of the reply alone follows them. A deleted session ends the run as
    cancelled. Leaving does not stop the run; use `aclosing(follower.frames())` to leave early.
    """

    def __init__(self, owner: Owner, session_id: str, progress: Progress) -> None:
        """Follow a run that has been started before, from `progress` on."""
        self.session_id = session_id
        self.progress = progress
        """Up to and with the frame that was given last."""
        self.repeated = False
        """Whether `start` found that its `client_id` had been sent before."""
        self._owner = owner
        self._watcher = engine().watcher(owner, session_id, self._receive)
        self._held: deque[Frame] = deque()
        self._chars = 0
        self._ready = asyncio.Event()
        self._lost = True
        self._reading = self._behind = False
        self._failure: Refusal | None = None

    @classmethod
    async def start(cls, start: Start) -> Self:
        """Start a run. A repeated `client_id` gives the frames of the run that it started."""
        follower = cls(start.owner, start.key, Progress(""))
        follower._lost = False
        started = await engine().start(start, follower._watcher)
        follower.progress.run_id, follower.repeated = started.run_id, started.repeated
        follower._lost |= started.repeated
        return follower

    @property
    def run_id(self) -> str:
        return self.progress.run_id

    @property
    def caught_up(self) -> bool:
        """Whether the frame that was given last is the newest one known."""
        return not self._behind and not self._held

    def ping(self) -> None:
        """Give a reader that is waiting a `pong`."""
        if not self._held:
            self._receive(PONG)

    def fail(self, refusal: Refusal) -> None:
        """Raise `refusal` in the reader, in place of its next frame."""
        self._failure = refusal
        self._ready.set()

    def _receive(self, frame: Frame) -> None:
        if not self._lost:
            self._held.append(frame)
            self._chars += len(frame.text())
        if self._chars > MOST_CHARS:
            self._held.clear()
            self._chars, self._lost = 0, True
        if not self._reading and frame.type in END_TYPES:
            engine().hub.discard(self._watcher)  # Its reader may never come.
        self._ready.set()

    async def frames(self) -> AsyncGenerator[Frame, None]:
        self._reading = True
        try:
            while not self.progress.ended:
                for frame in await self._next():
                    if self._failure:
                        break
                    if "run_id" in frame.data:
                        self.progress.see(frame.data)
                    yield frame
        finally:
            self._watcher.close()

    __aiter__ = frames

    async def _next(self) -> Iterable[Frame]:
        while not (self._held or self._failure):
            if self._lost:
                self._lost = False
                self._watcher.sync()
            self._ready.clear()
            await self._ready.wait()
        if self._failure:
            raise self._failure
        frame = self._held.popleft()
        self._chars -= len(frame.text())
        data = frame.data
        if data.get("run_id") == self.run_id:
            if data["seq"] == self.progress.seq + 1:
                return (frame,)
            if data["seq"] > self.progress.seq:
                self._watcher.sync()
        elif frame.type in ("snapshot", "session_deleted"):
            return await self._mend(data)
        elif frame.type == "error":
            raise unavailable()
        return (frame,) if frame is PONG else ()

    async def _mend(self, snapshot: Json) -> Iterable[Frame]:
        title = snapshot.get("title", "")
        try:
            reply = await self._reply_in(snapshot.get("messages", []), snapshot.get("seq", 0))
            asked = None if self.progress.seq else await self._stored(reply.parent_id or "")
        except Refusal:  # It has gone with its session.
            return (self._frame(Change("run_cancelled", {}), self.progress.seq + 1),)
        if reply.live and reply.seq < self.progress.seq:  # The checkpoint is behind the reader.
            return ()
        return self._catch_up(reply, asked, title)

    async def _reply_in(self, messages: list[Json], seq: int) -> ChatMessage:
        if messages and messages[-1].get("truncated"):
            whole = await engine().hub.snapshot(self._watcher)
            messages, seq = whole.messages, whole.position.seq
        if not messages or (last := messages[-1])["message_id"] != self.run_id:
            return await self._stored(self.run_id)
        same = ("message_id", "role", "status", "error", "agent_name", "parent_id", "siblings")
        return ChatMessage(
            **{name: last[name] for name in (*same, "run_id", "client_id", "platform", "sender")},
            timestamp=datetime.fromisoformat(last["timestamp"]),
            parts=parts_from_json(last["parts"], last["toolCalls"], last["elements"]),
            seq=seq,
        )

    async def _stored(self, message_id: str) -> ChatMessage:
        return await retry_while_db_is_down(
            query, lambda: read_message(find_message(self._owner, message_id))
        )

    def _catch_up(
        self, reply: ChatMessage, asked: ChatMessage | None, title: str
    ) -> Iterator[Frame]:
        if asked:
            empty = replace(reply, parts=[], status="running", error="")
            fields = {"message": message_json(asked), "reply": message_json(empty), "title": title}
            fields |= {"agent_name": reply.agent_name, "client_id": reply.client_id}
            yield self._frame(Change("run_started", fields), 1)
        complete, changes = self.progress.leads_to(reply), self.progress.rest(reply)
        last = max(self.progress.seq, reply.seq if reply.live else reply.seq - 1)
        # They are fewer than the frames they stand for, and end where the live ones go on.
        for seq, change in enumerate(changes, last - len(changes) + 1):
            self._behind = seq < last or not (complete and reply.live)
            yield self._frame(change, max(seq, self.progress.seq))
        self._behind = not reply.live
        if not complete:
            self.progress = Progress.at(replace(reply, seq=last))
            at, messages = NOWHERE._replace(seq=last), [dict(message_json(reply))]
            yield Snapshot(self.session_id, at, title, [], messages, has_more=True).frame()
        self.progress.seq = last
        if not reply.live:
            yield self._frame(end_of(reply), last + 1)

    def _frame(self, change: Change, seq: int) -> Frame:
        data = frame_data(change, self.session_id, self.run_id, seq)
        return Frame(data, url=message_url(self.run_id))
