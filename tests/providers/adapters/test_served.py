"""The adapters and an MCP server inside daphne."""

import psutil
import pytest

from django_aiui.testing.model_server import Turn
from tests.harness.client import of_type, text_of
from tests.providers.adapters.test_mcp import STDIO
from tests.providers.replies import calls

ADAPTERS = {
    "praisonaiagents": "praisonai.PraisonAIProvider",
    "pydantic_ai": "pydantic_ai.PydanticAIProvider",
    "langchain_openai": "langgraph.LangGraphProvider",
}


def test_each_adapter_shows_an_mcp_image_and_stops(start_site, model):
    for package in ADAPTERS:
        pytest.importorskip(package)
    providers = {
        name: {"BACKEND": f"django_aiui.providers.adapters.{path}", "OPTIONS": {"tools": ["photo"]}}
        for name, path in ADAPTERS.items()
    }
    site = start_site(aiui={"PROVIDERS": providers, "MCP_SERVERS": {"shop": STDIO}}, env=model.env)
    client = site.client()
    socket = client.socket()
    for name in ADAPTERS:
        model.play([calls("photo"), "Here it is.", Turn("So far", hang=True)])
        socket.send("chat", content="Show me", session_id=name, agent_name=name)
        frames = socket.until_end(timeout=90)
        assert (frames[-1]["type"], text_of(frames)) == ("run_completed", "Here it is.")
        [shown] = of_type(frames, "message_element")
        assert client.get(shown["element"]["url"]).content.startswith(b"\x89PNG")

        socket.send("chat", content="More", session_id=name, agent_name=name)
        socket.until("run_content")
        socket.send("chat_abort", session_id=name)
        assert socket.until_end()[-1]["type"] == "run_cancelled"
        assert model.requests[-1].closed.wait(10)
    children = psutil.Process(site.process.pid).children()
    site.terminate()
    assert children and not any(child.is_running() for child in children)
