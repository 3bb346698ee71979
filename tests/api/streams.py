"""Reads Server-Sent Events."""

import json
from contextlib import contextmanager

from tests.harness.client import FRAME
from tests.harness.mirror import Mirror


class Event(dict):
    id = None


def _events(answer):
    id = None
    for line in answer.iter_lines():
        if line.startswith("id: "):
            id = line[4:]
        elif line.startswith("data: "):
            event = Event(json.loads(line[6:]))
            event.id = id
            yield event


@contextmanager
def streaming(client, message=None, *, after=None, **fields):
    body = {"message": message, "session_id": "s", **fields} if message else None
    headers = {"Last-Event-ID": after.id} if after else {}
    with client.stream("POST", "run", json=body, headers=headers) as answer:
        assert answer.status_code == 200, answer.read()
        yield _events(answer)


def streamed(client, message=None, **options):
    with streaming(client, message, **options) as events:
        return list(events)


def up_to(events, type):
    taken = []
    for event in events:
        taken.append(event)
        if event["type"] == type:
            return taken
    raise AssertionError(f"No {type} in {taken}")


def types(events):
    return [event["type"] for event in events]


def folded(events):
    """The reply that a client makes of these events. After a resume, `seq` may skip numbers."""
    mirror = Mirror()
    for event in events:
        if event["type"] not in ("session", "end"):
            FRAME.validate_python(event)
            assert event["seq"] >= mirror.seq
            mirror.seq = event["seq"] - 1
            mirror.take(event)
    return mirror.messages[-1]
