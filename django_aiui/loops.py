"""Keeps one instance of a service for each event loop."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from typing import Generic, Protocol, TypeVar


class Service(Protocol):
    async def serve(self) -> None:
        """Run until cancelled, which a loop does to its tasks before it closes."""


S = TypeVar("S", bound=Service)


class PerLoop(Generic[S]):
    """Call it to get the running loop's instance, which is made and started on first use."""

    def __init__(self, make: Callable[[], S]) -> None:
        self._make = make
        self._running: dict[asyncio.AbstractEventLoop, tuple[S, asyncio.Task[None]]] = {}

    def __call__(self) -> S:
        loop = asyncio.get_running_loop()
        if loop not in self._running:
            service = self._make()
            # An empty context, or the service would keep the first caller's user and tenant.
            task = loop.create_task(service.serve(), context=Context())
            task.add_done_callback(lambda _task: self._running.pop(loop))
            self._running[loop] = service, task
        return self._running[loop][0]

    def call_each(self, function: Callable[[S], None]) -> None:
        """From any thread, have each loop call `function` with its instance."""
        for loop, (service, _task) in list(self._running.items()):
            with suppress(RuntimeError):  # The loop has just closed.
                loop.call_soon_threadsafe(function, service, context=Context())
