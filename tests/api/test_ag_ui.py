import json
import random
import re
import sys

import pytest
from django.test import AsyncClient

from django_aiui.chat.models import Message, Session
from django_aiui.media.models import Attachment
from tests.api import plays
from tests.api.npm_client import converse
from tests.chat.plays import completed, hang, recall, script, started
from tests.harness.plays import play
from tests.media.samples import b64, picture


@pytest.fixture
def client(site):
    return site.client(token=True)


def said(result):
    assert result["error"] is None
    spoken = (each for each in result["messages"] if each["role"] == "assistant")
    return [each["content"] for each in spoken if each.get("content")]


def of_role(result, role):
    return [each for each in result["messages"] if each["role"] == role]


def test_text_reasoning_tools_and_an_image_arrive_in_each_turn(client):
    first, second = converse(client, play(plays.rich), play(plays.rich))
    assert said(second) == ["One moment. ", "There are 4 🖊."] * 2
    assert first["events"][-1]["outcome"] == {"type": "success"}
    assert [each["content"] for each in of_role(first, "reasoning")] == ["Let me look."]
    calls = [call for each in second["messages"] for call in each.get("toolCalls", ())]
    assert [json.loads(call["function"]["arguments"]) for call in calls[:2]] == [
        {"item": "pen"},
        {"what": "pen"},
    ]
    assert len({call["id"] for call in calls}) == 4
    results = {each["toolCallId"]: each["content"] for each in of_role(second, "tool")}
    assert json.loads(results[calls[0]["id"]]) == {"left": 4}
    [shown] = of_role(first, "activity")
    assert results[calls[1]["id"]][1]["source"]["value"] == shown["content"]["url"]
    assert client.get(shown["content"]["url"]).content == picture()


def test_a_failure_is_a_run_error_that_keeps_its_secret(client):
    [result] = converse(client, play(plays.failing))
    assert result["events"][-1]["type"] == "RUN_ERROR"
    assert result["events"][-1]["message"] == "Something went wrong while answering."
    assert said(result) == ["Half"]


@pytest.mark.parametrize(
    "approval, answer, outcome",
    [
        ({"payload": {"approved": True}}, {"payload": {"response": "Blue"}}, "True Blue"),
        ({"payload": False}, {"payload": "Mauve"}, "False Mauve"),
        ({"status": "cancelled"}, {"status": "cancelled"}, "False None"),
    ],
)
def test_approvals_and_questions_are_interrupts(client, approval, answer, outcome):
    one, two, three = converse(client, play(plays.asking), {"resume": approval}, {"resume": answer})
    [interrupt] = one["events"][-1]["outcome"]["interrupts"]
    assert interrupt["toolCallId"] == one["messages"][-1]["toolCalls"][0]["id"]
    [interrupt] = two["events"][-1]["outcome"]["interrupts"]
    assert (interrupt["message"], interrupt["metadata"]["options"]) == (
        "Which colour?",
        ["Red", "Blue"],
    )
    assert said(three) == ["Checking. ", outcome]
    assert len(of_role(three, "tool")) == 1
    assert [each["content"] for each in client.history()][1:] == [f"Checking. {outcome}"]


def test_an_unclear_approval_is_refused_and_leaves_the_question_open(client):
    _, refused = converse(client, play(plays.asking), {"resume": {"payload": {"approved": "no"}}})
    assert "payload" in refused["error"]
    assert client.history()[-1]["status"] == "paused"


def test_final_text_replaces_the_draft_and_a_call_without_arguments_ends(client):
    final = {"type": "run_completed", "content": "Final"}
    message = script("Draft", started("now"), completed("now", "noon"), "More", final)
    result = converse(client, script("Hi"), message, script(final))[-1]
    assert said(result) == ["Hi", "Final", "Final"]
    assert [each["content"] for each in of_role(result, "tool")] == ["noon"]


def test_a_draft_is_taken_back_only_after_the_final_text(client):
    """assistant-ui keeps the message that it streamed last, even if a snapshot lacks it."""
    [result] = converse(client, script("Draft", {"type": "run_completed", "content": "Final"}))
    last = [event.get("delta", event["type"]) for event in result["events"][-4:]]
    assert last == ["Final", "TEXT_MESSAGE_END", "MESSAGES_SNAPSHOT", "RUN_FINISHED"]


def test_any_thread_id_has_its_own_history(client):
    for thread in ("Zoë's thread/1", "x" * 300):
        results = converse(client, script(thread[:3]), play(recall), thread=thread)
        assert said(results[-1])[-1].endswith(f"assistant:{thread[:3]}")
        assert results[-1]["events"][0]["threadId"] == thread
    assert Session.objects.count() == 2


def test_regenerating_and_editing_make_branches(client):
    steps = [script("1"), script("2"), {"forget": 3}, {"forget": 2, "say": script("3")}]
    results = converse(client, *steps)
    assert [said(result) for result in results[2:]] == [["1", "2"], ["1", "3"]]
    assert [each["content"] for each in client.history()[1::2]] == ["1", "3"]
    assert Message.objects.filter(role="assistant").count() == 4


