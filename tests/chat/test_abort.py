import asyncio

import pytest

from django_aiui.chat.models import Run
from django_aiui.providers import RunEvent
from tests.chat.plays import hang, script, started
from tests.harness.client import text_of
from tests.harness.plays import play
from tests.harness.processes import until


@pytest.mark.parametrize("via", ["socket", "rest"])
@pytest.mark.parametrize("by", ["session_id", "run_id"])
def test_stop_cancels_the_provider_and_keeps_the_text(alice, tmp_path, via, by):
    socket, marker = alice.socket(), tmp_path / "cancelled"
    socket.send(
        "chat", content=play(hang, events=["So", " far"], marker=str(marker)), session_id="s"
    )
    frames = socket.until("run_content")
    target = {by: frames[0][by]}
    if via == "socket":
        socket.send("chat_abort", **target)
    else:
        answer = alice.post("api/chat/abort", json=target).json()
        assert answer == {"status": "aborted", "run_id": frames[0]["run_id"]}
    frames += socket.until_end()
    assert (text_of(frames), frames[-1]["type"]) == ("So far", "run_cancelled")
    reply = alice.history()[-1]
    assert (reply["content"], reply["status"]) == ("So far", "cancelled")
    until(marker.exists)
    assert alice.say(script("Next"))["status"] == "completed"


def test_stop_right_after_the_send_still_stops(alice):
    socket = alice.socket()
    socket.send("chat", content=play(hang), session_id="s")
    socket.send("chat_abort", session_id="s")
    socket.send("chat", content=script("Next"), session_id="s")
    assert [frame["type"] for frame in socket.until_end()] == ["run_started", "run_cancelled"]
    assert text_of(socket.until_end()) == "Next"


def test_stop_during_a_tool_cancels_its_card(alice):
    socket = alice.socket()
    socket.send("chat", content=play(hang, events=[started("slow")]), session_id="s")
    socket.until("tool_call_started")
    socket.send("chat_abort", session_id="s")
    card, end = socket.until_end()
    assert (card["status"], end["type"]) == ("cancelled", "run_cancelled")
    assert alice.history()[-1]["toolCalls"][0]["status"] == "cancelled"


async def stubborn():
    yield RunEvent.text("Kept")
    try:
        await asyncio.Event().wait()
    except asyncio.CancelledError:
        yield RunEvent.tool_started("later")


def test_a_provider_that_ignores_the_stop_is_not_heard(alice):
    socket = alice.socket()
    socket.send("chat", content=play(stubborn), session_id="s")
    socket.until("run_content")
    socket.send("chat_abort", session_id="s")
    assert [frame["type"] for frame in socket.until_end()] == ["run_cancelled"]
    assert alice.history()[-1]["toolCalls"] == []


def test_nobody_stops_another_users_run(site, alice):
    run = alice.post(
        "api/chat/send", json={"content": play(hang), "session_id": "s", "wait": False}
    )
    for target in ({"run_id": run.json()["run_id"]}, {"session_id": "s"}):
        answer = site.client().post("api/chat/abort", json=target).json()
        assert answer == {"status": "no_active_run", "run_id": None}
    assert Run.objects.live().filter(stop_requested=False).exists()


def test_any_text_may_stand_for_a_run_id(alice):
    sent = {"content": play(hang), "session_id": "s", "wait": False}
    run_id = alice.post("api/chat/send", json=sent).json()["run_id"]
    unknown = alice.post("api/chat/abort", json={"run_id": "run-7"}).json()
    assert unknown == {"status": "no_active_run", "run_id": None}
    blank = alice.post("api/chat/abort", json={"run_id": "", "session_id": "s"}).json()
    assert blank == {"status": "aborted", "run_id": run_id}
