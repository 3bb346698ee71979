from django_aiui.chat.owners import Owner, sign
from django_aiui.providers import RunEvent
from django_aiui.providers.context import current_run
from tests.chat.plays import hang, recall, script
from tests.harness.mirror import Mirror
from tests.harness.plays import play


def replies(client):
    return [message["content"] for message in client.history()[1::2]]


def test_an_edit_starts_a_branch_and_the_old_one_can_be_shown_again(alice):
    for text in ("One", "Two", "Three"):
        alice.say(script(text))
    old = alice.history()
    tab = alice.socket()
    frames = [tab.subscribe()]
    edited = alice.say(play(recall), edit_of=old[2]["message_id"])
    assert edited["content"] == f"user:{old[0]['content']}|assistant:One"
    new = alice.history()
    assert new[2]["siblings"] == [old[2]["message_id"], new[2]["message_id"]]
    assert Mirror([*frames, *tab.until_end()]).messages == new
    assert alice.get("sessions/s").json()["message_count"] == len(new) == 4

    shown = alice.post(f"api/chat/messages/{old[2]['message_id']}/select").json()["messages"]
    assert tab.receive()["messages"] == shown
    alice.say(script("Four"))
    assert replies(alice) == ["One", "Two", "Three", "Four"]
    assert tab.receive()["type"] == "run_started"


def test_regenerating_keeps_both_replies(alice):
    first = alice.say(play(recall))
    socket = alice.socket()
    frames = [socket.subscribe()]
    socket.send("regenerate", session_id="s", message_id=first["message_id"], client_id="r1")
    frames += socket.until_end()
    assert Mirror(frames).messages == alice.history()
    second = alice.history()[1]["message_id"]
    third = alice.post(f"api/chat/messages/{second}/regenerate").json()["message"]
    assert third["siblings"] == [first["message_id"], second, third["message_id"]]
    assert (third["content"], len(alice.history())) == ("", 2)


def test_only_shown_messages_of_the_right_role_branch(alice):
    first = alice.say(script("One"))
    asked = alice.history()[0]["message_id"]
    edit = {"content": "x", "session_id": "s", "edit_of": first["message_id"]}
    assert alice.post("api/chat/send", json=edit).status_code == 400
    assert alice.post(f"api/chat/messages/{asked}/regenerate").status_code == 400
    alice.post(f"api/chat/messages/{first['message_id']}/regenerate").raise_for_status()
    assert alice.post(f"api/chat/messages/{first['message_id']}/regenerate").status_code == 400


def test_a_branch_is_not_changed_under_a_live_run(alice):
    first = alice.say(script("One"))
    alice.post("api/chat/send", json={"content": play(hang), "session_id": "s", "wait": False})
    assert alice.post(f"api/chat/messages/{first['message_id']}/select").json()["code"] == "busy"


def test_feedback_is_kept_and_can_be_taken_back(alice):
    url = f"api/chat/messages/{alice.say(script('One'))['message_id']}/feedback"
    alice.put(url, json={"rating": "down", "comment": "Wrong"}).raise_for_status()
    assert [alice.history()[1][key] for key in ("rating", "comment")] == ["down", "Wrong"]
    assert alice.put(url, json={"rating": None}).json()["rating"] == ""
    assert alice.put(url, json={"rating": "meh"}).status_code == 400


async def which_page():
    yield RunEvent.text(str(current_run.get().page.get("order")))


def test_regenerate_uses_the_page_on_which_the_question_was_asked(alice):
    first, now = (sign(Owner.of_user(alice.user), {"order": number}) for number in (1, 2))
    reply = alice.say(play(which_page), context=first)

    again = alice.post(f"api/chat/messages/{reply['message_id']}/regenerate", json={"context": now})

    assert again.json()["message"]["content"] == "1"


def test_looking_at_another_version_does_not_make_a_chat_recent(alice):
    reply = alice.say(play(which_page))
    alice.post(f"api/chat/messages/{reply['message_id']}/regenerate", json={})
    before = alice.get("sessions/s").json()["updated_at"]

    alice.post(f"api/chat/messages/{reply['message_id']}/select").raise_for_status()

    assert alice.get("sessions/s").json()["updated_at"] == before
