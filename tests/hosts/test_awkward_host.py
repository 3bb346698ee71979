"""A host with apps named like ours, and defaults unlike ours: see awkward/portal/settings.py."""

import re
import shutil
from pathlib import Path
from urllib.parse import urljoin

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.site.projects import CHART, Project, draw_a_chart, log_in

PREFIX = "/portal/help"
SET_UP = """
from django.core.management import call_command
from accounts.models import Member

call_command("check", fail_level="WARNING")
call_command("makemigrations", "accounts")
call_command("makemigrations", check=True, dry_run=True)
call_command("migrate")
call_command("collectstatic", interactive=False)
for name in ("ada", "bob"):
    Member.objects.create_superuser(f"{name}@example.com", "secret")
"""


@pytest.fixture(scope="module")
def host(install, tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    shutil.copytree(Path(__file__).parent / "awkward", folder, dirs_exist_ok=True)
    host = Project(folder, "portal.settings", install)
    host.run("shell", "-c", SET_UP)
    return host


@pytest.fixture(scope="module", params=["runserver", "daphne"])
def server(request, host):
    with host:
        if request.param == "daphne":
            yield host.daphne("portal.asgi:application")
        else:
            yield host.runserver(HOST_DEBUG="1")


@pytest.fixture
def ada(host, server):
    return log_in(host.visitor(server.url + PREFIX), "ada@example.com", "secret")


def test_a_member_does_the_main_job_and_no_one_else_sees_it(host, server, ada):
    image = draw_a_chart(ada, f"at{server.port}")

    bob = log_in(host.visitor(server.url + PREFIX), "bob@example.com", "secret")
    assert bob.get(f"api/chat/history/at{server.port}").status_code == 404
    assert host.visitor(server.url).get(image).status_code in (401, 403)


def test_rest_works_inside_atomic_requests(ada):
    assert "**42**" in ada.say("6 * 7", "rest")["content"]
    assert '"run_completed"' in ada.post("run", json={"message": "1 + 1"}).text
    file = {"file": ("notes.txt", b"Hello")}
    stored = ada.post("api/chat/attachments", files=file, data={"session_id": "rest"}).json()
    assert ada.get(ada.base_url.join(stored["url"])).content == b"Hello"
    assert "**42**" in ada.get("sessions/rest/export?as=md").text
    assert len(ada.get("sessions").json()["sessions"]) > 1
    assert ada.get("api/agents").json()["agents"]
    assert "sessions" in ada.get("api/schema").text
    assert ada.delete("sessions/rest").is_success


def test_the_hosts_open_defaults_do_not_open_the_chat(host, server):
    stranger = host.visitor(server.url + PREFIX)

    assert stranger.get("").url.path == "/door/"
    for auth in (None, ("ada@example.com", "secret")):
        assert stranger.get("sessions", auth=auth).json()["code"] == "unauthenticated"
    with pytest.raises(InvalidStatus, match="403"):
        stranger.socket()


def test_an_anonymous_visitor_keeps_their_chat_on_logging_in(install, host):
    settings = "from portal.settings import *\nAIUI = {'ANONYMOUS': True}"
    (host.folder / "open_door.py").write_text(settings)
    with Project(host.folder, "open_door", install) as open_host:
        url = open_host.daphne("portal.asgi:application").url
        visitor = open_host.visitor(url + PREFIX)
        assert visitor.get("").url.path == f"{PREFIX}/"
        image = draw_a_chart(visitor, "visit")

        visitor.post(f"{url}/door/", data={"username": "bob@example.com", "password": "secret"})

        bob = open_host.visitor(url + PREFIX)
        bob.post(f"{url}/door/", data={"username": "bob@example.com", "password": "secret"})
        assert bob.get(image).status_code == 200


def test_the_hosts_own_socket_still_works(server):
    with connect(f"ws://127.0.0.1:{server.port}/echo/", proxy=None) as socket:
        socket.send("hello")
        assert socket.recv(30) == "hello"


def test_every_admin_list_opens_and_searches(server, ada):
    ada.say("2 + 2", "admin")
    index = ada.get(f"{server.url}/admin/").text
    lists = set(re.findall(r'href="(/admin/aiui_\w+/\w+/)"', index))
    assert len(lists) > 3
    for path in lists:
        listed = ada.get(urljoin(server.url, path)).raise_for_status()
        ada.get(urljoin(server.url, path), params={"q": "ada"}).raise_for_status()
        for row in re.findall(r'href="(/admin/aiui_[^"]+/change/)"', listed.text)[:1]:
            ada.get(urljoin(server.url, row)).raise_for_status()


def test_the_tag_chats_on_a_page_of_the_host(host, server, open_page):
    page = open_page(host.visitor(server.url))
    page.get_by_label("Email").fill("ada@example.com")
    page.get_by_label("Password").fill("secret")
    page.get_by_role("button", name="Log in").click()

    page.get_by_label("Message", exact=True).fill(CHART)
    page.get_by_role("button", name="Send").click()

    page.get_by_text("The highest is").first.wait_for()
    page.locator(f"img[src^='{PREFIX}/api/chat/media/']").last.evaluate("image => image.decode()")
    assert page.problems == []
