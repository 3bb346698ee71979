"""Names what a provider's author got wrong, in words that are safe to log."""

from collections.abc import AsyncIterator, Coroutine
from inspect import signature
from typing import Any

from django_aiui.providers import BaseProvider, RunEvent, RunEventType


class ProviderMistake(Exception):
    """Its text has names of classes, and nothing from a message."""

    def __init__(self, provider: BaseProvider, fault: str) -> None:
        super().__init__(f"{type(provider).__qualname__}.run() {fault}.")


def events_of(provider: BaseProvider, message: str, **context: Any) -> AsyncIterator[RunEvent]:
    try:
        events: Any = provider.run(message, **context)
    except TypeError:
        try:
            signature(provider.run).bind(message, **context)
        except TypeError:
            fault = "must take (message, *, session_id=None, agent_name=None, **context)"
            raise ProviderMistake(provider, fault) from None
        raise
    if hasattr(events, "__aiter__"):
        return events
    if isinstance(events, Coroutine):
        events.close()
    fault = "must be an async generator: an `async def` that yields each RunEvent"
    raise ProviderMistake(provider, fault)


def type_of(provider: BaseProvider, event: Any) -> RunEventType:
    """Any class with a `RunEvent`'s fields will do, such as PraisonAIUI's own."""
    if not (hasattr(event, "type") and hasattr(event, "token")):
        fault = f"yielded a {type(event).__name__}, not a RunEvent. Text is RunEvent.text(token)"
        raise ProviderMistake(provider, fault)
    try:
        return RunEventType(event.type)
    except ValueError:
        raise ProviderMistake(provider, "yielded an event whose type is no RunEventType") from None
