import pytest

from benchmarks.soak import soak


@pytest.mark.parametrize("name", ["pubsub", "sqlite"])
def test_each_reply_of_a_short_soak_is_what_was_yielded(deployments, name):
    counts = soak(deployments[name], turns=160)
    assert counts["completed"] + counts["cancelled"] == 160
    assert counts["cancelled"] and counts["disconnect"]
