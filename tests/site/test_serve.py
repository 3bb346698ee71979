import signal
import socket
import stat
import subprocess
import sys

import pytest

from tests.harness.processes import free_port, until
from tests.site.projects import draw_a_chart, login_link, static_urls


def test_an_empty_folder_gives_a_chat_that_survives_a_restart(project):
    (project.folder / "var").mkdir(mode=0o755)
    server = project.serve()
    admin = project.admin(server)
    image = draw_a_chart(admin)
    first_link = login_link(server.log)

    server.restart()
    until(lambda: server.log.count("Stop with") == 2)

    assert admin.get(image).status_code == 200
    assert server.log.count("Setting up the database") == 1
    assert project.visitor(server.url).get(first_link).status_code == 403
    assert project.admin(server).get("admin/").url.path == "/admin/"
    data = [path for path in (project.folder / "var").rglob("*") if path.is_file()]
    assert len(data) > 2
    assert {stat.S_IMODE(path.stat().st_mode) for path in data} == {0o600}


@pytest.mark.parametrize("server", ["daphne", "uvicorn", "runserver"])
def test_other_servers_need_only_migrate(project, server):
    project.run("migrate")
    project.run("createsuperuser", "--noinput", "--username", "ada", "--email", "a@example.com")
    if server == "runserver":
        running = project.runserver()
    else:
        running = project.start(project.bin / server, "aiui_site.asgi:application", "--port")
    client = project.visitor(running.url)

    page = client.get(login_link(project.run("login_link", "--port", running.port)))

    assert {client.get(url).status_code for url in static_urls(page.text)} == {200}
    draw_a_chart(client)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_it_stops_cleanly_with_a_chat_open(project, stop):
    # A shell that runs the tests in the background has them ignore Ctrl-C, and children inherit it.
    project.callback(signal.signal, stop, signal.signal(stop, signal.default_int_handler))
    server = project.serve()
    project.admin(server).socket().chat("1 + 1")

    server.process.send_signal(stop)

    assert server.process.wait(30) == 0
    assert "Traceback" not in server.log


def test_the_main_job_works_under_a_prefix(project):
    server = project.serve(AIUI_URL="http://127.0.0.1/help")
    admin = project.visitor(f"{server.url}/help")
    admin.get(login_link(server.log).replace("http://127.0.0.1", server.url))

    assert draw_a_chart(admin).path.startswith("/help/api/chat/media/")


def test_a_port_in_use_is_named(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        output = project.run("serve", "--port", port, status=1)
    assert output.startswith(f"CommandError: Port {port} is in use.")


def test_a_database_that_is_away_is_named(project):
    away = f"postgres://aiui@127.0.0.1:{free_port()}/aiui"
    output = project.run("serve", "--port", 0, status=1, DATABASE_URL=away)
    assert output.startswith("CommandError: Cannot open the database")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DATABASE_URL", "postgress://me:hunter2@localhost/chat"),
        ("REDIS_URL", "localhost:6379"),
        ("AIUI_URL", "chat.example.com"),
        ("AIUI_DATA_DIR", __file__),
    ],
)
def test_a_mistyped_variable_is_named(project, name, value):
    [line] = project.run("serve", status=1, **{name: value}).splitlines()
    assert name in line
    assert "hunter2" not in line


def test_processes_that_start_together_share_one_secret_key(project):
    show = [sys.executable, "-c", "from aiui_site.settings import *; print(SECRET_KEY)"]
    options = {"cwd": project.folder, "env": project.env, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen(show, **options) for _ in range(4)]
    [key] = {process.communicate()[0] for process in processes}
    assert len(key) > 50


def test_the_production_set_up_passes_the_deploy_checks(project):
    env = {"AIUI_URL": "https://chat.example.com", "REDIS_URL": "redis://127.0.0.1:6379/0"}
    assert "no issues (0 silenced)" in project.run("check", "--deploy", **env)


def test_behind_a_tls_proxy_urls_keep_the_prefix_and_cookies_are_secure(project):
    server = project.serve("--no-login-link", AIUI_URL="https://chat.example.com/help/")
    client = project.visitor(server.url)
    client.follow_redirects = False
    client.headers["Host"] = "chat.example.com"
    assert client.get("help/").headers["Location"] == "https://chat.example.com/help/"

    client.headers["X-Forwarded-Proto"] = "https"
    login = client.get(client.get("help/").headers["Location"])

    assert login.url.path == "/help/accounts/login/"
    assert "Secure" in login.headers["Set-Cookie"]
    [stylesheet] = static_urls(login.text)
    assert stylesheet.startswith("/help/static/")
    assert client.get(stylesheet).status_code == 200
    assert "token=" not in server.log
