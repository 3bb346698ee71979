"""Uses the released site, and keeps its data and its answers as the fixtures beside this file.

    python tests/released/record.py

It takes the release out of git, and runs itself again on that code and that code's test harness.
The fixtures stand for sites that exist, so add to this script but never record with newer code.
"""

import base64
import io
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

RELEASE = "2de5339"
HERE = Path(__file__).resolve().parent
SECRET_KEY = "the secret key of the released site, which signs its logins"
PASSWORD = "a released password"


def main():
    with tempfile.TemporaryDirectory() as code:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=HERE.parents[1])
        subprocess.run(["tar", "-x"], input=archive, cwd=code, check=True)
        for vendor in ("sqlite", "postgresql"):
            env = {**os.environ, "PYTHONPATH": code}
            subprocess.run([sys.executable, __file__, vendor], cwd=code, env=env, check=True)


def record_sqlite(folder):
    record("sqlite", f"sqlite:///{folder}/db.sqlite3", folder)
    dump = sqlite3.connect(folder / "db.sqlite3").iterdump()
    (HERE / "sqlite.sql").write_text("\n".join(dump) + "\n")


def record_postgresql(folder):
    from tests.harness.services import Postgres

    with Postgres() as server:
        record("postgresql", server.url(), folder)
        pg_dump = Path(server.command[0]).resolve().with_name("pg_dump")
        dump = subprocess.check_output([pg_dump, "-O", "--inserts", server.url()], text=True)
    # Without comments, psql's own commands, and settings that an older server lacks.
    lines = [line for line in dump.splitlines() if not line.startswith(("--", "\\", "SET "))]
    (HERE / "postgresql.sql").write_text("\n".join(lines).replace(";\n\n\n\n", ";\n").strip())


def record(vendor, database_url, folder):
    settings = {"AIUI": {}, "SESSION_COOKIE_AGE": 100 * 365 * 24 * 3600}
    os.environ.update(
        DJANGO_SETTINGS_MODULE="tests.harness.settings",
        AIUI_TEST_SETTINGS=json.dumps(settings),
        AIUI_DATA_DIR=str(folder),
        AIUI_SECRET_KEY=SECRET_KEY,
        DATABASE_URL=database_url,
    )
    import django
    from django.core.management import call_command

    django.setup()
    call_command("migrate", verbosity=0)

    import django_aiui
    from django_aiui.testing.model_server import ModelServer
    from tests.bots.platforms import TelegramServer
    from tests.harness.site import PLAYER, Site

    assert Path(django_aiui.__file__).is_relative_to(Path.cwd()), "This is not the release."
    with ModelServer() as model, TelegramServer() as telegram:
        agent = {
            "BACKEND": "django_aiui.providers.agent.BuiltinAgent",
            "OPTIONS": {"model": "gpt-4o-mini", "base_url": model.url, "api_key": "scripted"},
        }
        aiui = {
            "PROVIDERS": {"default": agent, "player": PLAYER["default"]},
            "BOTS": {"telegram": telegram.setting("helpdesk")},
        }
        with Site(aiui, settings=settings) as site:
            recorded = use(site, model, telegram)
            site.kill()
    files = sorted(path for path in (folder / "files").rglob("*") if path.is_file())
    recorded["secret_key"], recorded["password"] = SECRET_KEY, PASSWORD
    recorded["storage"] = {
        str(path.relative_to(folder)): base64.b64encode(path.read_bytes()).decode()
        for path in files
    }
    write_json(f"{vendor}.json", recorded)


def use(site, model, telegram):
    from django.contrib.auth.models import Group

    from django_aiui import post_message
    from django_aiui.chat.models import Message
    from django_aiui.testing.model_server import Turn
    from tests.harness.processes import until
    from tests.harness.site import make_user

    admin = site.client(make_user("admin", is_staff=True, is_superuser=True))
    alice = site.client(make_user("alice", password=PASSWORD))
    bob = site.client(make_user("bob"), token=True)
    helpdesk = site.client(make_user("helpdesk"))
    alice.user.groups.add(Group.objects.create(name="Finance"))
    for agent in (
        {"name": "Books", "instructions": "Keep the books.", "groups": ["Finance"]},
        {"name": "Guide", "description": "For everyone", "starters": ["Where do I start?"]},
    ):
        admin.post("api/agents", json=agent | {"tools": ["calculator"]}).raise_for_status()

    chat_with_branches(alice, model)
    chat_with_every_part(alice)
    post_message("The export is **ready**.", user=alice.user, session_id="parts")
    upload(alice, "draft", "unsent.txt", b"Never sent.")
    model.play(["Hello, Bob.", Turn(status=401), "Hello, Ann.", Turn("One moment", hang=True)])
    bob.say("Hello", "books", agent_name="Guide")
    bob.say("Fail", "books", agent_name="Guide")
    telegram.write(site, "Hello")
    telegram.wait_for(1)

    clients = {"admin": admin, "alice": alice, "bob": bob, "helpdesk": helpdesk}
    answers = {name: read_all(client) for name, client in clients.items() if client != helpdesk}
    if "sqlite" in os.environ["DATABASE_URL"]:
        for session in ("books", "parts"):
            export = alice.get(f"sessions/{session}/export?as=json").raise_for_status()
            (HERE / f"export-{session}.json").write_bytes(export.content)

    # What the process is doing when it is killed: two live replies, and a bot message behind one.
    telegram.write(site, "Take your time")
    until(Message.objects.filter(content="One moment").exists)
    telegram.write(site, "Are you still there?")
    model.play([Turn("Half a rep", hang=True)])
    alice.post("api/chat/send", json={"content": "Go on", "session_id": "live", "wait": False})
    until(Message.objects.filter(content="Half a rep").exists)
    logins = {name: client.session_key for name, client in clients.items() if client.session_key}
    return {"logins": logins, "tokens": {"bob": bob.secret}, "answers": answers}


