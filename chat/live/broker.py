"""Brings frames to watchers: directly in this process, and through the relay in others."""

import asyncio
from typing import TYPE_CHECKING

from django_aiui.chat.live.frames import Frame, Json, Position, Topic
from django_aiui.chat.live.subscription import Watcher
from django_aiui.chat.runs.snapshots import Snapshot, read_snapshot
from django_aiui.chat.runs.ticker import Ticker
from django_aiui.db import query, retry_while_db_is_down

if TYPE_CHECKING:
    from django_aiui.chat.live.peers import Relay
    from django_aiui.chat.runs.run import LiveRun

IN_FLIGHT = 0.3
"""Seconds for which a watcher that trails the database may get no frame, before it is mended."""


class Hub:
    def __init__(self) -> None:
        self.runs: dict[str, LiveRun] = {}
        self.watchers: dict[Topic, set[Watcher]] = {}
        self.ticker = Ticker()
        self.relay: Relay | None = None

    def add(self, watcher: Watcher) -> None:
        if watcher.topic not in self.watchers and self.relay:
            self.relay.watch(watcher.topic)
        self.watchers.setdefault(watcher.topic, set()).add(watcher)

    def discard(self, watcher: Watcher) -> None:
        watchers = self.watchers.get(watcher.topic, set())
        watchers.discard(watcher)
        if not watchers:
            self.watchers.pop(watcher.topic, None)

    def wants_html(self, topic: Topic) -> bool:
        if self.relay and self.relay.watched_elsewhere(topic):
            return True
        return any(watcher.html for watcher in self.watchers.get(topic, ()))

    def publish(self, topic: Topic, frame: Frame) -> None:
        self.deliver(topic, frame)
        if self.relay:
            self.relay.forward(topic, frame)

    def deliver(self, topic: Topic, frame: Frame) -> None:
        for watcher in tuple(self.watchers.get(topic, ())):
            watcher.deliver(frame)

    def changed(self, topic: Topic) -> None:
        """The session changed in a way that no frame tells."""
        for watcher in tuple(self.watchers.get(topic, ())):
            watcher.sync()

    def compare(self, topic: Topic, stored: Position) -> None:
        """Mend the watchers that are behind what is stored, unless frames still reach them."""

        def mend(watcher: Watcher, was_at: Position | None) -> None:
            if watcher.position == was_at and watcher in self.watchers.get(topic, ()):
                watcher.sync()

        for watcher in self.watchers.get(topic, ()):
            if watcher.is_behind(stored):
                asyncio.get_running_loop().call_later(IN_FLIGHT, mend, watcher, watcher.position)

    def live_reply(self, run_id: str, topic: Topic, *, html: bool) -> tuple[Json, Position] | None:
        """A reply that is being made here, for someone who found it in the session `topic`."""
        if (run := self.runs.get(run_id)) is None:
            return None
        run.feed.topic = topic  # It is another once a visitor has logged in.
        return run.feed.current(html=html), run.feed.position

    async def snapshot(self, watcher: Watcher) -> Snapshot:
        topic, html = watcher.topic, watcher.html
        for ask_others in (True, False):
            snapshot = await retry_while_db_is_down(
                query, read_snapshot, watcher.owner, topic[1], html
            )
            if snapshot.running is None:
                break
            live = self.live_reply(snapshot.running, topic, html=html)
            if live is None and ask_others and self.relay:
                live = await self.relay.live_reply(snapshot.running, topic, html=html)
            if live:
                snapshot.catch_up(*live)
                break
            # It may have ended since it was read. If not, its last checkpoint must do.
        return snapshot
