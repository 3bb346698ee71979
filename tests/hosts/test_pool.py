"""PostgreSQL with Django's pool as it comes: four connections, which the host needs too."""

import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.harness.client import text_of
from tests.harness.deployment import at_once
from tests.harness.processes import until
from tests.hosts.host import ENTRY_POINTS, MIGRATE, USERS, VIEWS, Host, database, upload
from tests.site.projects import draw_a_chart

MANY = 6
"""More than the pool has."""


@pytest.fixture(scope="module")
def running(postgres, tmp_path_factory):
    settings = f"DATABASES = {{'default': {database(postgres.create('pooled'), pool=True)}}}"
    with Host(tmp_path_factory.mktemp("host"), settings) as host:
        host.python(MIGRATE, USERS)
        yield host.launch()


@pytest.fixture
def host(running):
    yield running
    assert_pool_is_free(running)
    assert "couldn't get a connection" not in running.server.log


def assert_pool_is_free(host):
    def free():
        pool = host.state()["pool"]
        return pool["pool_available"] == pool["pool_size"] == 4

    until(free, every=0.1)
    host.member("bob")


def test_many_sends_and_charts(host):
    ada = host.member()

    for number in range(11):
        assert ada.say("recall", f"one-by-one{number}")["status"] == "completed"
    at_once(lambda number: draw_a_chart(ada, f"chart{number}"), range(MANY))


@pytest.mark.parametrize("tool", ["note", "anote"])
def test_tools_use_the_orm(host, tool):
    ada = host.member()

    replies = at_once(lambda n: ada.say(f"{tool} text={tool}{n}", f"{tool}{n}"), range(2 * MANY))

    assert all(f"{tool}{n}" in json.loads(reply["content"]) for n, reply in enumerate(replies))


@pytest.mark.parametrize("send", ENTRY_POINTS + VIEWS)
def test_a_request_that_waits_for_its_reply_holds_no_connection(host, send):
    ada, gate = host.member(), send.__name__

    with ThreadPoolExecutor(MANY) as threads:
        replies = [
            threads.submit(send, ada, f"hold gate={gate}", f"{gate}{n}") for n in range(MANY)
        ]
        try:
            host.wait_for_arrivals(gate, MANY)
            assert_pool_is_free(host)
        finally:
            host.open_gate(gate)

    assert {reply.result() for reply in replies} == {'"Released"'}


@pytest.mark.parametrize(
    "message", ["approved_note text=Approve", "count_and_ask", "count_and_ask_in_thread"]
)
def test_a_run_that_waits_for_its_user_holds_no_connection(host, message):
    ada = host.member()
    questions = []
    for number in range(MANY):
        tab = ada.socket()
        tab.send("chat", content=message, session_id=f"{message.split()[0]}{number}")
        questions.append((tab, tab.until("run_paused", timeout=20)[-1]))

    assert_pool_is_free(host)

    for tab, question in questions:
        names = {name: question[name] for name in ("session_id", "run_id", "part_id")}
        tab.send("ask_response", response="Approve", **names)
        assert "Approve" in text_of(tab.until_end())


def test_a_slow_download_holds_no_connection(host):
    ada = host.member()
    file = upload(ada, "large", os.urandom(9 * 2**20), "large.bin")
    request = f"GET {file['url']} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
    request += f"Cookie: sessionid={ada.cookies['sessionid']}\r\n\r\n"

    with ExitStack() as stack:
        for _ in range(MANY):
            line = stack.enter_context(socket.socket())
            line.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            line.settimeout(20)
            line.connect(("127.0.0.1", host.server.port))
            line.sendall(request.encode())
            assert line.recv(12) == b"HTTP/1.1 200"

        assert_pool_is_free(host)


def test_tools_that_use_the_orm_can_run_the_agent_themselves(host):
    ada = host.member()

    assert "delegated" in ada.say("delegate text=delegated", "delegating")["content"]


def test_receivers_can_run_the_agent_themselves(host):
    ada = host.member()

    at_once(lambda number: ada.say("recall", f"first{number}"), range(MANY))

    host.wait_for_arrivals("followed", MANY)
    until(lambda: all(f"after-first{n}" in host.state()["heard"] for n in range(MANY)))


def test_slow_receivers_leave_connections_for_the_host(host):
    ada = host.member()

    try:
        for number in range(MANY):
            ada.say("recall", f"slow{number}")
        host.wait_for_arrivals("receivers", 2)
        assert ada.socket().chat("recall", "meanwhile")[-1]["type"] == "run_completed"
    finally:
        host.open_gate("receivers")
    host.wait_for_arrivals("receivers", MANY)