def chat_with_branches(alice, model):
    from django_aiui.testing.model_server import ToolCall, Turn

    def say(content, **fields):
        return alice.say(content, "books", agent_name="Books", **fields)

    sum_ = Turn(reasoning="A sum.", tool_calls=[ToolCall("calculator", {"expression": "6 * 7"})])
    model.play([sum_, "It is **42**.", "In May.", "It says May.", "In Málaga. 你好 🎉"])
    files = [
        upload(alice, "books", "notes.txt", "The réunion is in May, in Málaga.".encode()),
        upload(alice, "books", "red.png", picture("red")),
    ]
    first = say("What is 6 * 7?", attachment_ids=files, client_id="first")
    second = say("When is it?")
    alice.post(f"api/chat/messages/{second['message_id']}/regenerate").raise_for_status()
    third = say("Where is it?", edit_of=second["parent_id"])
    for reply, rating, comment in (
        (first, "up", "Quick"),
        (second, "down", "Short"),
        (third, "up", ""),
    ):
        body = {"rating": rating, "comment": comment}
        alice.put(f"api/chat/messages/{reply['message_id']}/feedback", json=body).raise_for_status()
    alice.patch("sessions/books", json={"title": "The books"}).raise_for_status()


def chat_with_every_part(alice):
    from tests.chat.plays import completed, hang, script, started
    from tests.harness.plays import play

    image = "data:image/png;base64," + base64.b64encode(picture("blue")).decode()
    code = {"type": "code", "content": "print(1)", "language": "python"}
    events = [
        {"type": "reasoning_step", "step": "First, look."},
        {"type": "llm_content", "content": "Looking it up."},
        started("draw", {"what": "a square"}, "call-1"),
        completed("draw", {"type": "image", "url": image}, "call-1"),
        started("fetch", {"page": 2}, "call-2"),
        completed("fetch", None, "call-2", error="No such page."),
        {"type": "references", "query": "squares", "references": [{"name": "Euclid"}]},
        {"type": "memory_update_started"},
        {"type": "memory_update_completed", "extra_data": {"likes": "blue"}},
        {"type": "team_run_started", "agent_name": "Checker"},
        {"type": "team_run_content", "agent_name": "Checker", "token": "It is square."},
        {"type": "team_run_completed", "agent_name": "Checker"},
        {"type": "message_element", "extra_data": {"element": code}},
        {"type": "run_paused", "content": "Keep it?", "extra_data": {"options": ["Yes", "No"]}},
        "Here it is.",
    ]
    asked = alice.say(script(*events), "parts", agent_name="player")
    answer = {"session_id": "parts", "run_id": asked["run_id"], "response": "Yes"}
    alice.post("api/chat/answer", json=answer).raise_for_status()
    socket = alice.socket()
    socket.send("chat", content=play(hang, events=["So far"]), session_id="parts", agent="player")
    socket.until("run_content")
    socket.send("chat_abort", session_id="parts")
    socket.until_end()


def read_all(client):
    """By path, the JSON that the client gets, or a file in base64."""
    from django_aiui.chat.models import Message

    answers = {}

    def get(path):
        if path not in answers:
            answer = client.get(path).raise_for_status()
            is_file = "/media/" in path
            answers[path] = base64.b64encode(answer.content).decode() if is_file else answer.json()
        return answers[path]

    get("api/agents")
    for session in get("sessions")["sessions"]:
        for file in get(f"api/chat/attachments?session_id={session['id']}")["attachments"]:
            get(file["url"])
        for message in get(f"api/chat/history/{session['id']}")["messages"]:
            for file in message["elements"]:
                if "attachment_id" in file:
                    get(file["url"])
    hidden = Message.objects.filter(session__user=client.user, active=False)
    for pk in hidden.values_list("pk", flat=True):
        get(f"api/chat/messages/{pk}")
    return answers


def upload(client, session_id, name, data):
    form = {"data": {"session_id": session_id}, "files": {"file": (name, data)}}
    return client.post("api/chat/attachments", **form).raise_for_status().json()["id"]


def picture(colour):
    from PIL import Image

    Image.new("RGB", (8, 8), colour).save(data := io.BytesIO(), "PNG")
    return data.getvalue()


def write_json(name, value):
    (HERE / name).write_text(json.dumps(value, ensure_ascii=False, indent=1) + "\n")


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main()
    else:
        with tempfile.TemporaryDirectory() as folder:
            {"sqlite": record_sqlite, "postgresql": record_postgresql}[sys.argv[1]](Path(folder))
