"""Replies that go on until the test says otherwise, and ways to follow them."""

import asyncio
import itertools
import json
import random
from io import BytesIO
from pathlib import Path

from PIL import Image

from django_aiui.chat.live.frames import END_TYPES
from django_aiui.providers import RunEvent
from django_aiui.providers.context import current_run
from tests.chat.plays import counted
from tests.harness.mirror import Mirror
from tests.harness.plays import play
from tests.harness.processes import until

PACE = 0.02
TOKENS = [" ", " word", "\n\n", "**", "`", "é", "😀", "<b>", "- "]


async def _count_until(gate, record):
    with open(record, "w", buffering=1) as yielded:
        for number in itertools.count(1):
            yield RunEvent.text(f"{number} ")
            print(number, file=yielded)
            await asyncio.sleep(PACE)
            if Path(gate).exists():
                return


class Counting:
    """A reply that counts until `finish`, and keeps its own record of how far it got."""

    _names = itertools.count()

    def __init__(self, folder):
        name = next(self._names)
        self._gate, self._record = folder / f"gate{name}", folder / f"record{name}"
        self._record.touch()
        self.message = play(_count_until, gate=str(self._gate), record=str(self._record))

    @property
    def reached(self):
        return self._record.read_text().count("\n")

    @property
    def text(self):
        return counted(self.reached)

    def wait_for(self, more):
        goal = self.reached + more
        until(lambda: self.reached >= goal, timeout=60)

    def finish(self):
        self._gate.touch()


async def ramble(seed, record):
    """Random tokens at a random pace. At its end it adds what it had yielded to `record`."""
    chance, said = random.Random(seed), ""
    try:
        for _ in range(chance.choice([0, 3, 30, 60])):
            yield RunEvent.text(token := chance.choice(TOKENS) + str(chance.randrange(100)))
            said += token
            await asyncio.sleep(chance.choice([0, 0, 0.002, 0.02]))
            if chance.random() < 0.02:
                yield RunEvent.tool_completed("look", len(said))
    finally:
        with open(record, "a") as file:
            file.write(json.dumps([current_run.get().run_id, said]) + "\n")


def noise(side, seed=0):
    """A PNG that does not compress."""
    pixels = random.Random(seed).randbytes(side * side * 3)
    Image.frombytes("RGB", (side, side), pixels).save(file := BytesIO(), "PNG")
    return file.getvalue()


def begin(client, content, session_id="s"):
    """Start a run that nobody waits for, and give its id."""
    body = {"content": content, "session_id": session_id, "wait": False}
    return client.post("api/chat/send", json=body).raise_for_status().json()["run_id"]


class Tab:
    """A socket on one session, with what it has been told so far."""

    def __init__(self, client, session_id="s", **options):
        self.socket = client.socket(**options)
        self.frames = [self.socket.subscribe(session_id)]
        self._mirror = Mirror(self.frames)

    @property
    def messages(self):
        return self._mirror.messages

    @property
    def reply(self):
        return self.messages[-1] if self.messages else {"status": None, "content": ""}

    def until(self, condition, timeout=30):
        while not condition(self.reply):
            self.frames.append(frame := self.socket.receive(timeout))
            if frame["type"] == "error":
                assert frame["code"] == "no_active_run", frame  # A stop may come too late.
            else:
                self._mirror.take(frame)
        return self.reply

    def until_text(self, text="1 "):
        return self.until(lambda reply: text in reply["content"])

    def until_status(self, status):
        return self.until(lambda reply: reply["status"] == status)

    def until_end(self, timeout=30):
        """The reply, once its end frame has come."""
        return self.until(lambda reply: self.frames[-1]["type"] in END_TYPES, timeout)
