import io

import pytest
from django.core.management import call_command

from django_aiui.chat.models import ApiToken
from tests.chat.plays import count, counted, script
from tests.harness.plays import play
from tests.harness.processes import until


def test_send_waits_for_the_reply(alice):
    answer = alice.post("api/chat/send", json={"content": script("Hi")}).json()
    assert (answer["status"], answer["message"]["content"]) == ("completed", "Hi")
    assert alice.history(answer["session_id"])[-1] == answer["message"]
    assert (
        alice.get(f"sessions/{answer['session_id']}/runs").json()["runs"][-1] == answer["message"]
    )


def test_a_reply_that_nobody_waits_for_is_checkpointed_and_finished(alice):
    body = {"content": play(count, to=250), "session_id": "s", "wait": False}
    assert alice.post("api/chat/send", json=body).json()["status"] == "sent"
    reply = until(lambda: (last := alice.history()[-1])["content"] and last)
    assert counted(250).startswith(reply["content"])
    until(lambda: alice.history()[-1]["status"] == "completed")
    assert alice.history()[-1]["content"] == counted(250)


def test_history_comes_in_pages(alice):
    for number in range(27):
        alice.say(script(str(number)))
    newest = alice.get("api/chat/history/s").json()
    assert (len(newest["messages"]), newest["has_more"]) == (50, True)
    older = alice.history(before=newest["messages"][0]["message_id"], limit=3)
    assert [message["content"] for message in older[::2]] == ["0", "1"]


