"""What is particular to Telegram or to Slack."""

import json

import pytest

from django_aiui.chat.models import Message, Run, Session
from django_aiui.media.models import Attachment
from tests.bots import plays
from tests.bots.conftest import settled
from tests.bots.platforms import Delivery, SlackServer
from tests.harness.plays import play
from tests.harness.processes import until

HELLO = play(plays.say, text="Hello")


def styled(sent):
    units = sent.text.encode("utf-16-le")
    return [
        (e["type"], units[2 * e["offset"] : 2 * (e["offset"] + e["length"])].decode("utf-16-le"))
        for e in sent.fields["entities"]
    ]


def photo(telegram):
    sizes = [(2, 2), (40, 40), (9, 9)]
    ids = [{"file_id": telegram.keep(plays.png(size)), "file_unique_id": "u"} for size in sizes]
    return [{**id, "width": w, "height": h} for id, (w, h) in zip(ids, sizes, strict=True)]


def test_telegram_gets_styles_as_entities_and_nothing_that_acts(site, telegram):
    text = f"😀 **Ask** @admin, a@b.example or /pay [me](tg://user?id=1) <b>[here]({telegram.url})"
    telegram.write(site, play(plays.say, text=text))
    [sent] = telegram.wait_for(1)
    assert sent.text == f"😀 Ask @admin, a@b.example or /pay me <b>here ({telegram.url})"
    assert styled(sent) == [("bold", "Ask"), ("code", "@admin"), ("code", "/pay")]
    assert json.loads(sent.fields["link_preview_options"]) == {"is_disabled": True}
    assert "parse_mode" not in sent.fields


def test_telegram_code_that_is_split_is_code_in_every_part(site, telegram):
    lines = [f"print({number})" for number in range(700)]
    telegram.write(site, play(plays.say, text="\n".join(["```python", *lines, "```"])))
    settled()
    assert "\n".join(sent.text for sent in telegram.sent).splitlines() == lines
    assert [styled(sent) for sent in telegram.sent] == [[("pre", s.text)] for s in telegram.sent]
    assert [sent.fields["entities"][0]["language"] for sent in telegram.sent] == ["python"] * 2


def test_telegram_ignores_edits_bots_and_group_talk(site, telegram):
    group = {"id": -100, "type": "supergroup"}
    telegram.write(site, HELLO, kind="edited_message")
    telegram.write(site, HELLO, **{"from": {**telegram.me, "id": telegram.ann}})
    telegram.write(site, HELLO, group=True, sender_chat=group)
    telegram.write(site, "", group=True, new_chat_title="Pens")
    for text in ("Lunch?", "@shop_bot_two hello", "mail@shop_bot", "/stop@other_bot"):
        telegram.write(site, text, chat=group)
    assert not Session.objects.exists()


def test_in_a_telegram_group_stop_needs_no_mention(site, telegram):
    telegram.write(site, play(plays.stall, text="So far"), group=True)
    until(Message.objects.filter(content="So far").exists)
    telegram.write(site, "/stop", chat={"id": -100, "type": "supergroup"})
    assert telegram.texts(2) == ["So far", "Stopped."]


def test_telegram_answers_a_reply_in_its_topic(site, telegram):
    group = {"id": -100, "type": "supergroup", "is_forum": True}
    earlier = {"message_id": 1, "date": 1, "chat": group, "from": telegram.me}
    topic = {"is_topic_message": True, "message_thread_id": 7}
    telegram.write(site, HELLO, chat=group, message_id=50, reply_to_message=earlier, **topic)
    [sent] = telegram.wait_for(1)
    assert (sent.fields["chat_id"], sent.fields["message_thread_id"]) == ("-100", "7")
    assert json.loads(sent.fields["reply_parameters"])["message_id"] == 50
    telegram.write(site, "/stop@Shop_Bot", chat=group)
    assert telegram.texts(2)[1] == "There is nothing to stop."
    assert Session.objects.count() == 2


def test_a_telegram_album_is_one_message_with_each_photo_at_its_largest(site, telegram):
    telegram.write(site, "", photo=photo(telegram), media_group_id="a", caption=HELLO)
    telegram.write(site, "", photo=photo(telegram), media_group_id="a")
    settled()
    assert [sent.text for sent in telegram.sent] == ["Hello"]
    shown = Attachment.objects.filter(message=Message.objects.get(role="user"))
    assert list(shown.values_list("kind", "width")) == [("image", 40)] * 2


def test_telegram_is_told_what_cannot_be_passed_on(site, telegram):
    telegram.write(site, "", dice={"emoji": "🎲", "value": 3})
    assert telegram.texts(1) == ["Please send text, a photo or a file."]


def test_an_image_that_telegram_refuses_as_a_photo_goes_as_a_document(site, telegram):
    telegram.faults["sendPhoto"].append(400)
    telegram.write(site, play(plays.show, link=f"{telegram.url}/film.mp4"))
    assert telegram.wait_for(2)[1].fields["document"] == ("plot.png", plays.png())


