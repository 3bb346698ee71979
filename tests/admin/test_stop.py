import asyncio
from uuid import uuid4

import pytest
from django.contrib.admin.models import CHANGE, LogEntry
from django.core.management import call_command
from django.db import connection

from django_aiui.chat.models import Meter, Run, Session
from django_aiui.providers import RunEvent
from tests.admin.scenes import CHAT
from tests.harness.plays import play
from tests.harness.processes import until


async def endless():
    yield RunEvent.text("So far")
    await asyncio.sleep(120)


def start(client):
    socket = client.socket()
    socket.send("chat", content=play(endless), session_id="s")
    socket.until("run_content")
    return socket, Run.objects.live().get()


@pytest.mark.parametrize("atomic", [False, True], ids=["plain", "ATOMIC_REQUESTS"])
def test_a_wsgi_admin_stops_a_run_of_another_process(alice, staff, monkeypatch, atomic):
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", atomic)
    socket, run = start(alice)
    url = f"{CHAT}/session/{run.session_id}/stop/"
    assert staff("view_session", "view_run").post(url).status_code == 403
    client = staff("change_session")
    assert client.get(url).status_code == 405
    assert "already ended" in client.post(url, {"run": uuid4()}, follow=True).text
    assert not Run.objects.get().stop_requested

    client.post(url, {"run": run.pk})
    assert socket.until_end()[-1]["type"] == "run_cancelled"
    assert alice.history()[-1]["content"] == "So far"
    assert str(run.pk) in LogEntry.objects.get(user=client.user).change_message


def test_the_admins_log_keeps_no_title_of_an_erased_user(alice, root):
    _socket, run = start(alice)
    Session.objects.update(title="My diagnosis")
    root.post(f"{CHAT}/session/{run.session_id}/stop/")
    LogEntry.objects.log_actions(root.user.pk, Session.objects.all(), CHANGE)  # With its title.
    root.post(f"{CHAT}/session/{run.session_id}/delete/", {"post": "yes"})
    assert LogEntry.objects.filter(object_repr=run.session_id).count() == 2
    call_command("aiui_erase_user", alice.user.username, "--noinput")
    assert (
        LogEntry.objects.filter(object_repr=run.session_id).count() == LogEntry.objects.count() == 3
    )
    assert not Meter.objects.exists()


def test_a_visitors_run_is_stopped_too(start_site, root):
    visitor = start_site(aiui={"ANONYMOUS": True}).client(anonymous=True)
    visitor.get("sessions")
    socket, run = start(visitor)
    page = root.post(f"{CHAT}/session/{run.session_id}/stop/", follow=True).text
    assert "Visitor " in page
    assert socket.until_end()[-1]["type"] == "run_cancelled"


def test_a_session_can_be_deleted_in_the_middle_of_a_run(alice, root):
    socket, run = start(alice)
    root.post(f"{CHAT}/session/{run.session_id}/delete/", {"post": "yes"})
    socket.until("session_deleted")
    until(
        lambda: alice.post("api/chat/abort", json={"run_id": str(run.pk)}).json()["run_id"] is None
    )
    assert not Session.objects.exists()
