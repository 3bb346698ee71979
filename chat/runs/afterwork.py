"""The work for a run that nobody waits for: the host's signals, and the run's price."""

import asyncio
import logging
from typing import Any

from django.dispatch import Signal

from django_aiui.chat import signals
from django_aiui.chat.messages.parts import ChatMessage, ToolPart
from django_aiui.chat.models import Run
from django_aiui.chat.runs.costs import Usage, store_cost
from django_aiui.db import hooks
from django_aiui.providers import RunContext

logger = logging.getLogger("django_aiui")


class Afterwork:
    def __init__(self) -> None:
        self.run: RunContext | None = None
        """The host hears nothing of a run that ends before it has one."""
        self._tasks: list[asyncio.Task[Any]] = []

    def tool_ended(self, card: ToolPart) -> None:
        self._signal(signals.tool_called, call=card)

    async def finish(self, reply: ChatMessage, usage: list[Usage]) -> None:
        self._signal(signals.run_finished, reply=reply)
        self.run = None  # It leads back here, and a cycle would wait for a full collection.
        if usage:
            self._tasks.append(asyncio.create_task(hooks(store_cost, reply.message_id, usage)))
        for result in await asyncio.gather(*self._tasks, return_exceptions=True):
            if isinstance(result, Exception):
                logger.error("Work after run %s failed", reply.message_id, exc_info=result)

    def _signal(self, signal: Signal, **arguments: Any) -> None:
        if self.run and signal.has_listeners(Run):
            sending = hooks(signal.send_robust, Run, run=self.run, **arguments)
            self._tasks.append(asyncio.create_task(sending))
