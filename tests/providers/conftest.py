from functools import partial

import pytest

from django_aiui.providers.agent import BuiltinAgent
from django_aiui.testing import run_turn


@pytest.fixture
def builtin(model, user):
    """`builtin(*turns, **options)` scripts the model, and gives a function that sends a message."""

    def make(*turns, **options):
        model.play(turns[0] if turns and callable(turns[0]) else turns)
        agent = BuiltinAgent(**{"model": "scripted", "base_url": model.url, **options})
        return partial(run_turn, user=user, provider=agent, session_id="s")

    return make
