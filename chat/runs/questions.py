"""Pauses a run until its user answers."""

import asyncio
from collections.abc import Callable

from django_aiui.chat.messages.parts import ToolPart
from django_aiui.chat.runs.outcomes import Ending
from django_aiui.chat.runs.output import Feed
from django_aiui.chat.store.commands import UNANSWERED, Reply, expire_question, open_question
from django_aiui.conf import config
from django_aiui.db import query, retry_while_db_is_down


class Questions:
    """One is open at a time. Its answer comes through the run's row, which admits only one."""

    def __init__(self, feed: Feed, ending: Ending, on_pause: Callable[[], None]) -> None:
        self._feed = feed
        self._ending = ending
        self._on_pause = on_pause
        self._turn = asyncio.Lock()
        self._open: tuple[int, asyncio.Future[Reply]] | None = None

    async def ask(
        self, question: str, options: list[str], about: ToolPart | None = None
    ) -> str | None:
        feed, run_id = self._feed, self._feed.reply.message_id
        async with self._turn:
            number = None
            # The row must be ready before anyone sees the question; parts may come meanwhile.
            while not self._ending.reached and number != self._next_id():
                number = feed.fold.next_id
                await retry_while_db_is_down(query, open_question, run_id, number)
            if self._ending.reached or number is None:
                return None
            answered: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
            self._open = number, answered
            feed.publish(feed.fold.paused(question, options, about))
            self._on_pause()
            reply = UNANSWERED
            try:
                reply = await asyncio.wait_for(answered, config().ASK_TIMEOUT)
            except TimeoutError:
                reply = await retry_while_db_is_down(query, expire_question, run_id)
            except asyncio.CancelledError:
                if not self._ending.reached:  # The run goes on, and nobody would hear an answer.
                    await retry_while_db_is_down(query, expire_question, run_id)
                raise
            finally:
                self._open = None
                if not self._ending.reached:
                    feed.settle()
                    feed.publish(feed.fold.continued(reply["response"], reply["by"]))
            return reply["response"]

    def _next_id(self) -> int:
        self._feed.settle()
        return self._feed.fold.next_id

    def answer(self, number: int | None, reply: Reply) -> None:
        if self._open and self._open[0] == number and not self._open[1].done():
            self._open[1].set_result(reply)

    def close(self) -> None:
        if self._open:
            self.answer(self._open[0], UNANSWERED)
