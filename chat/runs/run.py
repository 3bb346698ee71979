"""One live run, from its first frame to its last. It belongs to no connection."""

import asyncio
import logging
import traceback
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from django.dispatch import Signal
from django.utils.translation import gettext as _

from django_aiui.chat import signals
from django_aiui.chat.models import Run
from django_aiui.chat.runs.channel import Channel
from django_aiui.chat.runs.costs import estimated_tokens, store_cost
from django_aiui.chat.runs.feed import ANSWER, Feed
from django_aiui.chat.runs.hub import Hub
from django_aiui.chat.runs.leases import interrupted_notice
from django_aiui.chat.runs.mistakes import ProviderMistake, events_of, type_of
from django_aiui.chat.runs.outcomes import Outcome, raised, said_by, too_long
from django_aiui.chat.runs.past import read_past
from django_aiui.chat.runs.questions import Questions
from django_aiui.chat.runs.saves import Save
from django_aiui.chat.runs.starts import Begun, Start
from django_aiui.chat.transcript.parts import ToolPart
from django_aiui.db import hooks, patiently, query
from django_aiui.media.reading import StoredFile
from django_aiui.providers import AgentSpec, ProviderError, RunContext, RunEvent, RunEventType
from django_aiui.providers.context import current_run
from django_aiui.providers.registry import load_provider

logger = logging.getLogger("django_aiui")

CONTENT = RunEventType.RUN_CONTENT
MOST_AT_ONCE = 2_000
"""Tokens that are taken from a provider before other chats get a turn, should it never wait."""
WIND_DOWN = 1.0
"""Seconds that a provider may go on for after it has said that it is done."""