def test_slacks_url_verification_is_answered_only_when_signed(site, slack):
    check = Delivery(json.dumps({"type": "url_verification", "challenge": "3eZ"}).encode())
    assert slack.deliver(site, check).json() == {"challenge": "3eZ"}
    assert slack.deliver(site, check, headers={}).status_code == 403


def test_a_slack_request_cannot_be_replayed_or_changed(site, slack):
    delivery = slack.message(HELLO)
    stale = [slack.proof(delivery.body, age=age) for age in (400, -400, 10**400)]
    for headers in (*stale, slack.proof(delivery.body + b" ")):
        assert slack.deliver(site, delivery, headers=headers).status_code == 403


def test_slack_ignores_edits_bots_and_channel_talk(site, slack):
    for fields in (
        {"subtype": "message_changed"},
        {"subtype": "channel_join"},
        {"bot_id": "B1"},
        {"type": "reaction_added"},
        {"group": True, "edited": {"user": slack.ann, "ts": "2.0"}},
        {"channel": "C1"},
        {"channel": "C1", "thread_ts": "0.000001"},
    ):
        slack.write(site, HELLO, **fields)
    assert not Session.objects.exists()


def test_a_slack_mention_starts_a_thread_that_goes_on_without_one(site, slack):
    mention = {"user": slack.ann, "channel": "C1", "ts": "5.0", "text": f"<@{slack.me}> {HELLO}"}
    for kind in ("message", "app_mention"):
        slack.deliver(site, slack.event({"type": kind, **mention})).raise_for_status()
    slack.write(site, play(plays.show, link=f"{slack.url}/a.mp4"), channel="C1", thread_ts="5.0")
    settled()
    assert {sent.fields["thread_ts"] for sent in slack.sent} == {"5.0"}
    assert (Session.objects.count(), Run.objects.count()) == (1, 2)


def test_slacks_markup_reaches_the_agent_as_it_was_typed(site, slack):
    text = "&amp;lt; &lt;b&gt; <http://a.example|a.example> <http://b.example|B> <#C2|pens> <!here>"
    event = {"type": "message", "user": slack.ann, "channel": "D1", "ts": "5.0", "text": text}
    slack.deliver(site, slack.event(event)).raise_for_status()
    settled()
    typed = "&lt; <b> a.example B (http://b.example) #pens @here"
    assert Message.objects.get(role="user").content == typed


def test_slack_gets_rich_text_that_notifies_nobody_and_unfurls_nothing(site, slack):
    slack.write(site, play(plays.say, text=f"**Hi** <!channel> <@U0BOB> {slack.url}\n```\nx\n```"))
    [sent] = slack.wait_for(1)
    section, code = sent.fields["blocks"][0]["elements"]
    assert section["elements"][:3] == [
        {"type": "text", "text": "Hi", "style": {"bold": True}},
        {"type": "text", "text": " <!channel> <@U0BOB> "},
        {"type": "link", "url": slack.url, "text": slack.url},
    ]
    assert code == {"type": "rich_text_preformatted", "elements": [{"type": "text", "text": "x"}]}
    assert "<" not in sent.fields["text"]
    switches = ("mrkdwn", "link_names", "unfurl_links", "unfurl_media")
    assert [sent.fields[name] for name in switches] == [False] * 4


def test_a_post_whose_link_slack_refuses_goes_as_code(site, slack):
    slack.faults[slack.send_method].append(400)
    slack.write(site, play(plays.say, text=f"See {slack.url}"))
    [sent] = slack.wait_for(1)
    [section] = sent.fields["blocks"][0]["elements"]
    assert (section["type"], sent.text) == ("rich_text_preformatted", f"See {slack.url}")


def test_slacks_token_goes_to_no_other_host(site, slack, monkeypatch):
    with SlackServer() as other:
        monkeypatch.setitem(slack.file_fields, "url_private", f"{other.url}/files-pri/F1")
        slack.write(site, HELLO, files=[("plan.txt", b"x")])
        assert "could not be fetched" in slack.texts(1)[0]
        assert other.calls == []


def test_a_good_file_is_not_left_behind_by_a_bad_one(site, slack):
    slack.write(site, HELLO, files=[("good.txt", b"x"), ("empty.txt", b"")])
    assert "empty.txt" in slack.texts(1)[0]
    assert not Attachment.objects.exists()


@pytest.mark.parametrize("status", [400, 502])
def test_a_slack_sender_whose_name_is_withheld_is_known_by_id(site, slack, status):
    slack.faults["users.info"].append(status)
    slack.write(site, HELLO, sender=slack.bob)
    slack.wait_for(1)
    assert Message.objects.get(role="user").sender == slack.bob
