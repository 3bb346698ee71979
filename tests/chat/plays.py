"""Replies that several test modules play."""

import asyncio
from pathlib import Path

from django_aiui.providers import RunEvent, RunEventType
from django_aiui.providers.context import current_run
from tests.harness.plays import play


async def _events(events):
    for event in events:
        if isinstance(event, str):
            yield RunEvent.text(event)
        else:
            yield RunEvent(**{**event, "type": RunEventType(event["type"])})


def script(*events):
    """A message whose reply is these events: a token, or a `RunEvent`'s fields."""
    return play(_events, events=events)


def started(name, args=None, id=None, **fields):
    return {"type": "tool_call_started", "name": name, "args": args, "tool_call_id": id, **fields}


def completed(name, result, id=None, **fields):
    return {
        "type": "tool_call_completed",
        "name": name,
        "result": result,
        "tool_call_id": id,
        **fields,
    }


async def count(to, pause=0.01):
    for number in range(1, to + 1):
        yield RunEvent.text(f"{number} ")
        await asyncio.sleep(pause)


def counted(to):
    return "".join(f"{number} " for number in range(1, to + 1))


async def hang(events=(), marker=None):
    """The events, and then nothing. The file `marker` is made when it is cancelled."""
    try:
        async for event in _events(events):
            yield event
        await asyncio.Event().wait()
    finally:
        if marker:
            Path(marker).touch()


async def recall():
    """Says what it was told of the conversation."""
    run = current_run.get()
    yield RunEvent.text("|".join(f"{past.role}:{past.content}" for past in run.history))
