import pytest
from django.contrib.auth.models import Group

from django_aiui.chat.models import Agent
from django_aiui.testing import ScriptedProvider, run_turn
from tests.harness.site import make_user

JSON = {"content_type": "application/json"}
POET = {
    "name": "poet",
    "instructions": "Rhyme.",
    "model": "small",
    "tools": ["calculator"],
    "reflection": True,
    "role": "Bard",
    "goal": "Joy",
    "backstory": "None",
}


@pytest.fixture
def as_user(client, transactional_db, settings, tmp_path):
    (tmp_path / "agents.yaml").write_text("agents:\n  filed:\n    instructions: Hidden.\n")
    settings.AIUI = {"AGENTS_FILE": tmp_path / "agents.yaml"}

    def log_in(*actions):
        client.force_login(make_user(permissions=[f"aiui_chat.{each}_agent" for each in actions]))
        return client

    return log_in


def test_an_agent_is_made_used_changed_and_deleted(as_user, user):
    api = as_user("view", "add", "change", "delete")
    answer = api.post("/api/agents", POET, **JSON)
    made, url = answer.json(), f"/api/agents/{answer.json()['id']}"
    assert answer.status_code == 201 and POET.items() <= made.items()
    assert run_turn("Hi", user=user, agent="poet", provider=ScriptedProvider()).agent_name == "poet"
    assert api.get(url).json() == api.get("/api/agents/poet").json() == made
    assert api.put(url, made, **JSON).json() == made
    changed = api.patch(url, {"name": "bard", "tools": None}, **JSON).json()
    assert changed == {**made, "name": "bard", "tools": []}
    assert api.get("/api/agents/poet").json() == changed
    listed = [(each["name"], each["source"]) for each in api.get("/api/agents").json()["agents"]]
    assert listed == [("default", "settings"), ("filed", "settings"), ("bard", "database")]
    assert api.delete(url).status_code == 204
    assert api.get(url).status_code == 404


def test_a_put_that_names_no_groups_keeps_them(as_user):
    Group.objects.create(name="staff")
    api = as_user("add", "change")
    api.post("/api/agents", {"name": "poet", "groups": ["staff"]}, **JSON)
    assert api.put("/api/agents/poet", POET, **JSON).json()["groups"] == ["staff"]
    Group.objects.all().delete()
    closed = api.get("/api/agents/poet").json()
    assert closed["groups"] and api.put("/api/agents/poet", closed, **JSON).json() == closed


@pytest.mark.parametrize(
    "fields, cause",
    [
        ({"tools": ["calculater"]}, "calculator"),
        ({"tools": ["os.system"]}, "tools: "),
        ({"tools": "calculator"}, "tools: "),
        ({"provider": "elsewhere"}, "provider: "),
        ({"name": "filed"}, "name: "),
        ({"name": " "}, "name: "),
        ({"groups": ["nobody"]}, "nobody"),
    ],
)
def test_a_bad_agent_is_refused_with_its_cause(as_user, fields, cause):
    answer = as_user("add").post("/api/agents", {**POET, **fields}, **JSON)
    assert answer.status_code == 400 and cause in answer.json()["error"]
    assert not Agent.objects.exists()


def test_without_permissions_one_gets_only_the_names_of_open_agents(as_user):
    Agent.objects.create(name="open", description="For all", instructions="Hidden.")
    closed = Agent.objects.create(name="closed")
    closed.groups.create(name="staff")
    api = as_user()
    assert api.get("/api/agents").json()["agents"] == [
        {"name": "default", "description": ""},
        {"name": "filed", "description": ""},
        {"name": "open", "description": "For all"},
    ]
    assert api.get("/api/agents/open").json() == {"name": "open", "description": "For all"}
    assert api.get(f"/api/agents/{closed.pk}").status_code == 404
    assert api.post("/api/agents", POET, **JSON).status_code == 403
    for write in (api.put, api.patch, api.delete):
        assert write("/api/agents/open", POET, **JSON).status_code == 403


def test_agents_from_settings_are_read_only(as_user):
    api = as_user("change", "delete")
    assert api.get("/api/agents/filed").json()["instructions"] == "Hidden."
    for write in (api.patch, api.delete):
        answer = write("/api/agents/filed", {}, **JSON)
        assert answer.status_code == 403 and "agents file" in answer.json()["error"]
