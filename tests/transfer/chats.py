"""Conversations to export, and ways to run the commands."""

import io
import json
from pathlib import Path

from django.core.management import call_command

from django_aiui.media.storage import private_folder
from django_aiui.providers import RunEvent, RunEventType
from django_aiui.providers.context import current_run
from tests.harness.plays import play
from tests.media import samples

SECRET = "password=hunter2"
PRAISONAIUI = Path(__file__).parent / "praisonaiui"
CHART = samples.picture(size=(480, 240), color="seagreen")
PHOTO = samples.picture("TIFF", color="orange")
ODD = "<script>alert(1)</script> *not bold* {{file:1}} {{file::"


async def everything():
    yield RunEvent.reasoning("The user wants **a report**.")
    yield RunEvent.narration("Let me look.")
    yield RunEvent.tool_started("chart", {"title": "Sales ```"}, "a")
    yield RunEvent.tool_completed("chart", {"data": [{"b64_json": samples.b64(CHART)}]}, "a")
    yield RunEvent.tool_started("search", {"query": "<b>Zürich</b>"}, "b")
    yield RunEvent.tool_completed("search", None, "b", error="No connection.", detail=SECRET)
    yield RunEvent.tool_started("dump", {}, "c")
    yield RunEvent.tool_completed("dump", "row\n" * 300_000, "c")
    yield RunEvent.element({"type": "pdf", "url": samples.pdf("Hello"), "name": "report.pdf"})
    yield RunEvent.element({"type": "audio", "url": samples.sound(), "name": "note.wav"})
    yield RunEvent.element({"type": "image", "url": samples.SVG_WITH_SCRIPT})
    yield RunEvent.element({"type": "video", "url": "http://127.0.0.1:9/film.mp4"})
    yield RunEvent.element({"type": "code", "content": "print('é')", "language": "python"})
    yield RunEvent.element({"type": "image", "url": "javascript:alert(1)"})
    yield RunEvent.sources("sales", [{"name": "Ledger", "url": "https://example.com/a (1)"}])
    yield RunEvent(RunEventType.MEMORY_UPDATE_COMPLETED, extra_data={"likes": "tea"})
    yield RunEvent(RunEventType.TEAM_RUN_COMPLETED, content="Checked.", agent_name="auditor")
    yield RunEvent.usage("gpt-test", 10, 20)
    yield RunEvent.text("## Sales\n\n| a | b |\n|---|---|\n| 1 | $x^2$ |\n\n")
    yield RunEvent.text("![logo](http://127.0.0.1:9/logo.png) <img src=x>\n\n```python\nx = 1")


async def failure():
    yield RunEvent.failed("The model is away.", detail=SECRET)


async def question():
    yield RunEvent.text("So far")
    await current_run.get().channel.ask("Go on?", ["Yes"])


def upload(client, name, data, session_id="s"):
    form = {"files": {"file": (name, data)}, "data": {"session_id": session_id}}
    return client.post("api/chat/attachments", **form).raise_for_status().json()["id"]


def tell_everything(client):
    """The session `s`, with every kind of part, a hidden branch, feedback and uploads."""
    ids = [upload(client, "scan.tiff", PHOTO), upload(client, "prix été.csv", b"a,b\n1,2\n")]
    client.say(ODD, attachment_ids=ids)
    hidden = client.say(play(failure))
    reply = client.say(play(everything), edit_of=hidden["parent_id"])
    feedback = {"rating": "down", "comment": "Too long"}
    client.put(f"api/chat/messages/{reply['message_id']}/feedback", json=feedback)
    upload(client, "unsent.txt", b"later")
    client.patch("sessions/s", json={"title": "Sales <report>"})


def export(client, kind, session_id="s"):
    return client.get(f"sessions/{session_id}/export", params={"as": kind}).raise_for_status()


def command(name, *args, **options):
    out = options.setdefault("stdout", io.StringIO())
    call_command(name, *map(str, args), **options)
    return out.getvalue()


def import_document(user, document, folder, **options):
    path = folder / "chat.json"
    path.write_bytes(document if isinstance(document, bytes) else json.dumps(document).encode())
    return command("aiui_import", user.get_username(), path, **options)


def stored_files():
    return {path for path in private_folder().rglob("*") if path.is_file()}
