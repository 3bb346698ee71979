"""Frames up to any point, plus those of a stream that resumes there, equal the stored reply."""

import asyncio
import json
from uuid import uuid4

from hypothesis import given, settings
from hypothesis import strategies as st

from django_aiui.chat.live.progress import Progress
from django_aiui.chat.live.stream import RunStream
from django_aiui.chat.messages.protocol import message_json
from django_aiui.chat.owners import Owner
from django_aiui.chat.requests import Chat
from django_aiui.chat.runs.engine import engine
from django_aiui.chat.store.starts import RunRequest
from tests.api.streams import folded
from tests.chat.test_invariant import ENDS, STEPS, Audience


async def read(stream):
    return [(json.loads(frame.text()), str(stream.progress)) async for frame in stream]


class Resuming(Audience):
    """Where a subscriber would join, a stream resumes from half of what has been seen."""

    def __init__(self, owner, key):
        super().__init__(owner, key)
        self.seen, self.resumed = [], []

    def resume(self, seen):
        async def whole():
            return seen + await read(
                RunStream(engine().broker, self.owner, self.key, Progress.parse(seen[-1][1]))
            )

        self.resumed.append(asyncio.create_task(whole()))

    def join(self):
        if self.seen:
            self.resume(self.seen[: len(self.seen) // 2 + 1])
        self.syncs.append(asyncio.create_task(asyncio.sleep(0.01)))


async def views_of(owner, steps):
    audience = Resuming(owner, key := uuid4().hex)
    audience.steps = steps
    stream = await engine().start_stream(
        RunRequest(owner, Chat(content="Go", session_id=key), provider=audience)
    )
    async for frame in stream:
        audience.seen.append((json.loads(frame.text()), str(stream.progress)))
    for cut in range(1, len(audience.seen) + 1):
        audience.resume(audience.seen[:cut])
    return await asyncio.gather(*audience.resumed), await engine().reply(owner, stream.run_id)


def test_resuming_at_any_frame_during_or_after_a_run_gives_the_stored_reply(user, request):
    request.getfixturevalue("settings").AIUI = {"LIMITS": {"messages_per_minute": None}}

    @settings(max_examples=100)
    @given(st.lists(STEPS, max_size=12), ENDS)
    def holds(steps, end):
        views, reply = asyncio.run(views_of(Owner.of_user(user), [*steps, end]))
        for view in views:
            assert folded(frame for frame, _id in view) == message_json(reply)

    holds()
