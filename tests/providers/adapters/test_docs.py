"""Runs the examples of docs/providers.md. Each starts with a comment that names its file."""

import re
import sys

import pytest

from django_aiui.providers.tools.mcp import mcp_setting_faults
from django_aiui.testing import run_turn
from tests.harness.processes import ROOT
from tests.providers.replies import calls, cards

PAGE = (ROOT / "docs" / "providers.md").read_text()
EXAMPLES = re.findall(r"```python\n# (\S+)\n(.*?)```", PAGE, re.DOTALL)


def run_example(name, about=""):
    [code] = [code for file, code in EXAMPLES if file == name and about in code]
    names = {}
    exec(code, names)
    return names


@pytest.fixture(autouse=True)
def shop(tmp_path, monkeypatch):
    (tmp_path / "shop").mkdir()
    for name, code in [("shop/__init__.py", ""), *EXAMPLES]:
        if name.startswith("shop/"):
            (tmp_path / name).write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] == "shop"]:
        del sys.modules[name]


def test_every_example_names_its_file():
    assert len(EXAMPLES) == PAGE.count("```python")


def test_the_provider_takes_its_options(settings, user):
    settings.AIUI = run_example("settings.py", "Support")["AIUI"]
    assert run_turn("17", user=user).content == f"Hi, {user}. Order 17 has shipped."
    assert run_turn("Hello", user=user).error == "Type an order number."


def test_the_tests_pass(transactional_db, admin_user):
    tests = [test for name, test in run_example("tests.py").items() if name.startswith("test_")]
    assert tests
    for test in tests:
        test(transactional_db, admin_user)


@pytest.mark.parametrize(
    ("package", "about", "agent", "call"),
    [
        ("praisonaiagents", "PRAISONAI", None, calls("stock", item="pen")),
        ("praisonaiagents", "PRAISONAI", "team", calls("stock", item="pen")),
        ("pydantic_ai", "PYDANTIC_AI", None, calls("stock", item="pen")),
        ("langchain_openai", "LangGraph", None, calls("calculator", expression="3 * 4")),
    ],
)
def test_an_adapter_answers_with_its_tool(package, about, agent, call, settings, model, user):
    pytest.importorskip(package)
    settings.AIUI = run_example("settings.py", about)["AIUI"]
    model.play([call, "Twelve.", "Twelve."])
    reply = run_turn("How many pens?", user=user, agent=agent)
    assert reply.content.endswith("Twelve.") and "12" in str(cards(reply)[0].result)


def test_the_mcp_settings_are_valid(settings):
    pytest.importorskip("mcp")
    settings.AIUI = run_example("settings.py", "MCP_SERVERS")["AIUI"]
    assert mcp_setting_faults() == []
