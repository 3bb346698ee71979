import datetime
import decimal
import json
import uuid

import pytest
from django.contrib.auth import get_user_model
from django.utils.translation import gettext_lazy

from django_aiui.chat.models import ToolCall
from django_aiui.providers import RunEvent
from tests.chat.plays import completed, script, started
from tests.harness.client import of_type
from tests.harness.plays import play

PEN, INK = {"item": "pen"}, {"item": "ink"}
WHOLE = {"extra_data": {"has_complete_args": True}}


def test_a_card_is_enriched(alice):
    frames = alice.socket().chat(
        script(started("web_search", {"query": "Django"}), completed("web_search", [1, 2]))
    )
    start, end = frames[1:3]
    assert (start["icon"], start["description"]) == ("🔍", "🔍 Searching for 'Django'")
    assert (start["step_number"], end["formatted_result"], end["status"]) == (
        1,
        "2 results",
        "done",
    )
    assert uuid.UUID(start["tool_call_id"]) == uuid.UUID(end["tool_call_id"])
    assert alice.say(script(started("again")))["toolCalls"][0]["step_number"] == 1


CASES = {
    "twice with its id": (
        [started("stock", PEN, "a")] * 2 + [completed("stock", 1, "a")] * 2,
        [(PEN, 1)],
    ),
    "twice with no id": ([started("stock", PEN)] * 2 + [completed("stock", 1)] * 2, [(PEN, 1)]),
    "with its id and then without": (
        [
            started("stock", PEN, "a"),
            started("stock", PEN),
            completed("stock", 1),
            completed("stock", 1, "a"),
        ],
        [(PEN, 1)],
    ),
    "without its id and then with": (
        [started("stock", PEN), started("stock", PEN, "a"), completed("stock", 1, "a")],
        [(PEN, 1)],
    ),
    "arguments completed later": (
        [started("stock", {"item": "p"}), started("stock", PEN, **WHOLE), completed("stock", 1)],
        [(PEN, 1)],
    ),
    "arguments replaced under one id": (
        [
            started("stock", {"raw": "{"}, "a"),
            started("stock", PEN, "a", **WHOLE),
            completed("stock", 1, "a"),
        ],
        [(PEN, 1)],
    ),
    "again after it finished": (
        [
            started("stock", PEN),
            completed("stock", 1),
            started("stock", PEN),
            completed("stock", 1),
        ],
        [(PEN, 1), (PEN, 1)],
    ),
    "another id": (
        [
            started("stock", PEN, "a"),
            started("stock", PEN, "b"),
            completed("stock", 2, "b"),
            completed("stock", 1, "a"),
        ],
        [(PEN, 1), (PEN, 2)],
    ),
    "no ids, ending in reverse": (
        [
            started("stock", PEN),
            started("stock", INK),
            completed("stock", 2, args=INK),
            completed("stock", 1, args=PEN),
        ],
        [(PEN, 1), (INK, 2)],
    ),
    "two whole calls with no ids": (
        [
            started("stock", PEN),
            started("stock", INK, **WHOLE),
            completed("stock", 1),
            completed("stock", 2),
        ],
        [(PEN, 1), (INK, 2)],
    ),
    "an id used again": (
        [
            started("stock", PEN, "a"),
            completed("stock", 1, "a"),
            started("stock", INK, "a"),
            completed("stock", 2, "a"),
        ],
        [(PEN, 1), (INK, 2)],
    ),
    "the stream has the id and the hook has the arguments": (
        [
            started("stock", {}, "a"),
            started("stock", {}, "b"),
            started("stock", PEN),
            started("stock", INK),
            completed("stock", 2, "b"),
            completed("stock", 1, "a"),
        ],
        [(PEN, 1), (INK, 2)],
    ),
    "with no arguments, and another with some": (
        [started("stock", {}), started("stock", PEN), completed("stock", 1), completed("stock", 2)],
        [({}, 1), (PEN, 2)],
    ),
    "a start with no name yet": (
        [started(None, None, "a"), started("stock", PEN, "a"), completed("stock", 1, "a")],
        [(PEN, 1)],
    ),
    "a result with no name or id": ([started("stock", PEN), completed(None, 1)], [(PEN, 1)]),
    "arguments as JSON text": (
        [started("stock", json.dumps(PEN)), completed("stock", 1)],
        [(PEN, 1)],
    ),
    "a result and then its text": (
        [started("stock", PEN, "a"), completed("stock", 1, "a"), completed("stock", "1")],
        [(PEN, 1)],
    ),
    "a result completed later": (
        [
            started("stock", PEN, "a"),
            completed("stock", 0, "a"),
            completed("stock", 1, "a", **WHOLE),
        ],
        [(PEN, 1)],
    ),
    "two members make the same call": (
        [
            started("stock", PEN, type="team_tool_call_started", agent_name="Ann"),
            started("stock", PEN, type="team_tool_call_started", agent_name="Bo"),
            completed("stock", 2, type="team_tool_call_completed", agent_name="Bo"),
            completed("stock", 1, type="team_tool_call_completed"),
        ],
        [(PEN, 1), (PEN, 2)],
    ),
    "a result with no start": ([completed("stock", 1, args=PEN)], [(PEN, 1)]),
    "a result that only the hook has": (
        [started("stock", PEN, "a"), completed("stock", None, "a"), completed("stock", 1, "a")],
        [(PEN, 1)],
    ),
}


