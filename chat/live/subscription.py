"""One client's view of one session: every frame once and in order, or else a new snapshot."""

import asyncio
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from django_aiui.chat.live.frames import END_TYPES, Frame, Position, Topic, frame_data, message_url
from django_aiui.chat.messages.changes import Change, end_of
from django_aiui.chat.owners import Owner
from django_aiui.chat.refusals import unavailable
from django_aiui.chat.runs.snapshots import NOWHERE, Snapshot
from django_aiui.chat.runs.surroundings import fresh_context

if TYPE_CHECKING:
    from django_aiui.chat.live.broker import Hub

logger = logging.getLogger("django_aiui")

MOST_HELD = 2_000


def _to_nobody(frame: Frame) -> None:
    pass


class Watcher:
    """`send` is called on the event loop, and must neither wait nor raise."""

    def __init__(
        self,
        hub: "Hub",
        owner: Owner,
        key: str,
        send: Callable[[Frame], None],
        *,
        html: bool = False,
    ) -> None:
        self.owner = owner
        self.topic: Topic = (owner.account, key)
        self.html = html
        self.position: Position | None = None
        self.running: str | None = None
        """The run that this client knows to be live."""
        self._hub = hub
        self._send = send
        self._context = fresh_context()
        self._sync: asyncio.Task[None] | None = None
        self._again = False
        self._extra: dict[str, str] = {}
        self._held: list[Frame] = []

    def expect(self, first: Position) -> None:
        """Watch from the start of a run on, with no snapshot, unless already watching."""
        if self.position is None:
            self.position = first._replace(seq=0)
        self._hub.add(self)

    def sync(self, **extra: str) -> asyncio.Task[None]:
        """Watch from a snapshot on. `extra` fields are put on its frame."""
        self._hub.add(self)
        self._again = True
        self._extra |= extra
        if self._sync is None:
            self._sync = asyncio.create_task(self._synchronise(), context=self._context.copy())
        return self._sync

    def close(self) -> None:
        """Stop for good, and let go of the client, which holds this watcher in turn."""
        self._send = _to_nobody
        self._hub.discard(self)
        if self._sync:
            self._sync.cancel()

    def is_behind(self, stored: Position) -> bool:
        known = self.position
        if known is None or self._sync:
            return False
        return known.session != stored.session or known < stored

    def deliver(self, frame: Frame) -> None:
        if self._sync:
            if len(self._held) < MOST_HELD:
                self._held.append(frame)
            return
        known, at = self.position, frame.position
        assert known and at
        if known.session == at.session and at <= known:
            return
        if not self._is_next(known, at) or (self.html and frame.html is None):
            self.sync()
            return
        self.position = at
        self.running = None if frame.type in END_TYPES else frame.data["run_id"]
        self._send(frame)

    def _is_next(self, known: Position, at: Position) -> bool:
        if known.session == at.session and known.revision == at.revision:
            return at.seq == known.seq + 1
        same_session = known.session in (at.session, NOWHERE.session)
        return same_session and at[1:] == (known.revision + 1, 1) and not self.running

    async def _synchronise(self) -> None:
        try:
            while self._again:
                self._again = False
                self._show(await self._hub.snapshot(self))
        except Exception:
            logger.exception("A session could not be read")
            self._hub.discard(self)
            self._held.clear()
            self._send(
                Frame({"type": "error", "session_id": self.topic[1], **unavailable().as_json()})
            )
        finally:
            self._sync = None
        held, self._held = self._held, []
        for frame in held:
            self.deliver(frame)

    def _show(self, snapshot: Snapshot) -> None:
        known, followed = self.position or NOWHERE, self.running
        self.position, self.running = snapshot.position, snapshot.running
        if known != NOWHERE and snapshot.position == NOWHERE:
            if followed:
                self._send_end(Change("run_cancelled", {}), followed, known.seq + 1)
            self._send(Frame({"type": "session_deleted", "session_id": self.topic[1]}))
            return
        extra, self._extra = self._extra, {}
        self._send(snapshot.frame(**extra))
        # Its end frame was among those missed, and the client may be waiting for nothing else.
        for message in snapshot.stored:
            if message.message_id == followed and not message.live:
                self._send_end(end_of(message), followed, message.seq)

    def _send_end(self, change: Change, run_id: str, seq: int) -> None:
        data = frame_data(change, self.topic[1], run_id, seq)
        self._send(Frame(data, {"html": []}, url=message_url(run_id)))
