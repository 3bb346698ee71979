import pytest
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError

from django_aiui.chat.agents import agents_for
from django_aiui.chat.models import Agent
from tests.admin.scenes import CHAT

FORM = {"name": "helper", "provider": "default"}


@pytest.mark.parametrize(
    ("field", "value", "said"),
    [
        ("tools", ["calculater"], "Did you mean 'calculator'?"),
        ("tools", ["os.system"], "no tool named 'os.system'"),
        ("tools", "calculator", "list of text"),
        ("tools", None, "list of text"),
        ("starters", {}, "list of text"),
        ("starters", [1], "list of text"),
        ("starters", [" "], "empty"),
        ("starters", ["a\0"], "NUL"),
        ("instructions", "\ud800", "surrogate"),
        ("instructions", None, "must be text"),
        ("name", "a\0", "NUL"),
        ("name", "default", "already have an agent"),
        ("name", "default ", "space"),
        ("provider", "openai", "There is: default"),
    ],
    ids=ascii,
)
def test_a_bad_value_is_refused_under_its_field(db, field, value, said):
    with pytest.raises(ValidationError) as refusal:
        Agent(**{**FORM, field: value}).full_clean()
    assert list(refusal.value.message_dict) == [field]
    assert said in refusal.value.messages[0]


def test_a_name_of_the_agents_file_is_taken(db, settings, tmp_path):
    (file := tmp_path / "agents.yaml").write_text("agents:\n  helper:\n")
    settings.AIUI = {**settings.AIUI, "AGENTS_FILE": file}
    with pytest.raises(ValidationError, match="already have an agent named “helper”"):
        Agent(**FORM).full_clean()


def test_an_agent_from_the_form_is_live_at_once(root, user):
    entered = {"tools": ["chart"], "starters": "One\r\n\r\n  Two, too \r\n"}
    assert root.post(f"{CHAT}/agent/add/", {**FORM, **entered}).status_code == 302
    spec = agents_for(user)[-1]
    assert (spec.name, spec.tools, spec.starters) == ("helper", ("chart",), ("One", "Two, too"))


def test_a_tool_that_has_gone_stays_on_the_form_until_it_is_unticked(root):
    url = f"{CHAT}/agent/{Agent.objects.create(**FORM, tools=['charts']).pk}/change/"
    assert 'value="charts"' in root.get(url).text
    assert "Did you mean" in root.post(url, {**FORM, "tools": ["charts"]}).text
    root.post(url, FORM)
    assert Agent.objects.get().tools == []


def test_a_deleted_group_stays_on_the_form_and_closes_the_agent_until_it_is_removed(staff, user):
    root, group = staff(is_superuser=True), Group.objects.create(name="Finance")
    root.post(f"{CHAT}/agent/add/", {**FORM, "groups": [group.pk]})
    url = f"{CHAT}/agent/{Agent.objects.get().pk}/change/"
    assert "Finance" in staff("view_agent").get(url).text
    root.post(f"/admin/auth/group/{group.pk}/delete/", {"post": "yes"})
    assert f"(deleted group {group.pk})" in root.get(f"{CHAT}/agent/").text
    assert f'<option value="{group.pk}" selected>(deleted group' in root.get(url).text
    assert root.post(url, {**FORM, "groups": [group.pk]}).status_code == 302
    assert len(agents_for(user)) == 1
    root.post(url, FORM)
    assert len(agents_for(user)) == 2


def test_saving_a_model_that_the_demo_will_ignore_gives_a_warning(root, settings):
    settings.AIUI = {}
    answer = root.post(f"{CHAT}/agent/add/", {**FORM, "model": "gpt-5"}, follow=True)
    assert "demo answers in place of “gpt-5”" in answer.text


def test_a_starter_of_several_lines_survives_a_save_that_leaves_it_alone(root):
    agent = Agent.objects.create(**FORM, starters=["Fix:\nthis", "Hi"])
    url = f"{CHAT}/agent/{agent.pk}/change/"
    root.post(url, {**FORM, "goal": "Help", "starters": "Fix: this\r\nHi"})
    assert Agent.objects.values_list("goal", "starters").get() == ("Help", agent.starters)
    root.post(url, {**FORM, "starters": ""})
    assert Agent.objects.get().starters == []
