import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from django_aiui.chat.models import Message, Session
from tests.chat.plays import count, counted, hang, script
from tests.harness.client import of_type, text_of
from tests.harness.mirror import Mirror
from tests.harness.plays import play
from tests.harness.processes import until


def test_a_chat_has_one_start_its_tokens_and_one_end(alice):
    frames = alice.socket().chat(
        script({"type": "run_started"}, "Hello", " ", "None", {"type": "run_completed"}, "late")
    )
    assert frames[0]["type"] == "run_started"
    assert {frame["type"] for frame in frames[1:-1]} == {"run_content"}
    assert [frame["seq"] for frame in frames] == list(range(1, len(frames) + 1))
    assert {(frame["session_id"], frame["run_id"]) for frame in frames} == {
        ("s", frames[0]["run_id"])
    }
    assert text_of(frames) == frames[-1]["content"] == "Hello None"
    assert [message["content"] for message in alice.history()][1:] == ["Hello None"]


def test_tokens_are_batched_but_the_first_goes_alone(alice):
    frames = of_type(alice.socket().chat(play(count, to=3000, pause=0)), "run_content")
    assert frames[0]["token"] == "1 "
    assert text_of(frames) == counted(3000)
    assert len(frames) < 100


def test_only_a_socket_that_asks_gets_html(alice):
    plain, drawn = alice.socket(), alice.socket(html=True)
    plain.subscribe()
    frames = drawn.chat(script("**bold**"))
    assert all("html" in frame for frame in frames)
    assert "<strong>bold</strong>" in json.dumps(frames)
    assert not any("html" in frame for frame in plain.until_end())


def test_a_run_outlives_its_socket_and_each_tab_sees_each_number_once(alice):
    def past(number):
        return lambda frame: f"{number} " in frame.get("token", "")

    first = alice.socket()
    first.send("chat", content=play(count, to=300), session_id="s")
    first.until(past(100))
    first.close()
    reloaded = alice.socket()
    seen = [reloaded.subscribe()]
    assert seen[0]["messages"][-1]["status"] == "running"
    second_tab = alice.socket()
    mirrors = [Mirror([second_tab.subscribe(), *second_tab.until_end()])]
    mirrors.append(Mirror([*seen, *reloaded.until_end()]))
    history = alice.history()
    assert history[-1]["content"] == counted(300)
    assert [mirror.messages for mirror in mirrors] == [history, history]


def test_a_session_can_be_watched_before_it_exists(alice):
    tab = alice.socket()
    assert tab.subscribe()["messages"] == []
    alice.say(script("Hi"))
    assert Mirror(tab.until_end()).messages == alice.history()


def test_a_second_send_is_busy_and_stores_nothing(alice):
    socket = alice.socket()
    socket.send("chat", content=play(hang, events=["a"]), session_id="s")
    socket.until("run_content")
    refusal = socket.chat("Again", client_id="c2")[-1]
    assert (refusal["code"], refusal["session_id"], refusal["client_id"]) == ("busy", "s", "c2")
    assert alice.post("api/chat/send", json={"content": "x", "session_id": "s"}).status_code == 409
    assert Message.objects.count() == 2


@pytest.mark.parametrize("session_id", ["s", None])
def test_a_repeated_client_id_is_not_run_twice(alice, session_id):
    first = alice.socket().chat(script("Once"), session_id, client_id="c1")
    again = alice.socket()
    again.send("chat", content=script("Once"), session_id=session_id, client_id="c1")
    snapshot = again.receive()
    assert (snapshot["client_id"], snapshot["session_id"]) == ("c1", first[0]["session_id"])
    assert alice.say("Other", session_id, client_id="c1")["run_id"] == first[0]["run_id"]
    assert Message.objects.count() == 2


