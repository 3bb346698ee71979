"""What an engine does every few seconds: checkpoints, commands, leases and missed changes."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from django_aiui.chat.live.broker import Broker, session_topics
from django_aiui.chat.live.subscription import Subscription, refresh_stale
from django_aiui.chat.models import Run
from django_aiui.chat.owners import current_users
from django_aiui.chat.runs.ending import STOPPED, TIMED_OUT
from django_aiui.chat.runs.run import LiveRun
from django_aiui.chat.store import leases
from django_aiui.chat.store.commands import read_commands
from django_aiui.chat.store.saves import Save, interrupt_abandoned, store_saves
from django_aiui.conf import config
from django_aiui.db import UNAVAILABLE
from django_aiui.scope import active_scopes, mark_active, use_scope
from django_aiui.threads import MAX_BATCH, Batcher, query, writer

logger = logging.getLogger("django_aiui")

CHECKPOINT_EVERY = 1.0
FIND_ABANDONED_EVERY = 2.0
RETRY_AFTER = 0.5
MAX_IN_A_QUERY = 200

ByScope = Mapping[str, list[Any]]


def _by_scope(items: Iterable[LiveRun | Subscription]) -> ByScope:
    groups = defaultdict(list)
    for item in items:
        groups[item.owner.scope].append(item)
    for scope in groups:
        mark_active(scope)
    return groups


class Maintenance:
    def __init__(self, worker: str, broker: Broker, runs: Mapping[str, LiveRun]) -> None:
        self._worker, self._broker, self._runs = worker, broker, runs
        self._checkpoints: Batcher[Save, bool] = Batcher(writer, partial(store_saves, worker))
        self._failed_at = float("-inf")

    async def serve(self) -> None:
        def runs() -> ByScope:
            return _by_scope(self._runs.values())

        def subscriptions() -> ByScope:
            every = (each for some in self._broker.subscribers.values() for each in some)
            return _by_scope(each for each in every if isinstance(each, Subscription))

        def scopes() -> ByScope:
            return {scope: [] for scope in active_scopes()}

        await asyncio.gather(
            self._repeat(self._tend, runs, CHECKPOINT_EVERY, self._broker.commands_wait),
            self._repeat(self._renew, runs, leases.RENEW_EVERY),
            self._repeat(self._find_missed_changes, subscriptions, CHECKPOINT_EVERY),
            self._repeat(lambda _none: self.end_abandoned(), scopes, FIND_ABANDONED_EVERY),
        )

    async def _repeat(
        self,
        job: Callable[[list[Any]], Awaitable[None]],
        groups: Callable[[], ByScope],
        seconds: float,
        wake: asyncio.Event | None = None,
    ) -> None:
        wake, clock = wake or asyncio.Event(), asyncio.get_running_loop().time
        while True:
            due = clock() + seconds  # From the start, so that a round that was held up is redone.
            wake.clear()
            for scope, items in groups().items():
                try:
                    with use_scope(scope):
                        await job(items)
                except UNAVAILABLE as failure:
                    self._failed_at, due = time.monotonic(), clock() + RETRY_AFTER
                    logger.warning("The database is unavailable: %s", type(failure).__name__)
                except Exception:
                    logger.exception("The run engine's maintenance failed")
            with suppress(TimeoutError):
                async with asyncio.timeout_at(due):
                    await wake.wait()

    async def _tend(self, runs: list[LiveRun]) -> None:
        """End the runs that hang, pass on stops and answers, and store a checkpoint of each."""
        idle_since = time.monotonic() - config().IDLE_TIMEOUT
        for run in runs:
            waits = run.events.tools_at_work or run.output.reply.status != "running"
            if run.output.active_at < idle_since and not waits:
                run.ending.decide(TIMED_OUT)
        by_id = {run.id: run for run in runs}
        stopped, answers = await query(read_commands, self._worker, list(by_id))
        for run_id in stopped:
            by_id[run_id].ending.decide(STOPPED)
        for pk, part_id, answer in answers:
            if str(pk) in by_id:
                by_id[str(pk)].events.answer(part_id, answer)
        for first in range(0, len(runs), MAX_BATCH):  # Starts and ends are written in between.
            await self._checkpoint(runs[first : first + MAX_BATCH])

    async def _checkpoint(self, runs: list[LiveRun]) -> None:
        saves = ((run, run.output.checkpoint()) for run in runs)
        saving = {run: self._checkpoints.submit(save) for run, save in saves if save}
        results = await asyncio.gather(*saving.values(), return_exceptions=True)
        failures = {r: f for r, f in zip(saving, results, strict=True) if isinstance(f, Exception)}
        for run in failures:
            run.output.checkpoint_failed()
        for run, failure in failures.items():
            if isinstance(failure, UNAVAILABLE):
                raise failure
            logger.error("Run %s could not be checkpointed", run.id, exc_info=failure)

    async def _renew(self, runs: list[LiveRun]) -> None:
        """Renew the leases, and stop the runs of users who have been deactivated."""
        await writer(leases.renew, Run.objects.live(), self._worker, [run.id for run in runs])
        active = await query(current_users, [run.owner for run in runs])
        for run in runs:
            if not run.owner.anonymous and run.owner.user.pk not in active:
                run.ending.decide(STOPPED)

    async def _find_missed_changes(self, subscriptions: list[Subscription]) -> None:
        others = [each for each in subscriptions if each.running not in self._runs]
        for first in range(0, len(others), MAX_IN_A_QUERY):
            await refresh_stale(others[first : first + MAX_IN_A_QUERY])

    async def end_abandoned(self) -> None:
        """Mark the runs of dead processes as interrupted, in the current scope."""
        # After an outage, other processes may need longer than this one to connect again.
        if time.monotonic() - self._failed_at > leases.LEASE.total_seconds() / 2:
            for session in await query(interrupt_abandoned, self._worker, set(self._runs)):
                self._broker.changed(session_topics(session))
