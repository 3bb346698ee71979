"""An ended run is freed at once. Cycles would make full collections pause every live reply."""

import gc

import pytest

from django_aiui.chat.api.follower import Follower
from django_aiui.chat.runs.output import Feed
from django_aiui.providers import RunContext
from django_aiui.testing import arun_turn
from tests.doors.plays import Rich


def alive():
    return sum(type(each) in (Feed, Follower, RunContext) for each in gc.get_objects())


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


async def test_turns_leave_nothing_for_the_collector(user, no_collector):
    before = alive()
    for _ in range(10):
        reply = await arun_turn("Hi", user=user, provider=Rich())
    assert reply.status == "completed"
    assert alive() - before < 10  # The last turn may still be held by a timer.
