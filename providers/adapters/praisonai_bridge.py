"""The thread in which a PraisonAI agent runs, and its way back to the run's loop."""

from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from asgiref.sync import sync_to_async
from django.db import connections

from django_aiui.providers.adapters.base import Escape, Job
from django_aiui.providers.agent.messages import Json, as_parts
from django_aiui.providers.events import RunEvent, RunEventType

_TEAM_TYPES = {
    RunEventType(kind.removeprefix("team_")): kind
    for kind in RunEventType
    if kind.startswith("team_")
}


async def in_own_thread(work: Callable[[], Any]) -> Any:
    """An agent waits for its tools, so in their pool enough agents would wait for ever."""

    def run() -> Any:
        try:
            return work()
        except Escape as escape:
            raise escape.error from None
        finally:
            connections.close_all()

    thread = ThreadPoolExecutor(1, thread_name_prefix="aiui-praisonai")
    try:
        return await sync_to_async(run, thread_sensitive=False, executor=thread)()
    finally:
        thread.shutdown(wait=False)


class Bridge:
    """One run, as the thread of its agents sees it."""

    def __init__(self, job: Job, messages: list[Json], memory_is_scoped: bool) -> None:
        self.job = job
        *self.history, last = messages
        parts = as_parts(last["content"])
        self.prompt = "\n\n".join(part["text"] for part in parts if "text" in part)
        self.images = [part for part in parts if "text" not in part]
        self.memory_is_scoped = memory_is_scoped
        self.failure: Exception | None = None
        self._pending: set[Future[Any]] = set()
        self._stopped = False

    def stop(self) -> None:
        self._stopped = True
        for future in list(self._pending):
            future.cancel()

    def wait(self, work: Coroutine[Any, Any, Any]) -> Any:
        """Await `work` on the run's loop. Once the run has stopped, the agent is unwound."""
        if self._stopped:
            work.close()
            raise Escape(CancelledError())
        future = self.job.submit(work)
        self._pending.add(future)
        if self._stopped:
            future.cancel()
        try:
            return future.result()
        except CancelledError as error:
            raise Escape(error) from None
        finally:
            self._pending.discard(future)


@dataclass
class Voice:
    """The run's channel as one agent has it: a team member's events carry its name."""

    job: Job
    member: str

    async def emit(self, event: RunEvent) -> None:
        if self.member and (kind := _TEAM_TYPES.get(event.type)):
            event = replace(event, type=kind, agent_name=self.member)
        await self.job.emit(event)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.job.run.channel, name)
