"""Clients that are slow, many or short-lived."""

import asyncio
import gc
import json
import socket as sockets
import threading
import time
from collections import Counter

import psutil
import pytest
from websockets.exceptions import ConnectionClosed

from django_aiui.providers import RunEvent
from tests.chat.plays import count, counted, script
from tests.harness.client import text_of
from tests.harness.deployment import at_once
from tests.harness.mirror import Mirror
from tests.harness.plays import play
from tests.harness.processes import until

MEGABYTE = 2**20


async def census():
    """What the server holds."""
    gc.collect()
    process = psutil.Process()
    held = {
        "tasks": len(asyncio.all_tasks()),
        "threads": threading.active_count(),
        "files": process.num_fds(),
        "objects": len(gc.get_objects()),
        "megabytes": process.memory_info().rss // MEGABYTE,
    }
    yield RunEvent.text(json.dumps(held))


def held_by(client):
    return Counter(json.loads(client.say(play(census), None)["content"]))


async def flood():
    for _ in range(9):
        yield RunEvent.text("words " * 16_000)
        await asyncio.sleep(0.01)


def test_a_client_that_stops_reading_is_dropped_and_can_resume(deployments):
    deployment = deployments["sqlite"]
    [client] = deployment.person(deployment.a)
    keys = [f"s{number}" for number in range(60)]
    line = sockets.socket()
    line.setsockopt(sockets.SOL_SOCKET, sockets.SO_RCVBUF, 4096)
    line.connect(("127.0.0.1", deployment.a.port))
    stuck = client.socket(sock=line, max_queue=1, compression=None, ping_interval=None)
    for key in keys:
        stuck.subscribe(key)
    reader = client.socket(compression=None)
    for key in keys[:3]:
        reader.chat(play(flood), key)
    before = held_by(client)
    for key in keys[3:]:  # About 100 MB, with the text that each end frame repeats.
        assert text_of(reader.chat(play(flood), key)) == "words " * 144_000
    assert (held_by(client) - before)["megabytes"] < 50

    received = 0
    with pytest.raises(ConnectionClosed):
        while True:
            received += len(stuck.connection.recv(30))
    assert received < 20 * MEGABYTE
    resumed = client.socket().subscribe(keys[-1])["messages"][-1]
    assert client.get(resumed["message_url"]).json()["content"] == "words " * 144_000


def test_a_client_that_sends_faster_than_it_is_answered_is_held_back(deployments):
    deployment = deployments["sqlite"]
    [client] = deployment.person(deployment.a)
    socket = client.socket(compression=None, max_queue=None)
    socket.subscribe()
    server = psutil.Process(deployment.a.process.pid)
    before = most = server.memory_info().rss
    for _ in range(400):
        for _ in range(5):
            socket.send("unsubscribe", session_id="s")
        socket.send("unsubscribe", session_id="s", padding="x" * 500_000)
        most = max(most, server.memory_info().rss)
    socket.send("ping")
    assert socket.receive()["type"] == "pong"
    assert most - before < 50 * MEGABYTE


def test_200_chats_and_an_admin_share_sqlite(deployments):
    deployment = deployments["sqlite"]
    people = [client.socket() for _ in range(10) for client in deployment.person()]
    admins = [site.client_of(deployment.admin) for site in (deployment.a, deployment.b)]
    done = threading.Event()

    def chat(socket):
        keys = [f"{people.index(socket)}-{number}" for number in range(10)]
        for _turn in range(2):
            for key in keys:
                socket.send("chat", content=play(count, to=60, pause=0.05), session_id=key)
            ends = [socket.until_end()[-1] for _ in keys]
            assert [end.get("content") for end in ends] == [counted(60)] * 10

    def administer(admin):
        while not done.is_set():
            added = admin.post("admin/auth/group/add/", data={"name": time.time_ns()})
            assert added.status_code == 302

    def chats():
        try:
            at_once(chat, people)
        finally:
            done.set()

    at_once(lambda work: work(), [chats, lambda: at_once(administer, admins)])
    assert deployment.sql("SELECT count(*) FROM auth_group")[0][0] > 1
    for site in (deployment.a, deployment.b):
        assert "locked" not in site.log


def test_1000_connections_that_chat_and_drop_leave_nothing_behind(deployments):
    deployment = deployments["pubsub"]
    on_a, on_b = deployment.person()

    def cycles(lane, times):
        for number in range(times):
            key = f"{time.time_ns()}-{lane}"
            opened = [socket := on_a.socket(html=number % 2 == 0)]
            if number % 7 == 0:
                opened.append(on_b.socket())
                opened[1].send("subscribe", session_id=key)
            socket.send("chat", content=script("Hello", " there"), session_id=key)
            socket.until(["run_started", "run_content", "run_completed"][number % 3])
            for each in opened:
                each.drop() if number % 5 else each.close()

    def held():
        [(connections,)] = deployment.sql("SELECT count(*) FROM pg_stat_activity")
        return held_by(on_a) + held_by(on_b) + Counter(connections=connections)

    at_once(lambda lane: cycles(lane, 25), range(4))
    before = held()
    at_once(lambda lane: cycles(lane, 250), range(4))
    allowed = Counter(tasks=8, threads=8, files=12, connections=8, objects=5000, megabytes=30)
    grown = Counter()

    def levelled():
        nonlocal grown
        print(grown := held() - before)
        return grown <= allowed

    until(levelled, every=1)


def test_a_socket_that_idled_for_a_minute_gets_the_next_reply(deployments, idlers):
    for deployment, login, socket, since in idlers:
        time.sleep(max(0, since + 60 - time.monotonic()))
        reply = deployment.a.client_of(login).say(play(count, to=20))
        mirror = Mirror()
        while not mirror.messages or mirror.messages[-1] != reply:
            mirror.take(socket.receive())
        assert mirror.messages[-1]["content"] == counted(20)
