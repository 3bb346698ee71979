"""The examples of docs/adapters.md, and the MCP servers of docs/providers.md."""

import sys
from pathlib import Path

import pytest

from django_aiui.testing import run_turn
from tests.docs.examples import example, run, shop_package
from tests.harness.processes import Process, free_port
from tests.providers.replies import calls, cards

PRAISONAI = example("docs/adapters.md", "shop/praison.py"), example("docs/adapters.md", "PRAISONAI")
PYDANTIC_AI = example("docs/adapters.md", "shop/typed.py"), example("docs/adapters.md", "PYDANTIC_")
LANGGRAPH = example("docs/adapters.md", "shop/graph.py"), example("docs/adapters.md", "LangGraph")


@pytest.mark.parametrize(
    ("package", "code", "agent", "call"),
    [
        ("praisonaiagents", PRAISONAI, None, calls("stock", item="pen")),
        ("praisonaiagents", PRAISONAI, "team", calls("stock", item="pen")),
        ("pydantic_ai", PYDANTIC_AI, None, calls("stock", item="pen")),
        ("langchain_openai", LANGGRAPH, None, calls("calculator", expression="3 * 4")),
    ],
)
def test_an_adapter_answers_with_its_tool(
    package, code, agent, call, settings, model, user, tmp_path
):
    pytest.importorskip(package)
    module, setting = code
    settings.AIUI = run(setting)["AIUI"]
    model.play([call, "Twelve.", "Twelve."])
    with shop_package(tmp_path, module):
        reply = run_turn("How many pens?", user=user, agent=agent)
    assert reply.content.endswith("Twelve.") and "12" in str(cards(reply)[0].result)


def test_both_mcp_servers_are_called(settings, builtin):
    pytest.importorskip("mcp")
    server, port = str(Path(__file__).with_name("mcp_server.py")), free_port()
    ours = {
        '"npx"': repr(sys.executable),
        '"-y", "@modelcontextprotocol/server-filesystem", "/srv"': repr(server),
        "https://crm.example.com": f"http://127.0.0.1:{port}",
    }
    settings.AIUI = run(example("docs/providers.md", "MCP_SERVERS", ours))["AIUI"]
    names = ["shop_pid", "crm_shop_pid", "crm_shop_pid"]
    with Process([sys.executable, server, port], port) as crm:
        send = builtin(*map(calls, names), "Done.", tools=names[:2])
        files, denied, approved = cards(send("Go", answers=["Deny", "Approve"]))

    assert (files.status, denied.status) == ("done", "cancelled")
    assert str(crm.process.pid) in str(approved.result)
