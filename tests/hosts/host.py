"""A new Django project that has followed docs/host-site.md, with the app in office/."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from uuid import uuid4

from tests.docs.examples import example, save
from tests.harness.client import text_of
from tests.harness.processes import ROOT, until
from tests.site.projects import Project, log_in

LOGIN_URL = re.search(r"`(LOGIN_URL = .*?)`", (ROOT / "docs/host-site.md").read_text("utf-8"))[1]
SETTINGS = """
import environ
ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
INSTALLED_APPS += ["office"]
AIUI = {"PROVIDERS": {"default": {"BACKEND": "office.agent.Clerk"}}}
AIUI["CAN_CHAT"] = "office.hooks.can_chat"
LOGGING = {"version": 1, "disable_existing_loggers": False}
LOGGING["formatters"] = {"plain": {"format": "%(levelname)s %(name)s: %(message)s"}}
LOGGING["handlers"] = {"console": {"class": "logging.StreamHandler", "formatter": "plain"}}
LOGGING["root"] = {"handlers": ["console"], "level": "WARNING"}
"""
PREAMBLE = """
from django.contrib.auth.models import Group, User
from django.core.management import call_command
"""
MIGRATE = """
call_command("makemigrations", "office", verbosity=0)
call_command("migrate", verbosity=0)
"""
USERS = """
for name in ("ada", "bob"):
    User.objects.create_superuser(name, password="secret")
"""


def database(url, **options):
    """An entry of `DATABASES`, as source."""
    return f"environ.Env.db_url_config({url!r}) | {{'OPTIONS': {options!r}}}"


class Host(Project):
    """`settings` are lines for the end of its settings, and `files` are as `save` takes them."""

    def __init__(self, folder, settings="", *files, bin=Path(sys.executable).parent):
        super().__init__(folder, "shop.settings", bin)
        start = [bin / "django-admin", "startproject", "shop", folder]
        subprocess.run(start, check=True, env={})
        shutil.copytree(Path(__file__).parent / "office", folder / "office")
        save(
            folder / "shop",
            example("docs/host-site.md", "# settings.py"),
            example("docs/host-site.md", "# urls.py"),
            example("docs/host-site.md", "# asgi.py"),
            f"# settings.py\n{LOGIN_URL}{SETTINGS}{settings}\n",
            '# urls.py\nurlpatterns += [path("office/", include("office.urls"))]\n',
        )
        save(folder, *files)

    def python(self, *code):
        """What the code prints."""
        return self.run("shell", "-v", 0, "-c", "\n".join([PREAMBLE, *code]))

    def launch(self):
        self.server = self.daphne("shop.asgi:application")
        return self

    def stranger(self, domain="127.0.0.1"):
        return self.visitor(f"http://{domain}:{self.server.port}/assistant")

    def member(self, name="ada", domain="127.0.0.1"):
        return log_in(self.stranger(domain), name, "secret")

    def state(self):
        with self.stranger() as client:
            return client.get(at_root(client, "/office/state")).json()

    def wait_for_arrivals(self, gate, count):
        until(lambda: self.state()["arrived"].get(gate, 0) >= count, timeout=40, every=0.1)

    def open_gate(self, gate):
        client = self.stranger()
        client.get(at_root(client, f"/office/open/{gate}")).raise_for_status()


def at_root(client, path):
    return client.base_url.join(path)


def upload(client, session_id, content=b"Hello", name="notes.txt"):
    form = {"files": {"file": (name, content)}, "data": {"session_id": session_id}}
    return client.post("api/chat/attachments", **form).raise_for_status().json()


def admin_pages(client, root="/admin/"):
    """By path, the text of each of the chat's lists and reports, a search, and the first row."""
    index = client.get(at_root(client, root)).text
    pages = {}
    for path in set(re.findall(rf'href="({root}aiui_[\w/]+/)"', index)):
        listed = client.get(at_root(client, path)).raise_for_status().text
        rows = re.findall(rf'href="({root}aiui_[^"?#]+/change/)', listed)
        pages[path] = listed
        for more in [f"{path}?q=ada", *rows[:1]]:
            pages[more] = client.get(at_root(client, more)).raise_for_status().text
    assert len(pages) > 12
    return pages


def _events(response):
    lines = response.raise_for_status().text.splitlines()
    return [json.loads(line.removeprefix("data:")) for line in lines if line.startswith("data:")]


def by_socket(client, message, session_id):
    return text_of(client.socket().chat(message, session_id))


def by_rest(client, message, session_id):
    return client.say(message, session_id)["content"]


def by_sse(client, message, session_id):
    return text_of(_events(client.post("run", json={"message": message, "session_id": session_id})))


def by_ag_ui(client, message, session_id):
    messages = [{"id": uuid4().hex, "role": "user", "content": message}]
    body = {"threadId": session_id, "runId": uuid4().hex, "messages": messages}
    events = _events(client.post("api/ag-ui", json=body))
    return "".join(event["delta"] for event in events if event["type"] == "TEXT_MESSAGE_CONTENT")


def by_view(client, message, session_id, path="/office/ask", **options):
    params = {"message": message, "session_id": session_id, **options}
    return client.get(at_root(client, path), params=params).raise_for_status().json()["content"]


def by_async_view(client, message, session_id, **options):
    return by_view(client, message, session_id, "/office/ask-async", **options)


ENTRY_POINTS = [by_socket, by_rest, by_sse, by_ag_ui]
"""Each sends a message, and gives the reply's text."""
VIEWS = [by_view, by_async_view]
