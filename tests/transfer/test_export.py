import base64
import os
import time
import tracemalloc
from urllib.parse import unquote

import psutil
import pytest

from django_aiui.chat.models import Run, ToolCall
from django_aiui.chat.owners import Owner
from django_aiui.chat.store.sessions import open_session
from django_aiui.media.models import Attachment
from django_aiui.media.store import store_bytes
from tests.transfer.chats import CHART, PHOTO, SECRET, export

KINDS = ["md", "json", "html"]
MB = 2**20


def test_json_holds_every_branch_with_feedback_and_bytes(talker):
    document = export(talker, "json").json()
    assert (document["format"], document["version"]) == ("django-aiui-session", 1)
    tree = [(m["id"], m["parent"], m["shown"]) for m in document["messages"]]
    assert tree == [
        *[(1, None, True), (2, 1, True)],
        *[(3, 2, False), (4, 2, True), (5, 3, False), (6, 4, True)],
    ]
    reply = document["messages"][-1]
    assert (reply["rating"], reply["comment"]) == ("down", "Too long")
    files = {file["id"]: base64.b64decode(file["data"]) for file in document["files"]}
    chart = reply["elements"][0]["file"]
    assert (files[1], files[chart]) == (PHOTO, CHART)
    assert reply["toolCalls"][0]["result"] == {"data": [{"b64_json": f"{{{{file:{chart}}}}}"}]}


def test_no_export_has_what_only_the_admin_sees(talker):
    assert Run.objects.filter(error_detail__contains=SECRET).exists()
    assert ToolCall.objects.filter(error_detail=SECRET).exists()
    for kind in KINDS:
        text = export(talker, kind).text
        assert SECRET not in text and "gpt-test" not in text


def test_only_its_owner_exports_a_session(site, alice):
    alice.say("hello")
    assert site.client().get("sessions/s/export").status_code == 404
    assert site.client(anonymous=True).get("sessions/s/export").status_code == 401
    assert "hello" in export(site.client(alice.user, token=True), "md").text


def test_an_unknown_format_is_refused_with_the_known_ones(alice):
    alice.post("sessions", json={"session_id": "s"})
    answer = alice.get("sessions/s/export?as=pdf")
    assert answer.status_code == 400
    assert "'md', 'json' or 'html'" in answer.json()["error"]
    assert export(alice, "json").json()["messages"] == []
    assert alice.head("sessions/s/export").status_code == 200


@pytest.mark.parametrize(
    ("title", "name"),
    [
        ('../..\\etc"; x=\r\n.exe', '"chat-etc-x-exe.md"'),
        ("\u202egnp 天気 हिंदी", "chat-gnp-天気-हिंदी.md"),
        ("🌦", '"chat-s.md"'),
        ("語" * 200, f"chat-{'語' * 40}.md"),
    ],
)
def test_the_download_has_a_safe_name(alice, title, name):
    alice.post("sessions", json={"session_id": "s", "title": title})
    header = unquote(export(alice, "md").headers["Content-Disposition"])
    assert header.startswith("attachment; ") and header.endswith(name)


def test_a_file_that_storage_has_lost_spoils_no_export(talker):
    for row in Attachment.objects.all():
        os.remove(row.file.path)
    assert {file["data"] for file in export(talker, "json").json()["files"]} == {None}
    assert export(talker, "html").text.endswith("</html>\n")


def session_with_a_large_file(user):
    session = open_session(Owner.of_user(user), "s")
    store_bytes(session.pk, b"\x1f\x8b\x08" + bytes(60 * MB), "big.gz")


def test_memory_does_not_grow_with_the_session_under_wsgi(client, user):
    session_with_a_large_file(user)
    client.force_login(user)
    client.get("/sessions")
    tracemalloc.start()
    try:
        size = sum(map(len, client.get("/sessions/s/export?as=json").streaming_content))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert size > 80 * MB and peak < 8 * MB


def test_memory_does_not_grow_with_the_session_under_asgi(site, alice):
    session_with_a_large_file(alice.user)
    export(alice, "md")
    server, size = psutil.Process(site.process.pid), 0
    before = peak = server.memory_info().rss
    with alice.stream("GET", "sessions/s/export?as=json") as answer:
        time.sleep(0.5)  # A client that is behind.
        for chunk in answer.iter_bytes(MB):
            size, peak = size + len(chunk), max(peak, server.memory_info().rss)
    assert size > 80 * MB and peak - before < 30 * MB