def heard(result):
    """The replies in the history that `recall` got."""
    past = said(result)[-1].split("|")
    return [each.removeprefix("assistant:") for each in past if each.startswith("assistant:")]


def test_a_client_that_sends_only_its_new_message_goes_on_with_the_thread(client):
    steps = [{"forget": 0, "say": say} for say in (script("1"), script("2"), play(recall))]
    assert heard(converse(client, *steps)[-1]) == ["1", "2"]
    assert len(client.history()) == Message.objects.count() == 6


def test_a_message_with_a_stored_id_and_other_text_is_an_edit(client):
    body = {"threadId": "s", "runId": "same"}
    for text in "112":
        message = {"id": "same", "role": "user", "content": script(text)}
        assert (
            f'"delta":"{text}"'
            in client.post("api/ag-ui", json={**body, "messages": [message]}).text
        )
    first, reply = client.history()
    assert (len(first["siblings"]), reply["content"]) == (2, "2")


@pytest.mark.parametrize("branch", [{"forget": 2, "say": script("3")}, {"forget": 3}])
def test_the_agent_gets_the_branch_to_which_the_client_has_gone_back(client, branch):
    results = converse(
        client, script("1"), script("2"), branch, {"restore": 1, "say": play(recall)}
    )
    assert heard(results[-1]) == ["1", "2"]
    assert results[1]["messages"][-1]["id"].startswith(client.history()[3]["message_id"])


def test_whatever_a_client_edits_or_goes_back_to_is_the_stored_branch(client):
    chance, threads = random.Random(1), [[]]
    for number in range(30):
        held = chance.choice(threads)
        held = held[: chance.randint(2, max(2, len(held)))]  # An odd length asks for a new reply.
        if len(held) % 2 == 0:
            held = [*held, {"id": f"m{number}", "role": "user", "content": script(f"{number}")}]
        body = {"threadId": "s", "runId": f"r{number}", "messages": held}
        reply_id = re.search('"messageId":"(.*?)"', client.post("api/ag-ui", json=body).text)[1]
        threads = [*filter(None, threads), [*held, {"id": reply_id, "role": "assistant"}]]
        stored = client.history()
        assert [m["content"] for m in stored[::2]] == [m["content"] for m in held[::2]]
        assert [m["run_id"] for m in stored[1::2]] == [m["id"][:36] for m in threads[-1][1::2]]


def test_a_message_from_another_entry_point_stays_in_the_thread(client):
    [first] = converse(client, script("1"))
    client.say(script("2"))
    messages = [*first["messages"], {"id": "new", "role": "user", "content": script("3")}]
    client.post("api/ag-ui", json={"threadId": "s", "runId": "r", "messages": messages})
    assert [each["content"] for each in client.history()[1::2]] == ["1", "2", "3"]


def test_a_new_message_stops_the_run_that_the_client_left(client):
    left = {"say": play(hang, events=["Half"]), "abortAt": "TEXT_MESSAGE_CONTENT"}
    converse(client, left, script("Next"))
    replies = [(each["status"], each["content"]) for each in client.history()[1::2]]
    assert replies == [("cancelled", "Half"), ("completed", "Next")]


def image(value):
    return {"type": "image", "source": {"type": "data", "value": value, "mimeType": "image/png"}}


def test_an_edited_message_has_exactly_the_files_that_it_brings(client):
    parts = [{"type": "text", "text": script("Seen")}, image(b64(picture()))]
    again = {"forget": 2, "say": parts}
    converse(client, script("1"), {"say": parts}, again)
    assert len(client.history()[2]["attachments"]) == 1
    converse(client, {"id": "a", "say": parts}, {"id": "a", "forget": 0, "say": script("None")})
    assert client.history()[4]["attachments"] == []


def test_a_part_of_an_unknown_type_is_named(client):
    message = {"id": "1", "role": "user", "content": [{"type": "binary", "data": "aGk="}]}
    answer = client.post("api/ag-ui", json={"threadId": "s", "runId": "r", "messages": [message]})
    assert answer.json()["error"].startswith("content: Input tag 'binary'")


def test_files_become_uploads_and_a_bad_one_leaves_nothing(client):
    good = [{"type": "text", "text": script("Seen")}, image(b64(picture()))]
    [result] = converse(client, {"say": [*good, image("not base64!")]})
    assert "base64" in result["error"]
    assert not (Session.objects.exists() or Attachment.objects.exists())
    assert said(converse(client, {"say": good})[0]) == ["Seen"]
    assert client.get(client.history()[0]["attachments"][0]["url"]).content == picture()


def test_an_unknown_agent_is_named(client):
    [result] = converse(client, "Hi", path="api/ag-ui?agent=nobody")
    assert "nobody" in result["error"]


async def test_without_the_extra_the_answer_says_what_to_install(user, monkeypatch):
    monkeypatch.setitem(sys.modules, "ag_ui", None)
    client = AsyncClient()
    await client.aforce_login(user)
    answer = await client.post("/api/ag-ui", {}, content_type="application/json")
    assert "django-aiui[ag-ui]" in answer.json()["error"]
