"""The same agent through every entry point."""

import re

import pytest

from django_aiui.chat.messages.protocol import message_json
from django_aiui.chat.models import Message
from django_aiui.chat.store.history import read_message
from django_aiui.testing.model_server import ModelServer, ToolCall, Turn
from tests.api import plays
from tests.api.commands import WORKER, enqueue, finished
from tests.api.npm_client import converse
from tests.api.streams import streamed
from tests.bots.platforms import SlackServer, TelegramServer, stored_reply
from tests.harness.plays import play
from tests.harness.site import make_user
from tests.media.samples import picture

OF_THE_ENTRY_POINT = ("timestamp", "client_id", "platform", "sender")
RANDOM = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}|(?<='duration_ms': )\d+")


@pytest.fixture
def platforms():
    with TelegramServer() as telegram, SlackServer() as slack:
        yield {"telegram": telegram, "slack": slack}


def job(site, folder, message, user, **options):
    env = enqueue(site, folder, message, user, **options)
    assert finished(site, *WORKER, env=env).returncode == 0


def replies():
    return [read_message(row) for row in Message.objects.filter(role="assistant")]


def test_one_run_is_stored_the_same_through_every_entry_point(
    start_site, user, platforms, tmp_path
):
    site = start_site({"BOTS": {name: each.setting(user) for name, each in platforms.items()}})
    client, message = site.client(user, token=True), play(plays.rich)
    client.socket().chat(message, "socket")
    client.say(message, "rest")
    streamed(client, message, session_id="sse")
    converse(client, message, thread="ag-ui")
    job(site, tmp_path, message, user, session_id="job")
    for name, platform in platforms.items():
        platform.write(site, message, bot=name)
        stored_reply(name)

    stored = [{**message_json(reply), **dict.fromkeys(OF_THE_ENTRY_POINT)} for reply in replies()]
    assert len(stored) == len(client.get("sessions").json()["sessions"]) == 7
    assert len({RANDOM.sub("", repr(reply)) for reply in stored}) == 1
    for reply in stored:
        assert reply["content"] == "One moment. There are 4 🖊."
        assert [call["status"] for call in reply["toolCalls"]] == ["done", "done"]
        assert client.get(reply["elements"][0]["url"]).content == picture()


def test_one_tool_name_resolves_for_yaml_the_api_a_job_and_a_bot(start_site, platforms, tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop" / "tools.py").write_text(
        "from django_aiui.providers.tools import tool\n\n"
        "@tool\ndef stock(item: str) -> str:\n    return f'4 {item}s'\n"
    )
    (tmp_path / "agents.yaml").write_text("agents:\n  filed:\n    tools: [stock]\n")

    def model_says(request):
        assert request.tool_names == ["stock"]
        last = request.messages[-1]
        call = Turn(tool_calls=[ToolCall("stock", {"item": "pen"})])
        return last["content"] if last["role"] == "tool" else call

    user = make_user(permissions=["aiui_chat.add_agent"])
    bots = {"telegram": platforms["telegram"].setting(user, AGENT="made")}
    bots["slack"] = platforms["slack"].setting(user, AGENT="filed")
    aiui = {"PROVIDERS": {}, "AGENTS_FILE": str(tmp_path / "agents.yaml"), "BOTS": bots}
    with ModelServer(model_says) as model:
        site = start_site(aiui, model.env, {"BASE_DIR": str(tmp_path / "shop")})
        client = site.client(user)
        client.post("api/agents", json={"name": "made", "tools": ["stock"]}).raise_for_status()
        client.say("Pens?", "yaml", agent_name="filed")
        client.say("Pens?", "api", agent_name="made")
        job(site, tmp_path, "Pens?", user, agent="made")
        for name, platform in platforms.items():
            platform.write(site, "Pens?", bot=name)
            stored_reply(name)

    assert [reply.content for reply in replies()] == ["4 pens"] * 5
