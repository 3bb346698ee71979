from typing import get_args

import pytest

from django_aiui.chat.messages.protocol import ServerFrame
from tests.client.plays import ask, count, everything, huge, shuffled
from tests.harness.plays import play

ANSWER = "chat.answer(chat.getSnapshot().messages.at(-1).message_id, %d, 'Yes')"


def answer(rig):
    reply = rig.until("last?.status == 'paused'")["messages"][-1]
    rig.run(ANSWER % reply["parts"][-1]["id"])


def test_every_frame_type_folds_to_history_from_the_start_and_from_any_later_point(rig, alice):
    rig.run("""() => {
      window.late = [];
      chat.onFrame((frame) => frame.seq % 4 == 1 && late.push(connect()));
    }""")
    rig.send(play(everything))
    assert rig.until("last?.status == 'paused'")["messages"][-1]["content"] == "Hello world 🌍"
    answer(rig)
    state = rig.until(
        "!s.running && late.every((c) => c.getSnapshot().messages[1]?.status == 'completed')"
    )

    history = alice.history()
    assert state["messages"] == history
    assert history[1]["content"] == "Another ending"
    late = rig.run(
        "late.map((client) => JSON.parse(JSON.stringify(client.getSnapshot().messages)))"
    )
    assert len(late) > 8
    assert all(messages == history for messages in late)
    assert len(rig.frames("snapshot")) == 1
    types = {t for shape in get_args(ServerFrame) for t in get_args(shape.__annotations__["type"])}
    assert types - {frame["type"] for frame in rig.frames()} == {
        *("run_error", "run_cancelled", "error", "pong", "session_deleted"),
        *("channel_message", "channel_response"),
    }


def test_events_in_any_order_fold_to_history(rig, alice):
    for seed in range(20):
        state = rig.say(play(shuffled, seed=seed))
        assert state["messages"] == alice.history(), seed
    assert {message["status"] for message in state["messages"]} == {"completed", "failed"}
    assert len(rig.frames("snapshot")) == 1


def test_elements_are_pending_until_the_reply_ends(rig):
    rig.send(play(ask))
    pending = rig.until("last?.status == 'paused'")["pendingElements"]
    assert [element["alt"] for element in pending] == ["A boat"]
    answer(rig)
    state = rig.until("!s.running")
    assert (state["pendingElements"], state["messages"][-1]["elements"]) == ([], pending)


def test_a_frame_replaces_only_the_reply(rig):
    rig.say(play(count, to=1))
    rig.run("""() => {
      window.states = [];
      chat.onFrame(({ type }) => type == "run_content" && states.push(chat.getSnapshot()));
    }""")
    rig.say(play(count, to=30))
    distinct = rig.run("""[
      (s) => s.messages[1], (s) => s.messages[2], (s) => s.outbox, (s) => s.pendingElements,
      (s) => s.messages[3],
    ].map((pick) => new Set(states.map(pick)).size)""")
    assert distinct == [1, 1, 1, 1, len(rig.frames("run_content")) - 1]


def test_edits_and_regenerations_branch_as_history_does(rig, alice):
    for to in (1, 2, 3):
        messages = rig.say(play(count, to=to))["messages"]
    messages = rig.say(play(count, to=4), editOf=messages[2]["message_id"])["messages"]
    assert messages == alice.history()
    assert len(messages) == 4

    rig.run("id => chat.regenerate(id)", messages[1]["message_id"])
    messages = rig.until("!s.running")["messages"]
    assert messages == alice.history()
    assert [len(message["siblings"]) for message in messages] == [0, 2]


def test_the_first_send_starts_a_session_and_open_switches_between_them(open_rig, alice):
    alice.say(play(count, to=2), "other")
    rig = open_rig(alice).connect("{sessionId: null}")
    state = rig.say(play(count, to=1))
    assert state["messages"] == alice.history(state["sessionId"])
    assert state["title"] == alice.get(f"sessions/{state['sessionId']}").json()["title"]

    rig.run("chat.open('other')")
    assert rig.until("last")["messages"] == alice.history("other")
    alice.delete("sessions/other").raise_for_status()
    assert rig.until("!s.sessionId")["messages"] == []


def test_older_messages_load_in_front(open_rig, alice):
    for _ in range(27):
        alice.say(play(count, to=0))
    rig = open_rig(alice).connect()
    assert rig.state["hasMore"]
    assert (
        rig.run("Promise.all([chat.loadOlder(), chat.loadOlder()]).then((p) => p.flat().length)")
        == 4
    )
    assert (rig.state["messages"], rig.state["hasMore"]) == (alice.history(limit=100), False)


@pytest.mark.parametrize("joins_late", [False, True])
def test_what_outgrew_a_frame_is_fetched_whole(open_rig, alice, joins_late):
    if joins_late:
        alice.say(play(huge))
    rig = open_rig(alice).connect()
    if not joins_late:
        rig.send(play(huge))
    state = rig.until("chat.frames.at(-1).type == 'message_loaded'")
    assert state["messages"] == alice.history()


def test_with_html_the_frames_bring_patches(open_rig, alice):
    rig = open_rig(alice).connect("{html: true}")
    messages = rig.say(play(count, to=3))["messages"]
    assert all(frame["html"] for frame in rig.frames("run_content"))
    assert ["html" in message for message in messages] == [True, False]
