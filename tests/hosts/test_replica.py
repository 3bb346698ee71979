"""A router sends every read to a streaming replica, which applies each commit an hour late."""

import json

import psycopg
import pytest

from tests.faults.plays import begin
from tests.harness.processes import until
from tests.harness.services import Postgres
from tests.hosts.host import (
    ENTRY_POINTS,
    MIGRATE,
    USERS,
    VIEWS,
    Host,
    admin_pages,
    at_root,
    database,
    upload,
)
from tests.site.projects import draw_a_chart

ROUTER = """# shop/routers.py
class ReadFromReplica:
    def db_for_read(self, model, **hints):
        return "replica"

    def db_for_write(self, model, **hints):
        return "default"

    def allow_relation(self, first, second, **hints):
        return True
"""
LOG_IN = """
from django.test import Client
browser = Client()
browser.force_login(User.objects.get(username="ada"))
print(browser.cookies["sessionid"].value)
"""


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with Postgres() as primary:
        settings = f"DATABASES = {{'default': {database(primary.url())}}}"
        with Host(tmp_path_factory.mktemp("host"), settings, ROUTER) as host:
            host.primary = primary
            host.login = host.python(MIGRATE, USERS, LOG_IN).strip()
            host.replica = host.enter_context(Postgres(replica_of=primary, delay="1h"))
            with (host.folder / "shop/settings.py").open("a") as file:
                file.write(f"DATABASES['replica'] = {database(host.replica.url())}\n")
                file.write("DATABASE_ROUTERS = ['shop.routers.ReadFromReplica']\n")
            yield host.launch()


@pytest.fixture
def ada(host):
    client = host.stranger()
    client.use_login(host.login)
    return client


def test_the_replica_receives_a_chat_and_does_not_show_it(host, ada):
    draw_a_chart(ada, "chart")

    with psycopg.connect(host.replica.url(), autocommit=True) as replica:
        behind = "SELECT pg_last_wal_receive_lsn() > pg_last_wal_replay_lsn()"
        until(lambda: replica.execute(behind).fetchone()[0])
        assert replica.execute("SELECT count(*) FROM aiui_chat_message").fetchone() == (0,)


@pytest.mark.parametrize("send", ENTRY_POINTS + VIEWS)
def test_a_prompt_has_the_turn_before(ada, send):
    assert send(ada, "recall", send.__name__) == "[]"
    assert json.loads(send(ada, "recall", send.__name__)) == ["recall", "[]"]


def test_a_reply_that_outlasts_a_renewal_of_its_lease_completes(host, ada):
    tab = ada.socket()
    tab.subscribe("long")
    begin(ada, "hold gate=long", "long")
    with psycopg.connect(host.primary.url(), autocommit=True) as db:
        lease = "SELECT max(lease_until) FROM aiui_chat_run"
        first = db.execute(lease).fetchone()
        until(lambda: db.execute(lease).fetchone() != first, timeout=40, every=0.2)

    host.open_gate("long")

    assert tab.until_end()[-1]["type"] == "run_completed"


def test_what_was_just_written_can_be_used(ada):
    file = upload(ada, "fresh")
    reply = ada.say("Read this", "fresh", attachment_ids=[file["id"]])
    message = f"api/chat/messages/{reply['message_id']}"

    assert "notes.txt" in reply["content"]
    assert ada.get(at_root(ada, file["url"])).content == b"Hello"
    assert ada.put(f"{message}/feedback", json={"rating": "up"}).json()["rating"] == "up"
    assert ada.post(f"{message}/regenerate", json={}).json()["status"] == "completed"
    assert ada.post(f"{message}/select").json()["messages"][-1]["rating"] == "up"
    assert ada.patch("sessions/fresh", json={"title": "Renamed"}).json()["title"] == "Renamed"
    assert "Renamed" in ada.get("page/sessions").text
    assert ada.get("sessions", params={"q": "Read this"}).json()["sessions"]
    assert "notes.txt" in ada.get("sessions/fresh/export?as=json").text
    assert "Renamed" in admin_pages(ada)["/admin/aiui_chat/session/"]
    assert ada.delete("sessions/fresh").is_success


def test_an_approval_is_taken(ada):
    paused = ada.say("approved_note text=Yes", "approval")
    question = {"session_id": "approval", "run_id": paused["run_id"]}
    question["part_id"] = paused["parts"][-1]["id"]

    answer = ada.post("api/chat/answer", json={**question, "response": "Approve"}).json()

    assert answer["message"]["toolCalls"][0]["status"] == "done"


def test_a_new_agent_and_a_new_token_work_at_once(host, ada):
    ada.post("api/agents", json={"name": "sales"}).raise_for_status()
    script = host.stranger()
    script.headers["Authorization"] = f"Bearer {host.run('aiui_token', 'ada').strip()}"

    assert script.socket().chat("recall", "token", agent_name="sales")[-1]["content"] == "[]"
