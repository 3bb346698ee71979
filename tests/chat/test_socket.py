from django_aiui.providers import RunEvent
from tests.harness.client import text_of
from tests.harness.plays import play


async def hi():
    yield RunEvent.text("a")
    yield RunEvent.tool_started("x", {"a": 1})
    yield RunEvent.tool_completed("x", 3)
    yield RunEvent.text("b")


def test_it(alice):
    s = alice.socket(html=True)
    f = s.chat(play(hi))
    print(f)
    assert text_of(f) == "ab"
    assert alice.history()[1]["content"] == "ab"
    assert alice.say("2+2")["status"] == "completed"
    assert len(alice.socket().subscribe()["messages"]) == 4
