import pytest
from django.contrib.auth.models import Group
from django.core.exceptions import ImproperlyConfigured

from django_aiui.chat.agents import agents_for
from django_aiui.chat.agents_file import declared_agents
from django_aiui.chat.models import Agent
from django_aiui.chat.refusals import Refusal
from django_aiui.providers import BaseProvider, RunEvent
from django_aiui.testing import run_turn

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
            declared_agents()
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
        declared_agents()
