import json
import sys

import pytest
from django.test import AsyncClient

from django_aiui.chat.models import Message, Session
from django_aiui.media.models import Attachment
from tests.chat.plays import completed, hang, recall, script, started
from tests.doors import plays
from tests.doors.npm_client import converse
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


def test_editing_the_first_message_makes_a_branch(client):
    results = converse(client, script("1"), script("2"), {"forget": 0, "say": play(recall)})
    assert said(results[-1]) == []
    first, reply = client.history()
    assert (len(first["siblings"]), reply["content"]) == (2, "")


def test_a_new_message_stops_the_run_that_the_client_left(client):
    left = {"say": play(hang, events=["Half"]), "abortAt": "TEXT_MESSAGE_CONTENT"}
    converse(client, left, script("Next"))
    replies = [(each["status"], each["content"]) for each in client.history()[1::2]]
    assert replies == [("cancelled", "Half"), ("completed", "Next")]


def test_files_become_uploads_and_a_bad_one_leaves_nothing(client):
    def image(value):
        return {
            "type": "image",
            "source": {"type": "data", "value": value, "mimeType": "image/png"},
        }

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