class LiveRun:
    def __init__(
        self, start: Start, agent: AgentSpec, begun: Begun, hub: Hub, on_pause: Callable[[], None]
    ) -> None:
        self.id = begun.reply.message_id
        self.feed = Feed(begun, hub, on_too_long=self._too_long)
        self.questions = Questions(self.feed, on_pause)
        self.ended = asyncio.Event()
        self._start, self._agent, self._begun, self._hub = start, agent, begun, hub
        self._channel = Channel(start, self.feed, self.questions, self._said_done, self._tool_ended)
        self._outcome: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._said = Outcome("completed")
        self._wind_down = asyncio.timeout(None)
        self._context: RunContext | None = None
        self._afterwork: list[asyncio.Task[Any]] = []
        # Worded now, in the user's language, because other tasks end the run with them.
        self._hung = _("The agent stopped responding.")
        self._interrupted = interrupted_notice()

    def stop(self) -> None:
        self._end(Outcome("cancelled"))

    def time_out(self) -> None:
        self._end(Outcome("failed", error=self._hung, detail="No event within IDLE_TIMEOUT."))

    def interrupt(self) -> None:
        self._end(Outcome("interrupted", error=self._interrupted, detail="The server shut down."))

    def _too_long(self) -> None:
        self._end(too_long())

    def _end(self, outcome: Outcome) -> None:
        """The first outcome counts."""
        if not self._outcome.done():
            self._outcome.set_result(outcome)
            self._channel.close()

    async def live(self, store: Callable[[Save], Awaitable[bool]]) -> None:
        """Drive the provider, store the reply, and only then say that it has ended."""
        driver = asyncio.create_task(self._drive())
        try:
            await asyncio.shield(self._outcome)
        except asyncio.CancelledError:  # The event loop is closing.
            self.interrupt()
        driver.cancel()
        try:
            await self._finish(self._outcome.result(), store)
        finally:
            self.ended.set()

    async def afterwork(self) -> None:
        """Price the run and tell the host, once nobody waits for it."""
        self._signal(signals.run_finished, reply=self.feed.reply)
        if self._channel.usage:
            self._later(hooks(store_cost, self.id, self._channel.usage))
        for result in await asyncio.gather(*self._afterwork, return_exceptions=True):
            if isinstance(result, Exception):
                logger.error("Work after run %s failed", self.id, exc_info=result)

    async def _drive(self) -> None:
        try:
            self.feed.announce(self._begun.message)
            await self._take_events(await self._run_context())
        except ProviderError as failure:
            self._said = raised(failure)
        except (Exception, BaseExceptionGroup, SystemExit, asyncio.CancelledError) as failure:
            if self._outcome.done():
                return
            # The exception's own text may hold secrets, so only the admin gets it.
            cause = failure if isinstance(failure, ProviderMistake) else type(failure).__name__
            stack = "".join(traceback.format_tb(failure.__traceback__))
            logger.error("Run %s failed with %s\n%s", self.id, cause, stack)
            if not self._channel.done:
                self._said = raised(failure)
        await self._channel.copied()
        self._end(self._said)

    async def _run_context(self) -> RunContext:
        session, message = self._begun.session, self._begun.message
        depth = session.message_count - 2
        self._context = RunContext(
            user=self._start.user,
            session_id=session.key,
            thread_id=str(session.pk),
            run_id=self.id,
            agent=self._agent,
            channel=self._channel,
            history=await patiently(query, read_past, session.pk, depth) if depth else [],
            attachments=[StoredFile(upload) for upload in message.attachments],
            page=self._start.page,
        )
        return self._context

    async def _take_events(self, run: RunContext) -> None:
        current_run.set(run)
        provider = self._start.provider or await load_provider(self._agent.provider)
        events = events_of(
            provider,
            self._begun.message.content,
            session_id=run.session_id,
            agent_name=self._start.request.agent_name or None,
            user=run.user,
            history=run.history,
            attachments=run.attachments,
            run=run,
        )
        feed, channel, tokens = self.feed, self._channel, self.feed.tokens
        taken = 0
        try:
            async with self._wind_down:
                async for event in events:
                    taken += 1
                    if channel.closed:
                        break
                    try:
                        token = event.token if event.type is CONTENT else None
                    except AttributeError:  # It is no event, as `_take` will say.
                        token = None
                    if type(token) is not str or channel.done:
                        await self._take(provider, event)
                    elif tokens and feed.lane is ANSWER:  # The path of nearly every token.
                        tokens.append(token)
                    elif token:
                        feed.add(token, ANSWER)
                    if taken % MOST_AT_ONCE == 0:
                        feed.flush()
                        await asyncio.sleep(0)
        except TimeoutError:
            if not self._wind_down.expired():
                raise
        finally:
            if close := getattr(events, "aclose", None):
                await close()

    async def _take(self, provider: Any, event: RunEvent) -> None:
        kind = type_of(provider, event)
        await self._channel.emit(event)
        # Providers written for PraisonAIUI wait to be handed their answer.
        if kind is RunEventType.RUN_PAUSED and hasattr(provider, "submit_ask_response"):
            await provider.submit_ask_response(self._begun.session.key, self.id, event.result or "")
        if event.token is None:
            await asyncio.sleep(0)  # Other chats get a turn, should this provider never wait.

    def _said_done(self, event: RunEvent) -> None:
        self._said = said_by(event)
        self._wind_down.reschedule(asyncio.get_running_loop().time() + WIND_DOWN)

    async def _finish(self, outcome: Outcome, store: Callable[[Save], Awaitable[bool]]) -> None:
        feed, record = self.feed, self.feed.record
        self._channel.end_parts(outcome.status)
        ended, end = feed.fold.ending(outcome.status, outcome.content, outcome.error)
        last = (
            [feed.channel_traffic("channel_response", ended.content), end]
            if ended.platform
            else [end]
        )
        ended.seq += len(last)
        record.error_detail = outcome.detail
        if usage := self._channel.usage:
            record.model = usage[-1].model
            record.input_tokens = sum(call.input_tokens for call in usage)
            record.output_tokens = sum(call.output_tokens for call in usage)
        if outcome.status == "cancelled" and self._context:
            history = self._context.history
            record.estimated_tokens = estimated_tokens(history, self._begun.message, ended)
        try:
            stored = await patiently(store, feed.final_save(ended))
        except Exception:
            # Its lease will run out, and it will end as it was last checkpointed.
            logger.exception("Run %s could not be stored", self.id)
            stored = False
        if stored:
            feed.finish(ended, last)
        else:
            feed.reply.status = "interrupted"
            self._hub.changed(feed.topic)
        logger.info("Run %s %s", self.id, feed.reply.status)

    def _tool_ended(self, card: ToolPart) -> None:
        self._signal(signals.tool_called, call=card)

    def _signal(self, signal: Signal, **arguments: Any) -> None:
        if self._context and signal.has_listeners(Run):
            self._later(hooks(signal.send_robust, Run, run=self._context, **arguments))

    def _later(self, work: Coroutine[Any, Any, Any]) -> None:
        self._afterwork.append(asyncio.create_task(work))