def test_two_users_may_have_one_session_id(site):
    one, two = site.client(), site.client()
    listener = two.socket()
    listener.subscribe("mine")
    one.say(script("For one"), "mine")
    assert two.get("api/chat/history/mine").status_code == 404
    two.say(script("For two"), "mine")
    assert text_of(listener.until_end()) == "For two"
    assert Session.objects.filter(key="mine").count() == 2


@pytest.mark.parametrize(
    ("sent", "code", "cause"),
    [
        ("not json", "invalid", "JSON"),
        (b"\xff\x00", "invalid", "JSON"),
        ("[" * 100_000, "invalid", "JSON"),
        ("[1]", "invalid", "dictionary"),
        ('{"content": "x"}', "invalid", "type"),
        ('{"type": "dance"}', "invalid", "dance"),
        ('{"type": "chat", "content": 5}', "invalid", "content"),
        ('{"type": "chat", "content": " \\u0000"}', "invalid", "empty"),
        ('{"type": "chat", "content": "x", "session_id": "a/b"}', "invalid", "session_id"),
        ('{"type": "chat", "content": "x", "session_id": "a\\n"}', "invalid", "session_id"),
        ('{"type": "chat", "content": "x", "agent_name": "nobody"}', "unknown_agent", "nobody"),
        ('{"type": "chat", "content": "x", "context": "forged"}', "invalid", "Reload"),
        ('{"type": "chat_abort"}', "invalid", "session_id or a run_id"),
        ('{"type": "chat_abort", "session_id": "s"}', "no_active_run", "no reply"),
        (json.dumps({"type": "chat", "content": "x" * 100_001}), "too_long", "100,000"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_frame_is_refused_and_the_socket_stays_open(alice, sent, code, cause):
    socket = alice.socket()
    socket.connection.send(sent)
    refusal = socket.receive()
    assert (refusal["type"], refusal["code"]) == ("error", code)
    assert cause in refusal["error"]
    socket.send("ping")
    assert socket.receive() == {"type": "pong"}
    assert not Session.objects.exists()


ANY_TEXT = st.text(st.characters(codec=None), max_size=8)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | ANY_TEXT | st.uuids().map(str),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(ANY_TEXT, inner, max_size=2),
    max_leaves=3,
)
FIELDS = ["content", "session_id", "run_id", "agent_name", "client_id", "attachment_ids", "edit_of"]
FIELDS += ["message_id", "response", "part_id", "context"]


def test_no_frame_breaks_the_socket(start_site):
    site = start_site({"LIMITS": {"messages_per_minute": None}})
    socket = site.client().socket()

    @settings(max_examples=300)
    @given(
        st.sampled_from(
            ["chat", "regenerate", "subscribe", "unsubscribe", "chat_abort", "ask_response"]
        ),
        st.dictionaries(st.sampled_from(FIELDS), VALUES | st.just("s"), max_size=4),
    )
    def survives(type, fields):
        socket.send(type, **fields)
        socket.send("ping")
        assert all(frame.get("code") != "unavailable" for frame in socket.until("pong"))

    survives()
    assert "Traceback" not in site.log


def test_the_longest_message_fits_in_its_frames(alice):
    content = "\U0001f600<" * 50_000
    socket = alice.socket(html=True)
    socket.connection.send(
        json.dumps({"type": "chat", "content": content, "session_id": "s"}, ensure_ascii=False)
    )
    assert socket.until_end()[-1]["type"] == "run_completed"
    assert alice.history()[0]["content"] == content
    assert alice.socket(html=True).subscribe()["messages"]


def test_deleting_a_session_mid_run_stops_it_and_tells_its_watchers(alice, tmp_path):
    socket, marker = alice.socket(), tmp_path / "cancelled"
    socket.send("chat", content=play(hang, events=["a"], marker=str(marker)), session_id="s")
    socket.until("run_content")
    assert alice.delete("sessions/s").status_code == 204
    assert socket.until("session_deleted")[0]["type"] == "run_cancelled"
    until(marker.exists)
    assert not Message.objects.exists()
    assert text_of(socket.chat(script("Anew"))) == "Anew"
