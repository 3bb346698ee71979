import pytest
from django.contrib.auth.models import Group
from django.core.exceptions import ImproperlyConfigured

from django_aiui.chat.agents import agents_for, choose_agent
from django_aiui.chat.agents_file import file_agents
from django_aiui.chat.models import Agent, Message, Run, Session
from django_aiui.chat.refusals import Refusal
from django_aiui.providers import BaseProvider, RunEvent
from django_aiui.providers.registry import DEMO
from django_aiui.testing import run_turn
from tests.harness.plays import play
from tests.page.plays import say

YAML = """\
agents:
  helper:
    instructions: Réponds en français.
    tools: [calculator]
    goal:
  auditor:
    groups: [finance]
"""


class Introduces(BaseProvider):
    async def run(self, message, *, agent_name=None, run, **context):
        yield RunEvent.text(f"{agent_name}: {run.agent.instructions}")

    async def list_agents(self):
        return [{"name": "listed"}]


@pytest.fixture
def agents_file(settings, tmp_path):
    path = tmp_path / "agents.yaml"
    path.write_text(YAML, "utf-8")
    settings.AIUI = {"AGENTS_FILE": path, "PROVIDERS": {"default": {"BACKEND": Introduces}}}
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_file_is_read_however_it_was_saved(agents_file, user, encoding):
    agents_file.write_bytes(YAML.replace("\n", "\r\n").encode(encoding))
    if encoding == "cp1252":
        with pytest.raises(ImproperlyConfigured, match="UTF-8"):
            file_agents()
    else:
        assert run_turn("Hi", user=user, agent="helper").content == "helper: Réponds en français."


def test_agents_from_every_source_are_live_at_once(agents_file, user):
    Agent.objects.create(name="stored", instructions="Be brief.")
    assert [spec.name for spec in agents_for(user)] == ["default", "helper", "stored", "listed"]
    assert run_turn("Hi", user=user, agent="stored").content == "stored: Be brief."
    assert run_turn("Hi", user=user, agent="listed").agent_name == "listed"
    agents_file.write_text("agents:\n  helper:\n    instructions: Changed.")
    assert run_turn("Hi", user=user, agent="helper").content == "helper: Changed."


def test_groups_close_an_agent_to_others(agents_file, user):
    finance = Group.objects.create(name="finance")
    Agent.objects.create(name="payroll").groups.add(finance)
    for name in ("auditor", "payroll"):
        with pytest.raises(Refusal, match=name):
            run_turn("Hi", user=user, agent=name)
    user.groups.add(finance)
    for name in ("auditor", "payroll"):
        assert run_turn("Hi", user=user, agent=name).status == "completed"


def names(user):
    return [spec.name for spec in agents_for(user)]


def rename(agent, name):
    agent.name = name
    agent.save()


def test_deleting_an_agents_only_group_leaves_it_closed(agents_file, user):
    Agent.objects.create(name="payroll").groups.add(user.groups.create(name="finance"))
    Group.objects.all().delete()
    user.groups.create(name="finance")
    assert "payroll" not in names(user)
    with pytest.raises(Refusal, match="payroll"):
        run_turn("Hi", user=user, agent="payroll")


def test_an_agents_groups_also_close_its_provider(settings, user):
    settings.AIUI = {"PROVIDERS": {"hr": {"BACKEND": Introduces}}}
    assert names(user) == ["default", "hr", "listed"]
    group = Group.objects.create(name="people")
    Agent.objects.create(name="payroll", provider="hr").groups.add(group)
    Agent.objects.create(name="audit").groups.add(group)
    assert names(user) == ["default"]
    for name in ("hr", "listed"):
        with pytest.raises(Refusal, match=name):
            run_turn("Hi", user=user, agent=name)
    user.groups.add(group)
    assert run_turn("Hi", user=user, agent="hr").status == "completed"


def test_a_provider_takes_groups_of_its_own(settings, user):
    Agent.objects.create(name="payroll", provider="open").groups.create(name="people")
    Agent.objects.create(name="front")
    closed, opened = ({"BACKEND": Introduces, "GROUPS": groups} for groups in (["people"], []))
    settings.AIUI = {"PROVIDERS": {"default": closed, "open": opened}}
    assert names(user) == ["open", "front"]
    assert choose_agent(user).name == "open"
    with pytest.raises(Refusal, match="default"):
        run_turn("Hi", user=user)


