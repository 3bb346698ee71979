"""One process deletes a session while another is between two queries of a request for it."""

import itertools
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest
from django.db.backends.utils import CursorWrapper

from django_aiui.providers import RunEvent
from tests.chat.plays import script
from tests.harness.plays import play
from tests.harness.processes import until

REQUESTS = {
    "send": lambda key, reply: (
        "POST",
        "api/chat/send",
        {"content": script("2"), "session_id": key},
    ),
    "regenerate": lambda key, reply: ("POST", f"api/chat/messages/{reply}/regenerate", {}),
    "feedback": lambda key, reply: ("PUT", f"api/chat/messages/{reply}/feedback", {"rating": "up"}),
    "select": lambda key, reply: ("POST", f"api/chat/messages/{reply}/select", {}),
    "rename": lambda key, reply: ("PATCH", f"sessions/{key}", {"title": "New"}),
    "history": lambda key, reply: ("GET", f"api/chat/history/{key}", None),
    "export": lambda key, reply: ("GET", f"sessions/{key}/export?as=json", None),
}


async def pause_on_demand(folder):
    """From now on, the server stops before a query that takes the last file out of `tickets`."""
    execute, folder = CursorWrapper.execute, Path(folder)

    def execute_or_pause(self, sql, params=None):
        for ticket in sorted((folder / "tickets").iterdir())[-1:] if "aiui_" in sql else ():
            ticket.unlink(missing_ok=True)
            if ticket.name == "00":
                (folder / "paused").touch()
                until(lambda: not (folder / "paused").exists(), every=0.005)
        return execute(self, sql, params)

    CursorWrapper.execute = execute_or_pause
    yield RunEvent.text("Ready")


@pytest.mark.parametrize("name", ["pubsub", "sqlite"])
def test_each_request_succeeds_or_is_not_found(deployments, tmp_path, name):
    deployment, tickets, paused = deployments[name], tmp_path / "tickets", tmp_path / "paused"
    site = deployment.add_site()
    slow, other = deployment.person(site, deployment.b)
    tickets.mkdir()
    slow.say(play(pause_on_demand, folder=str(tmp_path)))

    def delete_before_query(number, request, key):
        """The status of the request, or None if it has fewer queries."""
        method, path, body = request(key, other.say(script("1"), key)["message_id"])
        for ticket in reversed(range(number + 1)):
            (tickets / f"{ticket:02}").touch()
        with ThreadPoolExecutor() as threads:
            answer = threads.submit(slow.request, method, path, json=body)
            until(lambda: paused.exists() or answer.done(), every=0.005)
            was_midway = not answer.done()
            deletion = threads.submit(other.delete, f"sessions/{key}")
            wait([deletion], timeout=0.2)  # The request may hold a lock that the deletion needs.
            for file in [*tickets.iterdir(), paused]:
                file.unlink(missing_ok=True)
        assert deletion.result().is_success, (key, deletion.result().text)
        return answer.result().status_code if was_midway else None

    statuses = {}
    for kind, request in REQUESTS.items():
        for number in itertools.count():
            if not (status := delete_before_query(number, request, f"{kind}{number}")):
                break
            statuses[kind, number] = status

    assert {kind for kind, _ in statuses} == set(REQUESTS)
    assert {key: status for key, status in statuses.items() if status not in (200, 404)} == {}
    assert "Traceback" not in site.log
