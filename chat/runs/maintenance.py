"""What an engine does about once a second: checkpoints, commands, leases and catching up."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from django.utils import timezone

from django_aiui.chat.live.broker import Hub
from django_aiui.chat.live.frames import Position, Topic
from django_aiui.chat.models import Session
from django_aiui.chat.runs.batches import MOST_AT_ONCE, Batcher
from django_aiui.chat.runs.output import Feed
from django_aiui.chat.runs.snapshots import NOWHERE
from django_aiui.chat.store.commands import read_commands
from django_aiui.chat.store.leases import LEASE, interrupt_abandoned, renew
from django_aiui.chat.store.saves import Save, save_runs
from django_aiui.conf import config
from django_aiui.db import UNAVAILABLE, query, writer

logger = logging.getLogger("django_aiui")

CHECKPOINT = 1.0
LEASE_CHECK = 3.0
ROLL_CALL = 3.0
MOST_IN_A_QUERY = 500
SLACK = timedelta(seconds=5)
"""For clocks that differ, and for changes that are committed a while after they are stamped."""


def _changed_elsewhere(engine_id: str, since: datetime) -> list[tuple[Topic, Position]]:
    changed = Session.objects.filter(updated_at__gte=since - SLACK).exclude(writer=engine_id)
    rows = changed.values_list("account", "key", "pk", "revision", "seq")
    return [((account, key), Position(str(pk), *point)) for account, key, pk, *point in rows]


def _positions(session_pks: list[str]) -> dict[str, Position]:
    rows = Session.objects.filter(pk__in=session_pks).values_list("pk", "revision", "seq")
    return {str(pk): Position(str(pk), *point) for pk, *point in rows}


class Upkeep:
    def __init__(self, engine_id: str, hub: Hub) -> None:
        self._engine_id = engine_id
        self._hub = hub
        self._checkpoints: Batcher[Save, bool] = Batcher(writer, partial(save_runs, engine_id))
        self._poked = asyncio.Event()
        self._compared_at = timezone.now()
        self._away_at = float("-inf")

    def poke(self) -> None:
        """Look for commands and checkpoint now."""
        self._poked.set()

    async def serve(self) -> None:
        await asyncio.gather(
            self._repeat(self._tend_runs, self._until_poked),
            self._repeat(self._compare, partial(asyncio.sleep, CHECKPOINT)),
            self._repeat(self._call_roll, partial(asyncio.sleep, ROLL_CALL)),
            self._repeat(self._tend_leases, partial(asyncio.sleep, LEASE_CHECK)),
        )

    async def _repeat(
        self, chore: Callable[[], Awaitable[None]], pause: Callable[[], Awaitable[None]]
    ) -> None:
        while True:
            try:
                await chore()
            except UNAVAILABLE as failure:
                self._away_at = time.monotonic()
                logger.warning("The database is away: %s", type(failure).__name__)
            except Exception:
                logger.exception("The run engine's upkeep failed")
            await pause()

    async def _until_poked(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(CHECKPOINT):
                await self._poked.wait()
        self._poked.clear()

    async def _tend_runs(self) -> None:
        runs = dict(self._hub.runs)
        if not runs:
            return
        hung = time.monotonic() - config().IDLE_TIMEOUT
        for run in runs.values():
            if run.feed.active_at < hung and run.feed.reply.status == "running":
                run.time_out()
        for run_id, answer in (await query(read_commands, list(runs), self._engine_id)).items():
            if answer:
                runs[run_id].questions.answer(*answer)
            else:
                runs[run_id].stop()
        feeds = [run.feed for run in runs.values()]
        for first in range(0, len(feeds), MOST_AT_ONCE):  # Starts and ends get in between.
            await self._checkpoint(feeds[first : first + MOST_AT_ONCE])

    async def _checkpoint(self, feeds: list[Feed]) -> None:
        live = (feed for feed in feeds if feed.reply.live)
        saving = {
            feed: self._checkpoints.submit(save) for feed in live if (save := feed.checkpoint())
        }
        results = await asyncio.gather(*saving.values(), return_exceptions=True)
        failures = {f: r for f, r in zip(saving, results, strict=True) if isinstance(r, Exception)}
        for feed in failures:
            feed.checkpoint_failed()
        for feed, failure in failures.items():
            if isinstance(failure, UNAVAILABLE):
                raise failure
            logger.error("Run %s could not be checkpointed", feed.reply.run_id, exc_info=failure)

    async def _compare(self) -> None:
        now = timezone.now()
        if self._hub.watchers:
            for topic, stored in await query(
                _changed_elsewhere, self._engine_id, self._compared_at
            ):
                self._hub.compare(topic, stored)
        self._compared_at = now

    async def _call_roll(self) -> None:
        """Find what `_compare` cannot: deleted sessions, and changes with too old a stamp."""
        watched = [
            (watcher.topic, watcher.position.session)
            for watchers in self._hub.watchers.values()
            for watcher in watchers
            if watcher.position
            and watcher.position != NOWHERE
            and watcher.running not in self._hub.runs
        ]
        for first in range(0, len(watched), MOST_IN_A_QUERY):
            some = set(watched[first : first + MOST_IN_A_QUERY])
            stored = await query(_positions, [pk for _topic, pk in some])
            for topic, pk in some:
                self._hub.compare(topic, stored.get(pk, NOWHERE))

    async def _tend_leases(self) -> None:
        if self._hub.runs:
            await writer(renew, self._engine_id, set(self._hub.runs))
        await self.end_abandoned()

    async def end_abandoned(self) -> None:
        """Mark the runs of dead processes as interrupted."""
        # While the database was away nobody could renew, so others get time to do so.
        if time.monotonic() - self._away_at > LEASE.total_seconds() / 2:
            for session in await query(interrupt_abandoned, self._engine_id, set(self._hub.runs)):
                self._hub.changed((session.account, session.key))
