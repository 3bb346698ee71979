"""Replies that the API tests play."""

import asyncio
from pathlib import Path

from django_aiui.providers import BaseProvider, RunEvent, RunEventType
from django_aiui.providers.context import current_run
from tests.media.samples import data_url, picture

IMAGE = {"type": "image", "url": data_url(picture())}


async def rich():
    """Reasoning, text, two tools and an image."""
    yield RunEvent.reasoning("Let me ")
    yield RunEvent.reasoning("look.")
    yield RunEvent.text("One ")
    yield RunEvent.text("moment. ")
    yield RunEvent.tool_started("stock", {"item": "pen"}, "a")
    yield RunEvent.tool_started("draw", {"what": "pen"}, "b")
    yield RunEvent.tool_completed("draw", IMAGE, "b")
    yield RunEvent.tool_completed("stock", {"left": 4}, "a")
    yield RunEvent.text("There are ")
    yield RunEvent.text("4 🖊.")


async def gated(gate, times=1):
    """Says "before ", and "after" once the file `gate` exists."""
    yield RunEvent.text("before ")
    while not Path(gate).exists():
        await asyncio.sleep(0.02)
    for _ in range(times):
        yield RunEvent.text("after")


async def flood(megabytes):
    """It has a part that only a snapshot can mend."""
    yield RunEvent(RunEventType.MEMORY_UPDATE_COMPLETED)
    for number in range(megabytes * 10):
        yield RunEvent.text(f"{number:<100000}")
        await asyncio.sleep(0)


async def asking():
    """Asks for an approval, and then a question."""
    channel = current_run.get().channel
    yield RunEvent.text("Checking. ")
    yield RunEvent.tool_started("refund", {"order": 7}, "r")
    approved = await channel.approve("r")
    yield RunEvent.tool_completed("refund", "refunded" if approved else "denied", "r")
    colour = await channel.ask("Which colour?", ["Red", "Blue"])
    yield RunEvent.text(f"{approved} {colour}")


async def failing():
    yield RunEvent.text("Half")
    raise KeyError("secret-dsn")


class Rich(BaseProvider):
    def run(self, message, **context):
        return rich()


class Unwell(Rich):
    async def health(self):
        return {"status": "error", "detail": "secret-dsn"}
