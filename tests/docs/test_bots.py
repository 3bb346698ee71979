from urllib.parse import urlsplit

from django_aiui.chat.models import Agent
from tests.bots.conftest import settled
from tests.bots.platforms import SlackServer, TelegramServer, stored_reply
from tests.docs.examples import example, run
from tests.harness.site import make_user


class Telegram(TelegramServer):
    def setWebhook(self, fields):
        self.webhook = fields
        return True


def test_both_bots_are_set_up_and_answer(shell, start_site, monkeypatch):
    make_user("helpdesk")
    Agent.objects.create(name="orders")
    with Telegram() as telegram, SlackServer() as slack:
        monkeypatch.setenv("TELEGRAM_TOKEN", telegram.token)
        monkeypatch.setenv("TELEGRAM_SECRET", telegram.secret)
        monkeypatch.setenv("SLACK_BOT_TOKEN", slack.token)
        monkeypatch.setenv("SLACK_SIGNING_SECRET", slack.secret)
        aiui = run(example("docs/bots.md", '"BOTS"'))["AIUI"]
        for bot, stand_in in zip(aiui["BOTS"].values(), (telegram, slack), strict=True):
            bot["OPTIONS"]["api_url"] = stand_in.url
        site = start_site(aiui)

        shell.run(example("docs/bots.md", "setWebhook", {"https://api.telegram.org": telegram.url}))
        bot = urlsplit(telegram.webhook["url"]).path.removeprefix("/assistant/bots/")
        telegram.write(site, "6 * 7", bot, sender=5551234)
        slack.write(site, "6 * 8", "office", sender="U024BE7LH")
        settled()

    assert telegram.webhook["secret_token"] == telegram.secret
    assert "42" in telegram.sent[0].text
    assert "48" in slack.sent[0].text
    assert stored_reply("slack").agent_name == "orders"
