"""What holds on every platform."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from django_aiui.chat.models import BotMessage, Message, Run, Session
from django_aiui.media.models import Attachment
from tests.bots import plays
from tests.bots.conftest import settled
from tests.bots.platforms import Delivery, stored_reply
from tests.harness.plays import play
from tests.harness.processes import until


def say(text, **options):
    return play(plays.say, text=text, **options)


def test_a_message_is_answered_and_kept_in_the_owners_history(site, chat, owner):
    chat.write(site, text := say("Pens & ink cost 2 €"))
    assert chat.texts(1) == ["Pens & ink cost 2 €"]
    settled()
    history = site.client(owner).get(f"/api/chat/history/{Session.objects.get().key}").json()
    asked = history["messages"][0]
    assert (asked["content"], asked["platform"]) == (text, chat.name)
    assert asked["sender"] == f"Ann ({chat.ann})"
    assert BotMessage.objects.get().payload is None


def test_senders_have_their_own_sessions_and_none_of_the_owners_permissions(site, chat):
    for count, sender in enumerate((chat.ann, chat.ann, chat.bob), 1):
        chat.write(site, play(plays.describe_run), sender=sender)
        chat.wait_for(count)
    assert chat.texts(3) == [
        f"AnonymousUser False {chat.ann} 0",
        f"AnonymousUser False {chat.ann} 2",
        f"AnonymousUser False {chat.bob} 0",
    ]


def test_a_request_without_the_right_secret_is_refused(site, chat):
    delivery = chat.message("hello")
    wrong = chat.proof(delivery.body, "another-secret-altogether")
    for headers in ({}, wrong, dict.fromkeys(wrong, ""), dict.fromkeys(wrong, "é".encode())):
        assert chat.deliver(site, delivery, headers=headers).status_code == 403
    assert chat.deliver(site, delivery, bot="nobody").status_code == 404
    assert not Session.objects.exists()


def test_a_malformed_body_is_refused(site, chat):
    both = {"update_id": 1, "message": "x", "type": "event_callback", "event": "x"}
    for body in (b"", b"{", b"[]", b"null", b"{}", b"[" * 100_000, json.dumps(both).encode()):
        answer = chat.deliver(site, Delivery(body))
        assert (answer.status_code, answer.json()["code"]) == (400, "invalid"), body[:20]
    assert not Session.objects.exists()


def test_only_listed_senders_are_heard(site, chat):
    chat.write(site, "hello", sender=chat.stranger)
    chat.write(site, "hello", bot=f"closed-{chat.name}")
    assert not Session.objects.exists()
    assert f"ignored sender '{chat.stranger}'" in site.log


def test_without_an_active_owner_nothing_is_acknowledged(site, chat, owner):
    owner.is_active = False
    owner.save()
    assert chat.deliver(site, chat.message("hello")).status_code == 503
    assert "no active user has that username" in site.log


def test_a_redelivered_message_runs_once(site, chat):
    delivery = chat.message(say("once"))
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: chat.deliver(site, delivery).status_code, range(4))) == {200}
    settled()
    assert chat.deliver(site, delivery).status_code == 200
    settled()
    assert ([each.text for each in chat.sent], Run.objects.count()) == (["once"], 1)


def test_messages_during_a_run_wait_in_order_and_hold_up_no_other_chat(site, chat, tmp_path):
    chat.write(site, say("one", gate=str(tmp_path / "go")))
    for text in ("two", "three"):
        chat.write(site, say(text))
    chat.write(site, say("other"), sender=chat.bob)
    chat.wait_for(1)
    (tmp_path / "go").touch()
    assert chat.texts(4) == ["other", "one", "two", "three"]


def test_a_message_waits_for_a_run_that_the_owner_started(site, telegram, owner, tmp_path):
    telegram.write(site, say("one"))
    settled()
    own = {"session_id": Session.objects.get().key, "wait": False}
    own["content"] = say("from the page", gate=str(tmp_path / "go"))
    site.client(owner).post("/api/chat/send", json=own).raise_for_status()
    telegram.write(site, say("two"))
    until(BotMessage.objects.exclude(worker="").exists)
    (tmp_path / "go").touch()
    assert telegram.texts(2) == ["one", "two"]


def test_odd_characters_are_cleaned_not_lost(site, chat):
    chat.write(site, "a\x00b \ud800 👩‍👩‍👧")
    settled()
    assert Message.objects.get(role="user").content.endswith("👩‍👩‍👧")
    assert chat.sent


def test_a_long_reply_arrives_whole_and_in_order(site, chat):
    chat.write(site, say("Smile 😀😀😀😀😀😀😀😀.\n\n", times=600))
    settled()
    assert len(chat.sent) > 2
    assert "\n\n".join(each.text for each in chat.sent) == stored_reply(chat.name).content.strip()


def test_generated_files_are_uploaded_and_links_stay_text(site, chat):
    chat.write(site, play(plays.show, link=f"{chat.url}/film.mp4"))
    text, image, table, film, code = chat.wait_for(5)
    assert (text.text, film.text, code.text) == ("Here.", f"Film ({chat.url}/film.mp4)", "x = 1")
    assert (image.filename, image.data) == ("plot.png", plays.png())
    assert (table.filename, table.data) == ("Größen.csv", b"a,b\n1,2\n")


def test_a_file_that_the_platform_refuses_is_named(site, chat):
    chat.faults[chat.upload_method] += [400, 400] if chat.name == "slack" else [400]
    chat.write(site, play(plays.show, link=f"{chat.url}/film.mp4"))
    assert "The file “Größen.csv” could not be sent here." in chat.texts(5)


def test_an_attached_file_reaches_the_agent(site, chat):
    chat.write(site, play(plays.list_files), files=[("notes.txt", b"Buy pens")])
    assert chat.texts(1) == ["notes.txt text 8"]


@pytest.mark.parametrize(
    ("file", "fault", "cause"),
    [
        (("big.bin", b"x", 2**30), None, "larger than the limit"),
        (("empty.txt", b""), None, "is empty"),
        (("gone.txt", b"x"), 400, "could not be fetched"),
    ],
)
def test_a_message_is_not_run_without_its_file(site, chat, file, fault, cause):
    chat.faults[chat.download_method].append(fault)
    chat.write(site, "Sum this up", files=[file])
    [told] = chat.texts(1)
    assert file[0] in told and cause in told
    assert not (Message.objects.exists() or Attachment.objects.exists())


def test_a_pause_that_is_asked_for_is_kept_and_an_outage_waited_out(site, chat):
    chat.faults[chat.send_method] += [429, 502]
    chat.write(site, say("at last"))
    assert chat.texts(1) == ["at last"]
    first, second, _third = chat.times_of(chat.send_method)
    assert second - first >= 1


@pytest.mark.parametrize("first", [say("one"), play(plays.refund)], ids=["reply", "question"])
def test_a_post_that_is_refused_for_good_is_told_and_blocks_nothing(site, chat, first):
    chat.faults[chat.send_method].append(403)
    chat.write(site, first)
    chat.write(site, say("two"))
    assert chat.texts(2) == ["The reply could not be posted here.", "two"]


def test_a_failed_run_is_told_without_its_details(site, chat):
    chat.write(site, play(plays.fail))
    assert chat.texts(2) == ["So far", "Something went wrong while answering."]


def test_a_reply_without_words_is_told(site, telegram):
    telegram.write(site, say(" "))
    assert telegram.texts(1) == ["The agent finished without a reply."]


def test_only_the_sender_can_stop_a_run(site, chat):
    chat.write(site, play(plays.stall, text="So far"), group=True)
    until(Message.objects.filter(content="So far").exists)
    chat.write(site, "/stop", sender=chat.bob, group=True)
    assert chat.texts(1) == ["Only the person who asked can answer or stop this."]
    for _twice in range(2):
        chat.write(site, "/stop", group=True)
    assert chat.texts(3)[1:] == ["So far", "Stopped."]


@pytest.mark.parametrize("what", ["session", "owner"])
def test_waiting_messages_go_with_their_session_or_owner(site, telegram, owner, what):
    telegram.write(site, play(plays.stall, text="So far"))
    telegram.write(site, say("waiting"))
    until(Message.objects.filter(content="So far").exists)
    assert BotMessage.objects.count() == 2
    (owner if what == "owner" else Session.objects.get()).delete()
    assert not BotMessage.objects.exists()
