import json
import os
import select
import socket

import psutil
import pytest

from tests.site.projects import Project

MB = 2**20


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Project(tmp_path_factory.mktemp("site")) as project:
        server = project.serve()
        yield server, project.admin(server)


def test_plain_daphne_has_the_limit_too(project):
    server = project.daphne("aiui_site.asgi:application")
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(b"POST / HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % (65 * MB))
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize("logged_in", [False, True])
@pytest.mark.parametrize("chunked", [False, True])
def test_a_2_gb_body_is_refused_long_before_its_end(served, chunked, logged_in):
    server, admin = served
    size = "Transfer-Encoding: chunked" if chunked else f"Content-Length: {2048 * MB}"
    cookie = f"Cookie: sessionid={admin.cookies['sessionid']}\r\n" * logged_in
    head = f"POST /api/chat/attachments HTTP/1.1\r\nHost: 127.0.0.1\r\n{size}\r\n{cookie}\r\n"
    piece = b"%x\r\n%s\r\n" % (MB, bytes(MB))
    sent = 0
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(head.encode())
        while sent < 2048 and not select.select([connection], [], [], 0)[0]:
            connection.sendall(piece)
            sent += 1
        status, _, body = connection.recv(4096).partition(b"\r\n\r\n")

    assert status.startswith(b"HTTP/1.1 413")
    assert json.loads(body)["code"] == "too_large"
    assert sent < 128
    assert psutil.Process(server.process.pid).memory_info().rss < 250 * MB
    assert admin.get("sessions").status_code == 200


def test_a_client_that_reads_only_after_sending_gets_the_answer_too(served):
    _, admin = served
    assert admin.post("api/chat/send", content=bytes(70 * MB)).status_code == 413


def test_the_longest_message_passes_in_its_longest_encoding(served):
    _, admin = served
    body = json.dumps({"content": "😀" * 100_000, "wait": False})
    sent = admin.post("api/chat/send", content=body, headers={"Content-Type": "application/json"})
    assert sent.json()["status"] == "sent"


def test_a_50_mb_upload_passes(served):
    _, admin = served
    file = {"file": ("backup.bin", os.urandom(50_000_000))}
    stored = admin.post("api/chat/attachments", files=file, data={"session_id": "upload"})
    assert stored.json()["size"] == 50_000_000
