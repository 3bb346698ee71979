"""What the server runs for these tests."""

import asyncio
import base64
import io
import random
from pathlib import Path

from PIL import Image

from django_aiui.chat.messages.parts import Part, part_type
from django_aiui.providers import RunEvent, RunEventType
from django_aiui.providers.context import current_run


def picture(colour):
    Image.new("RGB", (40, 30), colour).save(file := io.BytesIO(), "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def event(type, **fields):
    return RunEvent(RunEventType(type), **fields)


def member_events(name):
    for type, fields in [
        ("run_started", {}),
        ("reasoning_started", {}),
        ("reasoning_step", {"step": "Plan"}),
        ("reasoning_completed", {}),
        ("run_content", {"token": "Draft"}),
        ("tool_call_started", {"name": "look", "args": {"for": name}}),
        ("tool_call_completed", {"name": "look", "result": [1, 2]}),
        ("memory_update_started", {}),
        ("memory_update_completed", {"extra_data": {"memory_data": {"by": name}}}),
    ]:
        yield event(f"team_{type}", agent_name=name, **fields)


def all_events():
    return [
        RunEvent.reasoning("Let me "),
        event("reasoning_step", step="A paragraph"),
        RunEvent.text("Hello "),
        RunEvent.narration("Drawing"),
        RunEvent.tool_started("draw", {"what": "bo"}, "a"),
        event(
            "tool_call_started",
            name="draw",
            args={"what": "boat"},
            tool_call_id="a",
            extra_data={"has_complete_args": True},
        ),
        RunEvent.tool_started("stock", {"item": "pen"}, "b"),
        RunEvent.tool_completed("stock", None, "b", error="Closed"),
        RunEvent.element({"id": "one", "type": "image", "url": picture("red")}),
        RunEvent.tool_completed(
            "draw", {"elements": [{"id": "two", "type": "image", "url": picture("blue")}]}, "a"
        ),
        RunEvent.element({"id": "two", "type": "image", "url": picture("green"), "alt": "New"}),
        RunEvent.element({"id": "two", "type": "image", "url": picture("red")}),
        RunEvent.element({"type": "code", "content": "x = 1", "language": "python"}),
        RunEvent.sources("boats", [{"name": "Atlas", "url": "https://example.com/"}]),
        event("memory_update_started"),
        event("updating_memory", extra_data={"memory_data": {"likes": "boats"}}),
        event("memory_update_completed"),
        *member_events("writer"),
        event("team_run_completed", agent_name="writer", content="Final"),
        *member_events("critic"),
        event("team_run_error", agent_name="critic", error="Gave up"),
        event("team_run_cancelled", agent_name="idler"),
        RunEvent.tool_started("never_ends"),
        RunEvent.text("world 🌍"),
    ]


@part_type
class Parcel(Part):
    type: str = "post.parcel"
    place: str


async def everything():
    parcels = [RunEvent.part(Parcel(place=place), key="parcel") for place in ("Depot", "Van")]
    for each in (*all_events(), *parcels):
        yield each
        await asyncio.sleep(0.01)
    await current_run.get().channel.ask("Go on?", ["Yes", "No"])
    yield RunEvent.completed("Another ending")


async def shuffled(seed):
    chance = random.Random(seed)
    for each in chance.choices(all_events(), k=40):
        yield each
    yield chance.choice([RunEvent.completed(), RunEvent.completed("End"), RunEvent.failed("No")])


async def count(to, gate=None):
    """Streams the numbers below `to`. With `gate`, it holds halfway until that file exists."""
    for number in range(to):
        while gate and number == to // 2 and not Path(gate).exists():
            await asyncio.sleep(0.02)
        yield RunEvent.text(f"{number} ")
        await asyncio.sleep(0.01)


def counted(to):
    return "".join(f"{number} " for number in range(to))


async def ask():
    yield RunEvent.text("Here is a boat.")
    yield RunEvent.element({"type": "image", "url": picture("blue"), "alt": "A boat"})
    answer = await current_run.get().channel.ask("Keep it?", ["Yes", "No"])
    yield RunEvent.text(f"You said {answer}.")


async def huge():
    yield RunEvent.tool_started("read", {"text": "x" * 1_200_000})
    yield RunEvent.completed("word " * 10)


def nobody(user):
    return False
