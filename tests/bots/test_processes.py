"""Crashes, several servers and hosts' own settings."""

import itertools
import json
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from django_aiui.chat.models import BotMessage, Message, Run
from tests.bots import plays
from tests.bots.conftest import settled
from tests.bots.platforms import Delivery, Sent, StandIn
from tests.docs.examples import example
from tests.harness.plays import play
from tests.harness.processes import until


def say(text, **options):
    return play(plays.say, text=text, **options)


def test_a_crash_loses_nothing_that_was_acknowledged(start_site, bots, telegram, slack):
    site = start_site({"BOTS": bots})
    telegram.write(site, play(plays.stall, text="So far"))
    telegram.write(site, say("Next"))
    slack.faults[slack.send_method] += [None, *[429] * 1000]
    slack.write(site, say("A paragraph.\n\n", times=300))
    until(Message.objects.filter(content="So far").exists)
    until(lambda: len(slack.times_of(slack.send_method)) > 1)
    site.kill()
    slack.faults.clear()
    past = timezone.now() - timedelta(seconds=1)
    for leased in (Run.objects.live(), BotMessage.objects.exclude(worker="")):
        leased.update(lease_until=past)

    site.start()  # It gets no request.
    settled()
    stopped = "The server stopped before this reply was finished."
    assert [sent.text for sent in telegram.sent] == ["So far", stopped, "Next"]
    assert sum(sent.text.count("A paragraph.") for sent in slack.sent) == 300
    assert Run.objects.count() == 3


def test_a_server_that_is_told_to_stop_hands_its_messages_over(start_site, bots, telegram):
    site = start_site({"BOTS": bots, "SHUTDOWN_GRACE": 3})
    telegram.write(site, play(plays.stall, text="So far"))
    telegram.write(site, say("Next"))
    until(Message.objects.filter(content="So far").exists)
    site.terminate()
    site.start()
    settled()
    stopped = "The server stopped before this reply was finished."
    assert [sent.text for sent in telegram.sent] == ["So far", stopped, "Next"]


def test_two_servers_keep_one_order_and_hand_on_answers(start_site, bots, telegram):
    sites = [start_site({"BOTS": bots}) for _ in range(2)]
    telegram.write(sites[0], play(plays.stall, text="So far"))
    for number, site in zip(range(12), itertools.cycle(sites)):
        delivery = telegram.message(say(f"n{number}"))
        for each in (site, *sites):
            telegram.deliver(each, delivery).raise_for_status()
    until(Message.objects.filter(content="So far").exists)
    telegram.write(sites[1], "/stop")
    assert telegram.texts(14) == ["So far", "Stopped.", *(f"n{n}" for n in range(12))]
    for count, (asking, answering) in enumerate([sites, sites[::-1]]):
        telegram.write(asking, play(plays.refund))
        asked = telegram.wait_for(15 + 3 * count)[-1]
        telegram.deliver(answering, telegram.press(asked, "Approve")).raise_for_status()
        assert telegram.texts(17 + 3 * count)[-1] == "Allowed: True"


def test_a_strict_host_takes_webhooks_and_its_rate_limit_is_told(start_site, bots, telegram, slack):
    login = "django.contrib.auth.middleware.LoginRequiredMiddleware"
    database = {**settings.DATABASES["default"], "ATOMIC_REQUESTS": True}
    database["NAME"] = str(database["NAME"])
    if "pool" in database["OPTIONS"]:  # The site's own has a function, which JSON cannot carry.
        database["OPTIONS"] = {**database["OPTIONS"], "pool": True}
    strict = {"MIDDLEWARE": [*settings.MIDDLEWARE, login], "DATABASES": {"default": database}}
    site = start_site({"BOTS": bots, "LIMITS": {"messages_per_minute": 0}}, settings=strict)
    for chat in (telegram, slack):
        chat.write(site, "Hello", files=[("notes.txt", b"Buy pens")])
        assert chat.texts(1)[0].startswith("Too many messages in a minute. Try again in")


class Intranet(StandIn):
    def answer(self, path, request):
        self.sent.append(Sent(request.fields()))
        return 200, {}


def test_the_manuals_own_platform_works(start_site, owner, tmp_path):
    (tmp_path / "intranet.py").write_text(example("docs/bots.md", "(Platform)"))
    with Intranet() as chat:
        entry = {"BACKEND": "intranet.Intranet", "OWNER": owner.username, "ALLOW": [7]}
        entry["OPTIONS"] = {"url": chat.url, "secret": "open sesame"}
        site = start_site({"BOTS": {"in": entry}}, env={"PYTHONPATH": str(tmp_path)})
        body = json.dumps({"id": 1, "room": 2, "user": 7, "text": say("**Hello**")}).encode()
        for secret, status in (("wrong", 403), ("open sesame", 200)):
            answer = chat.deliver(site, Delivery(body), "in", {"X-Secret": secret})
            assert answer.status_code == status
        assert chat.wait_for(1)[0].fields == {"room": "2", "text": "Hello"}


def test_under_wsgi_the_answer_names_the_cause(client, settings, bots, telegram):
    settings.AIUI = {"BOTS": bots}
    body = telegram.message("Hello").body
    answer = client.post("/bots/telegram", body, "application/json", headers=telegram.proof(body))
    assert (answer.status_code, answer.json()["code"]) == (501, "needs_asgi")
    assert not BotMessage.objects.exists()