def test_sessions_are_titled_listed_searched_renamed_and_deleted(alice):
    alice.say("  Where is\nmy order? " + "please " * 20, "order")
    alice.say(script("Émile's 100% wool"), "wool")
    made = alice.post("sessions").json()["session_id"]

    def found(**params):
        return [
            session["id"] for session in alice.get("sessions", params=params).json()["sessions"]
        ]

    title = alice.get("sessions/order").json()["title"]
    assert title.startswith("Where is my order? please") and len(title) <= 60
    assert found() == [made, "wool", "order"]
    assert found(before=alice.get("sessions?limit=2").json()["before"]) == ["order"]
    assert found(q="éMILE 100%") == ["wool"]
    assert found(q="w_ol") == []
    assert alice.patch("sessions/order", json={"title": "Parcel"}).json()["title"] == "Parcel"
    assert found(q="parcel") == ["order"]
    assert alice.delete("sessions/order").status_code == 204
    assert found() == [made, "wool"]


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "code"),
    [
        ("POST", "api/chat/send", b"{", 400, "invalid"),
        ("POST", "api/chat/send", b"[]", 400, "invalid"),
        ("POST", "api/chat/send", b'{"content": "%s"}' % (b"x" * 100_001), 400, "too_long"),
        ("POST", "api/chat/abort", b"{}", 400, "invalid"),
        ("GET", "api/chat/send", b"", 405, "method_not_allowed"),
        ("GET", "api/chat/history/s?limit=0", b"", 400, "invalid"),
        ("GET", "api/chat/history/%00", b"", 404, "not_found"),
        ("GET", "sessions/a/b", b"", 404, "not_found"),
        ("POST", "api/chat/sned", b"{}", 404, "not_found"),
        ("GET", "sessions?before=x", b"", 400, "invalid"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_requests_get_an_error_and_a_code(alice, method, path, body, status, code):
    answer = alice.request(method, path, content=body, headers={"Content-Type": "application/json"})
    assert (answer.status_code, answer.json()["code"]) == (status, code)
    assert answer.json()["error"]


@pytest.mark.parametrize("path", ["api/chat/send/", "sessions/", "api/ag-ui/"])
def test_a_trailing_slash_is_named(alice, path):
    assert "“/”" in alice.post(path, json={}).json()["error"]


@pytest.mark.parametrize("path", ["api/chat/send", "sessions", "run"])
def test_json_that_is_sent_as_a_form_is_told_its_content_type(alice, path):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    answer = alice.post(path, content=b'{"message": "a=b", "title": "c"}', headers=form)
    assert (answer.status_code, "Content-Type" in answer.json()["error"]) == (400, True)


def test_a_stream_takes_the_sockets_names_for_the_text_and_the_uploads(alice):
    upload = alice.post("api/chat/attachments", files={"file": b"Hi"}, data={"session_id": "s"})
    body = {"session_id": "s", "content": "Read it", "attachments": [upload.json()["id"]]}
    alice.post("run", json=body).raise_for_status()
    asked = alice.history()[0]
    assert (asked["content"], len(asked["attachments"])) == ("Read it", 1)


def test_a_session_needs_its_csrf_token(alice):
    answer = alice.post("sessions", headers={"X-CSRFToken": ""})
    assert (answer.status_code, answer.json()["code"]) == (403, "forbidden")


def test_the_command_issues_a_token_that_opens_rest_and_the_socket(site, user):
    call_command("aiui_token", user.username, "--name=script", stdout=(out := io.StringIO()))
    secret = out.getvalue().strip()
    assert secret not in str(list(ApiToken.objects.values()))
    client = site.client(anonymous=True)
    browser = client.socket(subprotocols=["aiui", secret])
    assert browser.chat(script("Hi"))[-1]["content"] == "Hi"
    client.headers = {"Authorization": f"Bearer {secret}"}
    assert client.socket().subscribe()["messages"] == client.history()
    call_command("aiui_token", user.username, "--name=script", "--revoke", stdout=out)
    assert client.get("sessions").status_code == 401


def test_under_wsgi_history_reads_and_a_send_says_why_not(alice, client):
    alice.say(script("Hi"))
    client.force_login(alice.user)
    assert client.get("/api/chat/history/s").json()["messages"] == alice.history()
    refused = client.post("/api/chat/send", {"content": "x"}, content_type="application/json")
    assert refused.json()["code"] == "needs_asgi"


def test_praisonaiui_names_for_the_text_and_the_uploads_are_taken(alice):
    upload = alice.post(
        "api/chat/attachments", data={"session_id": "s"}, files={"file": ("a.txt", b"A")}
    ).json()
    body = {"message": script("Hi"), "attachments": [upload["id"]], "session_id": "s"}
    assert alice.post("api/chat/send", json=body).json()["message"]["content"] == "Hi"
    assert [each["id"] for each in alice.history()[0]["attachments"]] == [upload["id"]]


def test_a_stream_does_not_ignore_the_other_name_for_its_agent(alice):
    refused = alice.post("run", json={"message": "Hi", "agent_name": "nobody"})
    assert refused.json()["code"] == "unknown_agent"


def test_an_attachment_keeps_the_sites_prefix_in_history(start_site):
    client = start_site(settings={"FORCE_SCRIPT_NAME": "/help"}).client()
    files, data = {"file": ("a.txt", b"Text")}, {"session_id": "s"}
    upload = client.post("api/chat/attachments", files=files, data=data).json()
    client.socket().chat(script("Read"), attachment_ids=[upload["id"]])
    assert client.history()[0]["attachments"][0]["url"] == upload["url"]
    assert upload["url"].startswith("/help/api/chat/media/")


def test_a_title_of_spaces_is_refused(alice):
    alice.post("sessions", json={"session_id": "s", "title": "Kept"})
    assert alice.patch("sessions/s", json={"title": " \u3000"}).json()["code"] == "invalid"
    assert alice.get("sessions/s").json()["title"] == "Kept"


def test_a_send_or_upload_for_an_existing_chat_does_not_bring_a_deleted_one_back(alice):
    fields = {"session_id": "gone", "existing": True}
    answers = [
        alice.post("api/chat/send", json={**fields, "content": "Hi"}).json(),
        alice.post("run", json={**fields, "message": "Hi"}).json(),
        alice.post("api/chat/attachments", data=fields, files={"file": ("a.txt", b"Hi")}).json(),
        alice.socket().chat("Hi", **fields)[-1],
    ]
    assert [answer["code"] for answer in answers] == ["session_deleted"] * 4
    assert alice.get("sessions").json()["sessions"] == []
