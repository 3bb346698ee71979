import json

import pytest

from django_aiui.chat.models import Run
from django_aiui.providers import ProviderError, RunEvent
from tests.chat.plays import completed, hang, recall, script, started
from tests.harness.client import of_type, text_of
from tests.harness.plays import play


def outline(message):
    return [part.get("text", part["type"]) for part in message["parts"]]


@pytest.mark.parametrize(
    ("content", "parts"),
    [
        (None, ["Before. ", "tool", "After."]),
        ("", ["Before. ", "tool", "After."]),
        ("Before. After.", ["Before. ", "tool", "After."]),
        ("Better.", ["tool", "Better."]),
    ],
)
def test_final_content_replaces_the_tokens_only_if_it_differs(alice, content, parts):
    events = ["Before. ", started("t"), completed("t", 1), "After."]
    frames = alice.socket().chat(script(*events, {"type": "run_completed", "content": content}))
    reply = alice.history()[-1]
    assert outline(reply) == parts
    assert frames[-1]["content"] == reply["content"] == (content or "Before. After.")


def test_text_is_cleaned_where_it_enters(alice):
    frames = alice.socket().chat(script("a\0", "\ud83d", "\ude00", " ", "\ud83d", "b", "\ud83d"))
    assert text_of(frames) == alice.history()[-1]["content"] == "a😀 \ufffdb\ufffd"
    alice.socket().chat("Ti\0tle \udc00", "other")
    assert alice.get("sessions/other").json()["title"] == "Title \ufffd"
    assert len(alice.get("sessions", params={"q": "Ti\0tle"}).json()["sessions"]) == 1


def test_reasoning_narration_sources_memory_and_teams_are_parts(alice):
    frames = alice.socket().chat(
        script(
            {"type": "reasoning_step", "step": "One"},
            {"type": "reasoning_step", "step": "Two"},
            {"type": "llm_content", "content": "Looking."},
            {"type": "references", "query": "q", "references": [{"name": "Manual"}]},
            {"type": "updating_memory", "extra_data": {"likes": "tea"}},
            {"type": "team_run_started", "agent_name": "Writer"},
            {"type": "team_run_content", "agent_name": "Writer", "token": "Draft"},
            {"type": "team_run_completed", "agent_name": "Writer"},
            "Answer",
        )
    )
    assert [frame["step"] for frame in of_type(frames, "reasoning_step")] == ["One", "Two"]
    assert of_type(frames, "team_run_completed")[0]["content"] == "Draft"
    assert of_type(frames, "updating_memory")[0]["memory_data"] == {"likes": "tea"}
    reply = alice.history()[-1]
    parts = ["One\n\nTwo", "Looking.", "references", "memory", "member", "Draft", "Answer"]
    assert (outline(reply), reply["content"]) == (parts, "Answer")


async def broken(known=False):
    yield RunEvent.text("So far")
    raise ProviderError("The shop is closed.") if known else KeyError("secret" + "-dsn")


def test_an_exception_is_plain_for_the_user_and_detailed_for_the_admin(site, alice):
    frames = alice.socket().chat(play(broken))
    reply = alice.history()[-1]
    assert (reply["content"], reply["status"]) == ("So far", "failed")
    assert frames[-1]["error"] == reply["error"] == "Something went wrong while answering."
    assert "secret-dsn" in Run.objects.get().error_detail
    assert f"Run {reply['run_id']} failed with KeyError" in site.log
    assert "secret-dsn" not in site.log + json.dumps(frames)


def test_a_provider_error_is_shown(alice):
    assert alice.say(play(broken, known=True))["error"] == "The shop is closed."


async def endless():
    while True:
        yield RunEvent.text("word ")


async def endless_cards():
    while True:
        yield RunEvent.tool_started("again")
        yield RunEvent.tool_completed("again", 1)


async def long_ending():
    yield RunEvent.completed("x" * 100_001)


def test_a_provider_that_hangs_or_never_ends_is_ended_with_its_text_kept(start_site):
    client = start_site({"IDLE_TIMEOUT": 1.5, "MAX_REPLY_CHARS": 100_000}).client()
    reply = client.say(play(hang, events=["Kept"]))
    assert (reply["content"], reply["error"]) == ("Kept", "The agent stopped responding.")
    reply = client.say(play(endless))
    assert (reply["content"], reply["status"]) == ("word " * 20_000, "failed")
    assert "too long" in client.say(play(endless_cards))["error"]
    reply = client.say(play(long_ending))
    assert (len(reply["content"]), reply["status"]) == (100_000, "failed")


def test_a_provider_that_lingers_after_its_end_does_not_hold_the_run(alice):
    reply = alice.say(play(hang, events=["Done", {"type": "run_completed"}]))
    assert (reply["content"], reply["status"]) == ("Done", "completed")


def test_a_provider_gets_the_earlier_turns(alice):
    first = script("One")
    alice.say(first)
    assert alice.say(play(recall))["content"] == f"user:{first}|assistant:One"
