"""Starts, stops, answers and follows runs, for every door."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass
from functools import partial
from typing import Any, cast
from uuid import uuid4

from django.db import transaction
from django.db.models.signals import post_delete
from django.dispatch import receiver

from django_aiui.chat.agents import find_agent
from django_aiui.chat.live.broker import Hub
from django_aiui.chat.live.frames import Frame, Topic
from django_aiui.chat.live.peers import Relay, shared_layer
from django_aiui.chat.live.subscription import Watcher
from django_aiui.chat.messages.parts import ChatMessage
from django_aiui.chat.models import Session
from django_aiui.chat.owners import Owner, unsign
from django_aiui.chat.refusals import Refusal, unavailable
from django_aiui.chat.requests import Abort, Answer, Regenerate
from django_aiui.chat.runs.batches import Batcher
from django_aiui.chat.runs.maintenance import Upkeep
from django_aiui.chat.runs.run import LiveRun
from django_aiui.chat.runs.surroundings import fresh_context
from django_aiui.chat.store.commands import decline_question, request_stop, store_answer
from django_aiui.chat.store.history import find_message, read_message
from django_aiui.chat.store.saves import Save, save_runs
from django_aiui.chat.store.starts import Begun, Repeated, Start, begin_runs
from django_aiui.conf import config
from django_aiui.db import UNAVAILABLE, query, retry_while_db_is_down, writer
from django_aiui.providers import AgentSpec

logger = logging.getLogger("django_aiui")

STOP_WAIT = 3.0
POLL = 0.1
IN_THE_WAY = ("busy", "too_many_runs")
"""The refusals that a dead process's run may be the cause of."""


@dataclass(frozen=True)
class Started:
    session_id: str
    run_id: str
    repeated: bool = False
    """Its `client_id` had been sent before, so nothing new was started."""


