"""Runs a Django project as its owner does: by its commands, in a folder of its own."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.harness.client import Client, of_type, text_of
from tests.harness.processes import Process, free_port, until

CHART = "Bar chart of sales: Jan 120, Feb 150"
OF_THIS_PROCESS = ["AIUI_DATA_DIR", "AIUI_MODEL", "DATABASE_URL", "REDIS_URL", "PYTHONPATH"]


class Project(ExitStack):
    """With no `settings`, the ready-made site. Leaving it ends its servers and clients."""

    def __init__(self, folder, settings=None, bin=Path(sys.executable).parent):
        super().__init__()
        self.folder, self.bin = folder, bin
        self.manage = [bin / "python", "manage.py"] if settings else [bin / "django-aiui"]
        self.env = dict.fromkeys(OF_THIS_PROCESS, "") | {"PYTHONDONTWRITEBYTECODE": ""}
        self.env["DJANGO_SETTINGS_MODULE"] = settings or "aiui_site.settings"

    def run(self, *arguments, status=0, **env):
        """What a management command prints."""
        done = subprocess.run(
            [*self.manage, *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | self.env | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    def start(self, *command, **env):
        """A server whose command ends with its port."""
        port = free_port()
        server = self.enter_context(Process([*command, port], port, self.env | env, self.folder))
        self.callback(lambda: print(server.log))
        server.url = f"http://127.0.0.1:{port}"
        return server

    def serve(self, *arguments, **env):
        server = self.start(*self.manage, "serve", *arguments, "--port", **env)
        until(lambda: "Stop with" in server.log)
        return server

    def runserver(self, *arguments, **env):
        return self.start(*self.manage, "runserver", "--noreload", *arguments, **env)

    def daphne(self, application):
        return self.start(self.bin / "daphne", application, "--port")

    def visitor(self, url):
        client = Client(url, None)
        client.follow_redirects = True
        client.event_hooks["response"] = [lambda response: _use_new_csrf_token(client, response)]
        self.callback(client.close)
        return client

    def admin(self, server):
        """A client that has followed the link that `serve` printed."""
        client = self.visitor(server.url)
        client.get(login_link(server.log)).raise_for_status()
        return client


def _use_new_csrf_token(client, response):
    if "csrftoken" in response.cookies:
        client.headers["X-CSRFToken"] = response.cookies["csrftoken"]


def login_link(output):
    return re.findall(r"http\S+/accounts/link/\S+", output)[-1]


def log_in(client, username, password):
    """Through whichever login page the chat sends a visitor to."""
    form = client.get("")
    page = client.post(form.url, data={"username": username, "password": password})
    assert page.url == client.base_url.join(""), page.text
    return client


def draw_a_chart(client, session_id="s"):
    """The main job: text, a tool card and a stored image, live and in history. Gives the image."""
    frames = client.socket(html=True).chat(CHART, session_id)
    assert frames[-1]["type"] == "run_completed", frames[-1]
    assert [call["status"] for call in of_type(frames, "tool_call_completed")] == ["done"]
    reply = client.history(session_id)[-1]
    assert reply["content"] == text_of(frames)
    [image] = reply["elements"]
    address = client.base_url.join(image["url"])
    assert client.get(address).content.startswith(b"\x89PNG")
    assert image["url"] in client.get(f"c/{session_id}").text
    return address


def static_urls(html):
    return re.findall(r'(?:src|href)="(/[^"]+\.(?:css|js))"', html)