def test_chats_and_old_references_follow_a_rename(agents_file, user):
    agent = Agent.objects.create(name="sales", instructions="Sell.")
    run_turn("Hi", user=user, agent="sales")
    rename(agent, "shop")
    rename(agent, "store")
    for model in (Session, Message, Run):
        assert {row.agent_name for row in model.objects.all()} - {""} == {"store"}
    for name in ("sales", "shop"):
        assert run_turn("Hi", user=user, agent=name).agent_name == "store"
        assert choose_agent(user, name, only=True).options == [("store", "store")]


def test_a_chat_goes_on_with_its_agent_or_says_that_it_is_gone(alice):
    agent = Agent.objects.create(name="sales")

    def send(path="api/chat/send", **fields):
        body = {"content": play(say, text="Hi"), "session_id": "s", "wait": True, **fields}
        return alice.post(path, json=body)

    def retry(**fields):
        return send(f"api/chat/messages/{alice.history()[-1]['message_id']}/regenerate", **fields)

    send(agent_name="sales")
    rename(agent, "shop")
    for turn in (send, retry):
        assert turn().is_success
        assert alice.history()[-1]["agent_name"] == "shop"
    group = agent.groups.create(name="finance")
    for lose in (group.delete, agent.delete):
        lose()
        assert [turn().json()["code"] for turn in (send, retry)] == ["unknown_agent"] * 2
    assert retry(agent_name="default").is_success
    assert send().is_success
    assert [each["agent_name"] for each in alice.history()[1::2]] == ["shop", "default", "default"]


def test_an_old_name_leads_to_whichever_agent_took_it_last(agents_file, user):
    rename(Agent.objects.create(name="sales"), "shop")
    second = Agent.objects.create(name="sales")
    assert run_turn("Hi", user=user, agent="sales").agent_name == "sales"
    second.delete()
    with pytest.raises(Refusal, match="sales"):
        run_turn("Hi", user=user, agent="sales")


def test_renaming_a_hidden_agent_leaves_the_chats_of_the_files_agent(agents_file, user):
    hidden = Agent.objects.create(name="helper")
    run_turn("Hi", user=user, agent="helper")
    rename(hidden, "other")
    assert Session.objects.get().agent_name == "helper"


@pytest.mark.parametrize("name", ["gone", "auditor"])
def test_the_picker_says_that_an_agent_is_gone_or_closed(agents_file, user, name):
    choice = choose_agent(user, name)
    assert (choice.name, len(choice.agents)) == ("", 3)
    assert name in choice.problem and "Choose another" in choice.problem
    assert "Choose" not in choose_agent(user, name, only=True).problem


def test_no_two_agents_have_one_label(user):
    assert choose_agent(user).options == [("default", "Assistant")]
    Agent.objects.create(name="assistant")
    assert choose_agent(user).options == [("default", "default"), ("assistant", "assistant")]


def test_the_demo_says_that_it_answers_in_place_of_an_agents_model(settings, user):
    settings.AIUI = {"PROVIDERS": {"default": {"BACKEND": DEMO, "OPTIONS": {"delay": 0}}}}
    Agent.objects.create(name="smart", model="gpt-5")
    assert "`gpt-5`, but no model is connected" in run_turn("Hi", user=user, agent="smart").content


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("helper: {}", "`agents:`"),
        ("agents:\n\thelper:", "line 2"),
        ("agents:\n  helper:\n    instruction: x", "helper.instruction"),
        ("agents:\n  helper:\n    tools: calculator", "helper.tools"),
        ("agents:\n  helper:\n    provider: other", '"other"'),
        ("agents:\n  helper:\n    groups: [a]\n  helper:\n    role: x", "twice"),
    ],
)
def test_a_wrong_file_names_the_cause(agents_file, text, cause):
    agents_file.write_text(text)
    with pytest.raises(ImproperlyConfigured, match=cause):
        file_agents()
