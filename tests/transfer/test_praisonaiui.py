"""The files in praisonaiui/ were written by the real package. Its record.py makes them again."""

import json

import pytest
from django.urls import reverse

from django_aiui.media.models import Attachment
from tests.media.samples import data_url
from tests.transfer.chats import PRAISONAIUI, command, export, import_document
from tests.transfer.praisonaiui.record import BLUE, PROMPTS, RED


@pytest.mark.parametrize("name", ["socket", "sse", "sdk"])
def test_its_sessions_arrive_with_each_call_and_image_once(alice, name):
    report = command("aiui_import", alice.user.username, PRAISONAIUI / f"{name}.json")
    history = alice.history(name)
    assert [message["content"] for message in history[::2]] == PROMPTS
    assert alice.get(f"sessions/{name}").json()["title"] == PROMPTS[0]
    weather, drawing, showing = history[1::2]

    [call] = weather["toolCalls"]
    assert (call["args"], call["status"]) == ({"city": "Zürich"}, "done")
    assert call["result"] == {"°C": 21.5, "wind": None}
    assert weather["content"] == "**21,5 °C** – 晴れ ☀️"

    assert [alice.get(each["url"]).content for each in drawing["elements"]] == [RED, BLUE]
    assert [call["elements"] for call in drawing["toolCalls"]] == [[e] for e in drawing["elements"]]
    assert drawing["elements"][0]["alt"] == "A red flag"
    assert Attachment.objects.count() == 2 and "iVBOR" not in json.dumps(history)

    link, code, lost = showing["elements"]
    assert link["url"] == "https://example.com/cat.png" and "pending" not in link
    assert code["content"] == "print('é')"
    assert "did not keep this file" in lost["error"] and "does not hold: 1" in report


def test_its_folder_imports_once_and_then_travels_as_our_own(site, alice, tmp_path):
    assert "3 imported" in command("aiui_import", alice.user.username, PRAISONAIUI)
    assert "3 already there" in command("aiui_import", alice.user.username, PRAISONAIUI)
    first, bob = export(alice, "json", "socket").content, site.client()
    import_document(bob.user, first, tmp_path)
    assert export(bob, "json", "socket").content == first


def test_odd_ids_roles_and_elements_lose_nothing(alice, tmp_path):
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "a\0b", "platform": "slack", "sender": "U1"},
        {
            "role": "assistant",
            "content": f"See ![it]({data_url(RED)}).",
            "elements": [
                {"type": "plotly", "name": "Sales"},
                {"type": "image", "url": data_url(RED)},
            ],
            "toolCalls": [{"type": "tool_call_started", "name": "slow", "args": None}],
        },
    ]
    for key in ("slack:é", "slack/é"):
        document = {"id": key, "created_at": "2025-01-01T10:00:00", "messages": messages}
        import_document(alice.user, document, tmp_path)
    one, _other = alice.get("sessions").json()["sessions"]
    system, asked, reply = alice.history(one["id"])
    assert system["parts"][0]["text"] == "Be brief."
    assert (asked["content"], asked["platform"]) == ("ab", "slack")
    image, chart = reply["elements"]
    assert reply["content"] == f"See ![it]({image['url']})." and "plotly" in chart["error"]
    assert reply["toolCalls"][0]["status"] == "cancelled"


def test_code_that_a_call_and_its_message_both_list_is_shown_once(alice, tmp_path):
    code = {"type": "code", "content": "x = 1"}
    call = {"name": "write", "result": code, "elements": [code]}
    reply = {"role": "assistant", "content": "", "toolCalls": [call], "elements": [code]}
    document = {"id": "s", "created_at": "2025-01-01T10:00:00Z", "messages": [reply]}
    import_document(alice.user, document, tmp_path)
    assert [element["content"] for element in alice.history()[0]["elements"]] == ["x = 1"]


def test_the_admin_shows_an_imported_session_though_it_has_no_runs(user, admin_client):
    command("aiui_import", user.username, PRAISONAIUI / "socket.json")
    url = reverse("admin:aiui_chat_session_change", args=[user.aiui_sessions.get().pk])
    assert "Two pictures." in admin_client.get(url, follow=True).content.decode()