class Engine:
    """There is one for each event loop: get it with `engine()`. Its methods raise `Refusal`."""

    def __init__(self) -> None:
        self.id = uuid4().hex
        self.hub = Hub()
        self.closing = False
        self._upkeep = Upkeep(self.id, self.hub)
        self._starts: Batcher[tuple[Start, str], Begun | Repeated]
        linger = self.hub.ticker.linger
        self._starts = Batcher(writer, partial(begin_runs, self.id), linger)
        self._ends: Batcher[Save, bool] = Batcher(writer, partial(save_runs, self.id), linger)
        self._tasks: set[asyncio.Task[None]] = set()
        if layer := shared_layer():
            self.hub.relay = Relay(layer, self.hub, self._upkeep.poke)
        self._service = asyncio.create_task(self._serve(), context=Context())

    async def _serve(self) -> None:
        loop, relay = asyncio.get_running_loop(), self.hub.relay
        try:
            await asyncio.gather(self._upkeep.serve(), *([relay.serve()] if relay else []))
        finally:
            _engines.pop(loop, None)

    def watcher(
        self, owner: Owner, key: str, send: Callable[[Frame], None], *, html: bool = False
    ) -> Watcher:
        """It watches once it is passed to `start` or its `sync` is called, until its `close`."""
        return Watcher(self.hub, owner, key, send, html=html)

    async def start(self, start: Start, watcher: Watcher | None = None) -> Started:
        """Store the message and start its run. `watcher` gets every frame of a new run."""
        request = start.request
        if self.closing:
            raise unavailable()
        if request.context:
            start.page = unsign(start.owner, request.context)
        if isinstance(request, Regenerate) and not request.agent_name:
            old = await query(find_message, start.owner, request.message_id)
            request.agent_name = old.agent_name
        agent = await find_agent(request.agent_name, start.user)
        # Its own task from the first write on, so that a caller who leaves strands nothing.
        started: asyncio.Future[Started] = asyncio.get_running_loop().create_future()
        task = asyncio.create_task(
            self._run(start, agent, watcher, started), context=fresh_context()
        )
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return await started

    async def _run(
        self,
        start: Start,
        agent: AgentSpec,
        watcher: Watcher | None,
        started: asyncio.Future[Started],
    ) -> None:
        try:
            begun = await self._begin(start, agent)
            run = None
            if isinstance(begun, Begun):
                run = LiveRun(start, agent, begun, self.hub, on_pause=self._upkeep.poke)
        except Exception as failure:
            if not isinstance(failure, (Refusal, *UNAVAILABLE)):
                logger.exception("A run could not be started")
            if not started.done():
                started.set_exception(failure if isinstance(failure, Refusal) else unavailable())
            return
        if not started.done():
            run_id = begun.run_id if isinstance(begun, Repeated) else begun.reply.message_id
            started.set_result(Started(start.key, run_id, repeated=run is None))
            if watcher and run:
                watcher.expect(run.feed.position)
        if run:
            self.hub.runs[run.id] = run
            cast(asyncio.Task[None], asyncio.current_task()).set_name(run.id)
            try:
                await run.live(self._ends.submit)
            finally:
                del self.hub.runs[run.id]
            await run.afterwork()

    async def _begin(self, start: Start, agent: AgentSpec) -> Begun | Repeated:
        try:
            return await self._starts.submit((start, agent.name))
        except Refusal as refusal:
            if refusal.code not in IN_THE_WAY:
                raise
        await self._upkeep.end_abandoned()
        return await self._starts.submit((start, agent.name))

    async def stop(self, owner: Owner, abort: Abort) -> str | None:
        """Stop the live run, wherever it is, and give its id once the reply is stored."""
        run_id = self._driving(owner, abort)
        if run_id:
            self.hub.runs[run_id].stop()
        elif run_id := await query(request_stop, owner, abort):
            self._poke()
        else:
            return None
        with suppress(TimeoutError, Refusal):
            await asyncio.wait_for(self.reply(owner, run_id), STOP_WAIT)
        return run_id

    def _driving(self, owner: Owner, abort: Abort) -> str | None:
        for run in self.hub.runs.values():
            account, key = run.feed.topic
            named = abort.session_id in (None, key) and str(abort.run_id or run.id) == run.id
            if named and account == owner.account:
                return run.id
        return None

    async def answer(self, owner: Owner, answer: Answer, by: str | None = None) -> int:
        """Answer the open question, and give its part id. `by` names who did, if not the owner."""
        name = owner.user.get_username() if by is None else by
        part_id = await query(store_answer, owner, answer, name)
        self._poke()
        return part_id

    async def decline(self, owner: Owner, question: Answer) -> None:
        """Leave a question unanswered now, as its time-out would, unless an answer came first."""
        await query(decline_question, owner, question)
        self._poke()

    async def reply(
        self, owner: Owner, run_id: str, *, or_question: int | None = None
    ) -> ChatMessage:
        """A run's reply once it has ended, or once it has an open question past `or_question`."""
        while True:
            run = self.hub.runs.get(run_id)
            if run and run.feed.topic[0] == owner.account:
                with suppress(TimeoutError):
                    await asyncio.wait_for(run.ended.wait(), None if or_question is None else POLL)
                reply = run.feed.reply
            else:
                run = None
                reply = await retry_while_db_is_down(
                    query, lambda: read_message(find_message(owner, run_id))
                )
            asking = reply.open_question
            if not reply.live or (asking and or_question is not None and asking.id > or_question):
                return reply
            if run is None:
                await asyncio.sleep(POLL)

    def changed(self, topic: Topic) -> None:
        self.hub.changed(topic)
        self._upkeep.poke()
        if self.hub.relay:
            self.hub.relay.changed(topic)

    def _poke(self) -> None:
        self._upkeep.poke()
        if self.hub.relay:
            self.hub.relay.poke()

    async def finished(self, run_id: str) -> None:
        """Wait for the signals of a run that was started here, before closing the event loop."""
        if tasks := [task for task in self._tasks if task.get_name() == run_id]:
            await asyncio.wait(tasks)

    async def _idle(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def shut_down(self) -> None:
        """Start nothing more, give live runs their grace, and store the rest as interrupted."""
        self.closing = True
        for run in self.hub.runs.values():
            if run.feed.reply.status == "paused":  # An answer is unlikely to come in time.
                run.interrupt()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._idle(), config().SHUTDOWN_GRACE)
        for run in self.hub.runs.values():
            run.interrupt()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._idle(), STOP_WAIT)


_engines: dict[asyncio.AbstractEventLoop, Engine] = {}


def engine() -> Engine:
    loop = asyncio.get_running_loop()
    if loop not in _engines:
        _engines[loop] = Engine()
    return _engines[loop]


def session_changed(session: Session) -> None:
    """Tell this process's engines, from any thread, of a change that no run made."""
    for loop, each in list(_engines.items()):
        with suppress(RuntimeError):  # Its loop has just closed.
            loop.call_soon_threadsafe(
                each.changed, (session.account, session.key), context=Context()
            )


@receiver(post_delete, sender=Session)
def _session_deleted(instance: Session, **kwargs: Any) -> None:
    transaction.on_commit(partial(session_changed, instance))
