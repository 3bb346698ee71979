"""One live run, from its first frame to its last. It belongs to no connection."""

import asyncio
import logging
import traceback
from collections.abc import Awaitable, Callable
from typing import Any

from django.utils.translation import gettext as _

from django_aiui.chat.live.broker import Hub
from django_aiui.chat.runs.afterwork import Afterwork
from django_aiui.chat.runs.costs import estimated_tokens
from django_aiui.chat.runs.events import Channel
from django_aiui.chat.runs.mistakes import ProviderMistake, events_of, type_of
from django_aiui.chat.runs.outcomes import Ending, Outcome, raised
from django_aiui.chat.runs.output import ANSWER, Feed
from django_aiui.chat.runs.past import read_past
from django_aiui.chat.runs.questions import Questions
from django_aiui.chat.store.leases import interrupted_notice
from django_aiui.chat.store.saves import Save
from django_aiui.chat.store.starts import Begun, Start
from django_aiui.db import query, retry_while_db_is_down
from django_aiui.media.reading import StoredFile
from django_aiui.providers import AgentSpec, ProviderError, RunContext, RunEvent, RunEventType
from django_aiui.providers.context import current_run
from django_aiui.providers.registry import load_provider

logger = logging.getLogger("django_aiui")

CONTENT = RunEventType.RUN_CONTENT
TURN = 2_000
"""Tokens that are taken from a provider before other chats get a turn, should it never wait."""


class LiveRun:
    def __init__(
        self, start: Start, agent: AgentSpec, begun: Begun, hub: Hub, on_pause: Callable[[], None]
    ) -> None:
        self.id = begun.reply.message_id
        ending = self._ending = Ending()
        self.feed = Feed(begun, hub, ending)
        self.questions = Questions(self.feed, ending, on_pause)
        self.ended = asyncio.Event()
        self._start, self._agent, self._begun, self._hub = start, agent, begun, hub
        afterwork = self._afterwork = Afterwork()
        self._channel = Channel(start, self.feed, self.questions, ending, afterwork.tool_ended)
        # Worded now, in the user's language, because other tasks end the run with them.
        self._hung = _("The agent stopped responding.")
        self._interrupted = interrupted_notice()

    def stop(self) -> None:
        self._ending.reach(Outcome("cancelled"))

    def time_out(self) -> None:
        detail = "No event within IDLE_TIMEOUT."
        self._ending.reach(Outcome("failed", error=self._hung, detail=detail))

    def interrupt(self) -> None:
        detail = "The server shut down."
        self._ending.reach(Outcome("interrupted", error=self._interrupted, detail=detail))

    async def live(self, store: Callable[[Save], Awaitable[bool]]) -> None:
        """Drive the provider, store the reply, and only then say that it has ended."""
        driver = asyncio.create_task(self._drive())
        try:
            await asyncio.shield(self._ending.outcome)
        except asyncio.CancelledError:  # The event loop is closing.
            self.interrupt()
        driver.cancel()
        try:
            await self._finish(self._ending.outcome.result(), store)
        finally:
            self.ended.set()

    async def afterwork(self) -> None:
        """Price the run and tell the host, once nobody waits for it."""
        await self._afterwork.finish(self.feed.reply, self._channel.usage)

    async def _drive(self) -> None:
        ending = self._ending
        try:
            self.feed.announce(self._begun.message)
            run = self._afterwork.run = await self._run_context()
            await self._take_events(run)
        except ProviderError as failure:
            ending.say(raised(failure))
        except (Exception, BaseExceptionGroup, SystemExit, asyncio.CancelledError) as failure:
            if ending.reached:
                return
            # The exception's own text may hold secrets, so only the admin gets it.
            cause = failure if isinstance(failure, ProviderMistake) else type(failure).__name__
            stack = "".join(traceback.format_tb(failure.__traceback__))
            logger.error("Run %s failed with %s\n%s", self.id, cause, stack)
            ending.say(ending.said or raised(failure))
        await self._channel.copied()
        ending.reach(ending.said or Outcome("completed"))

    async def _run_context(self) -> RunContext:
        session, message = self._begun.session, self._begun.message
        depth = session.message_count - 2
        return RunContext(
            user=self._start.user,
            session_id=session.key,
            thread_id=str(session.pk),
            run_id=self.id,
            agent=self._agent,
            channel=self._channel,
            history=await retry_while_db_is_down(query, read_past, session.pk, depth)
            if depth
            else [],
            attachments=[StoredFile(upload) for upload in message.attachments],
            page=self._start.page,
        )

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
        feed, ending, tokens = self.feed, self._ending, self.feed.tokens
        taken = 0
        try:
            async with ending.winding_down():
                async for event in events:
                    taken += 1
                    if ending.reached:
                        break
                    try:
                        token = event.token if event.type is CONTENT else None
                    except AttributeError:  # It is no event, as `_take` will say.
                        token = None
                    if type(token) is not str or ending.said:
                        await self._take(provider, event)
                    elif tokens and feed.lane is ANSWER:  # The path of nearly every token.
                        tokens.append(token)
                    elif token:
                        feed.add(token, ANSWER)
                    if taken % TURN == 0:
                        feed.flush()
                        await asyncio.sleep(0)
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

    async def _finish(self, outcome: Outcome, store: Callable[[Save], Awaitable[bool]]) -> None:
        feed, record = self.feed, self.feed.record
        self._channel.close(outcome.status)
        hint = outcome.hint if getattr(self._start.user, "is_staff", False) else ""
        error = f"{outcome.error} {hint}".strip()
        ended, end = feed.fold.ending(outcome.status, outcome.content, error)
        last = (
            [feed.channel_traffic("channel_response", ended.content), end]
            if ended.platform
            else [end]
        )
        ended.seq += len(last)
        record.error_detail = f"{outcome.hint}\n\n{outcome.detail}".strip()
        if usage := self._channel.usage:
            record.model = usage[-1].model
            record.input_tokens = sum(call.input_tokens for call in usage)
            record.output_tokens = sum(call.output_tokens for call in usage)
        if outcome.status == "cancelled" and (run := self._afterwork.run):
            record.estimated_tokens = estimated_tokens(run.history, self._begun.message, ended)
        try:
            stored = await retry_while_db_is_down(store, feed.final_save(ended))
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