@pytest.mark.parametrize(("events", "cards"), CASES.values(), ids=CASES)
def test_each_call_has_one_card(alice, events, cards):
    alice.say(script(*events))
    calls = alice.history()[-1]["toolCalls"]
    assert [(call["args"], call["result"]) for call in calls] == cards
    assert [call["step_number"] for call in calls] == list(range(1, len(cards) + 1))
    assert len({call["tool_call_id"] for call in calls}) == len(cards)


def test_a_failed_call_shows_its_error_and_keeps_the_detail_for_the_admin(alice):
    failure = completed("stock", None, error="No such item.", extra_data={"detail": "dsn=secret"})
    frames = alice.socket().chat(script(started("stock", PEN), failure))
    (card,) = of_type(frames, "tool_call_completed")
    assert (card["status"], card["formatted_result"]) == ("failed", "No such item.")
    assert "secret" not in json.dumps([frames[1:], alice.history()[1]])
    assert ToolCall.objects.get().error_detail == "dsn=secret"


async def odd_values():
    users = get_user_model().objects
    result = {
        "z": decimal.Decimal("1.50"),
        "at": datetime.datetime(2027, 1, 2, tzinfo=datetime.UTC),
        "id": uuid.UUID(int=1),
        "set": {1},
        "lazy": gettext_lazy("Lazy"),
        "rows": users.values("is_staff"),
        "nan": float("nan"),
        "nul\0": "a\0b",
        "user": await users.afirst(),
    }
    yield RunEvent.tool_started("odd", {"b": decimal.Decimal(2), "a": 1})
    yield RunEvent.tool_completed("odd", result)


def test_any_result_becomes_strict_json_in_its_own_order(alice):
    (card,) = of_type(alice.socket().chat(play(odd_values)), "tool_call_completed")
    (stored,) = alice.history()[-1]["toolCalls"]
    assert json.dumps(card["result"], allow_nan=False) == json.dumps(stored["result"])
    assert list(stored["args"]) == ["b", "a"]
    result = stored["result"]
    assert (result["z"], result["nul"], result["rows"]) == ("1.50", "ab", [{"is_staff": False}])
    assert "password" not in json.dumps(result)


async def large_result():
    yield RunEvent.tool_completed("dump", {"text": 'é"' * 240_000})


def test_no_frame_outgrows_the_socket_and_a_url_has_the_whole(alice):
    socket = alice.socket(html=True)
    for _ in range(3):
        assert socket.chat(play(large_result))[-1]["type"] == "run_completed"
    snapshot = alice.socket(html=True).subscribe()
    cut = snapshot["messages"][-1]
    assert cut["truncated"]
    assert alice.get(cut["message_url"]).json()["toolCalls"][0]["result"] == {
        "text": 'é"' * 240_000
    }


def test_a_lone_reference_needs_no_list(alice):
    events = [{"type": "references", "references": each} for each in ("Manual", {"name": "FAQ"})]
    found = [part["references"] for part in alice.say(script(*events))["parts"]]
    assert found == [[{"name": "Manual"}], [{"name": "FAQ"}]]
