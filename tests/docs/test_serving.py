"""The command lines that start a server."""

import re
import shutil

import httpx
import pytest

from tests.docs.examples import example, save
from tests.docs.shell import Shell
from tests.harness.processes import ROOT, free_port, until
from tests.providers.replies import calls
from tests.site.projects import Project, draw_a_chart, log_in


@pytest.fixture
def ready_made(tmp_path):
    with Project(tmp_path) as project:
        yield project


def serve(project, lines, **env):
    """Runs lines that end with `django-aiui serve` and its options."""
    port = free_port()
    shell = Shell(project.folder, project.env)
    server = project.enter_context(shell.server(f"{lines.strip()} --port {port}", port, **env))
    until(lambda: "Stop with" in server.log)
    return server


def test_the_quickstarts_model_gets_its_tool_and_agent(ready_made, model):
    save(
        ready_made.folder,
        example("docs/quickstart.md", "# tools.py"),
        example("docs/quickstart.md", "# agents.yaml"),
        example("docs/quickstart.md", "# mysite.py"),
    )
    lines = example("docs/quickstart.md", "AIUI_MODEL=", {"http://127.0.0.1:11434/v1": model.url})
    openai, local = (f"{line} --settings mysite" for line in lines.splitlines())

    for line, name in (
        (f"OPENAI_BASE_URL={model.url} {openai}", "gpt-4o-mini"),
        (local, "llama3.2"),
    ):
        admin = ready_made.admin(serve(ready_made, line))
        model.play([calls("stock", item="ink"), "Twelve."])
        reply = admin.say("How much ink is there?", None)

        assert [call["result"] for call in reply["toolCalls"]] == [12]
        assert model.requests[-1].body["model"] == name
        assert "our warehouse" in model.requests[-1].messages[0]["content"]
        assert "<title>Warehouse" in admin.get("").text


def test_one_process_behind_tls_has_one_warning_and_insists_on_https(ready_made):
    server = serve(ready_made, example("docs/deployment.md", "check --deploy"))

    with httpx.Client(headers={"Host": "chat.example.com"}, trust_env=False) as proxy:
        plain = proxy.get(server.url)
        login = proxy.get(f"{server.url}/accounts/login/", headers={"X-Forwarded-Proto": "https"})

    assert set(re.findall(r"\((\w+\.[EW]\d+)\)", server.log)) == {"aiui.W015"}
    assert "/accounts/link/" not in server.log
    assert plain.headers["Location"] == "https://chat.example.com/"
    assert "max-age=86400" in login.headers["Strict-Transport-Security"]


@pytest.mark.parametrize("line", [0, 1], ids=["daphne", "uvicorn"])
def test_a_hosts_own_server_chats_and_logs_no_query(project, project_shell, line):
    port = free_port()
    command = example("docs/deployment.md", "uvicorn", {"%i": port}).splitlines()[line]
    with project_shell.server(command, port) as server:
        ada = log_in(project.visitor(f"{server.url}/assistant"), "ada", "secret")
        assert ada.get("sessions?q=quokka").is_success
        draw_a_chart(ada, f"served{line}")
    assert "quokka" not in server.log


def test_the_image_example_starts_as_its_readme_says(ready_made):
    shutil.copytree(ROOT / "examples/image_preview", ready_made.folder, dirs_exist_ok=True)
    server = serve(ready_made, example("examples/image_preview/README.md", "django-aiui serve"))
    [picture] = ready_made.admin(server).say("Paint the hills")["elements"]
    assert picture["type"] == "image"


def test_the_shop_example_starts_as_its_readme_says(tmp_path):
    unused = shutil.ignore_patterns("db.sqlite3", "var")
    shutil.copytree(ROOT / "examples/shop", tmp_path, ignore=unused, dirs_exist_ok=True)
    port = free_port()
    lines = example("examples/shop/README.md", "sample_data", {"runserver": f"runserver {port}"})
    with (
        Project(tmp_path, "shop.settings") as shop,
        Shell(tmp_path, shop.env).server(lines, port) as server,
    ):
        customer = log_in(shop.visitor(f"{server.url}/assistant"), "customer", "customer")
        assert "Order 2" in customer.get(server.url).text
