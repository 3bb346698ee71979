"""A part of a host's own type is one class and one template."""

import json

import pytest
from django.core.management import call_command

from django_aiui.chat.messages.parts import PART_TYPES, Part, part_type
from django_aiui.chat.rendering import render_message
from django_aiui.providers import RunEvent
from django_aiui.testing import ScriptedProvider, run_turn
from tests.harness.site import make_user


@part_type
class Forecast(Part):
    type: str = "weather.forecast"
    city: str
    degrees: int | None = None


STEPS = [
    RunEvent.part(Forecast(city="<Oslo>"), key="oslo"),
    "Here it is.",
    RunEvent.part(Forecast(city="<Oslo>", degrees=4), key="oslo"),
]
STORED = {"id": 1, "type": "weather.forecast", "agent_name": "", "city": "<Oslo>", "degrees": 4}


@pytest.fixture
def template(settings, tmp_path):
    (tmp_path / "aiui/parts").mkdir(parents=True)
    path = tmp_path / "aiui/parts/weather.forecast.html"
    path.write_text("<p>{{ part.city }}: {{ part.degrees }}</p>")
    settings.TEMPLATES = [{**settings.TEMPLATES[0], "DIRS": [tmp_path]}]


@pytest.fixture
def turn(user):
    frames = []
    options = {"session_id": "s", "provider": ScriptedProvider(STEPS), "on_frame": frames.append}
    return run_turn("Weather?", user=user, **options), frames


def parts_in_history(client, user):
    client.force_login(user)
    return client.get("/api/chat/history/s?html=1").json()["messages"][-1]


def test_it_travels_in_one_frame_is_replaced_by_its_key_and_is_drawn(turn, template, client, user):
    reply, frames = turn

    assert [f["part"]["degrees"] for f in frames if f["type"] == "part"] == [None, 4]
    assert "<p>&lt;Oslo&gt;: 4</p>" in render_message(reply)
    stored = parts_in_history(client, user)
    assert (stored["parts"][0], stored["content"]) == (STORED, "Here it is.")


def test_it_is_exported_and_imported(turn, template, client, user, tmp_path):
    client.force_login(user)
    (tmp_path / "s.json").write_bytes(client.get("/sessions/s/export?as=json").getvalue())

    call_command("aiui_import", (other := make_user()).username, tmp_path / "s.json")

    assert parts_in_history(client, other)["parts"][0] == STORED
    assert json.dumps("<Oslo>") in client.get("/sessions/s/export?as=md").getvalue().decode()


def test_its_data_stays_when_its_class_is_gone(turn, client, user, monkeypatch):
    monkeypatch.delitem(PART_TYPES, "weather.forecast")

    stored = parts_in_history(client, user)

    assert stored["parts"][0] == STORED
    assert "can no longer be shown" in stored["html"]


def test_a_name_with_no_dot_is_refused():
    with pytest.raises(TypeError, match="dotted name"):
        part_type(type("Text", (Part,), {"type": "text"}))


def test_anything_else_as_a_part_fails_the_run_and_names_the_mistake(user, caplog):
    reply = run_turn("Hi", user=user, provider=ScriptedProvider([RunEvent.part({"type": "a.b"})]))

    assert reply.status == "failed"
    assert "no instance of a @part_type" in caplog.text
