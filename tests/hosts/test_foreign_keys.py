"""A host whose own models point at sessions and messages."""

import pytest

from tests.site.projects import Project, log_in

FILES = {
    "mine.py": "from aiui_site.settings import *\nINSTALLED_APPS.append('desk')",
    "desk/__init__.py": "",
    "desk/admin.py": """
from django.contrib import admin
from desk.models import Note
admin.site.register(Note)
""",
    "desk/models.py": """
from django.db import models
class Ticket(models.Model):
    message = models.ForeignKey("aiui_chat.Message", models.PROTECT)
class Note(models.Model):
    session = models.ForeignKey("aiui_chat.Session", models.CASCADE)
class Audit(models.Model):
    message = models.ForeignKey("aiui_chat.Message", models.RESTRICT)
    author = models.ForeignKey("auth.User", models.CASCADE)
""",
}
SET_UP = """
from datetime import timedelta
from django.contrib.auth.models import Permission, User
from django.core.management import call_command
from django.utils import timezone
from desk.models import Note, Ticket
from django_aiui.chat.models import Session
from django_aiui.testing import run_turn

call_command("migrate", run_syncdb=True, verbosity=0)
sam = User.objects.create_user("sam", password="secret", is_staff=True)
rights = ["view_session", "delete_session", "delete_user"]
sam.user_permissions.set(Permission.objects.filter(codename__in=rights))
ada = User.objects.create_user("ada", id=7)
for key in ("ticketed", "noted"):
    run_turn("1 + 1", user=ada, session_id=key)
ticketed, noted = (Session.objects.get(key=key) for key in ("ticketed", "noted"))
Ticket.objects.create(message=ticketed.messages.first())
Note.objects.create(session=noted)
Session.objects.update(updated_at=timezone.now() - timedelta(days=9))
print(ticketed.pk, noted.pk)
"""
RESTRICTED = """
from desk.models import Audit
for pk in (8, 9, 10):
    run_turn("1 + 1", user=User.objects.create_user(f"user{pk}", id=pk), session_id=f"of{pk}")
for pk, author in ((8, sam.pk), (9, 9)):
    message = Session.objects.get(user=pk).messages.first()
    Audit.objects.create(id=pk, message=message, author_id=author)
Note.objects.create(session=Session.objects.get(user=10))
"""


@pytest.fixture
def host(tmp_path):
    (tmp_path / "desk").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    with Project(tmp_path) as host:
        host.env |= {"DJANGO_SETTINGS_MODULE": "mine", "PYTHONPATH": str(tmp_path)}
        yield host


def test_what_a_host_protects_is_named_and_kept(host):
    ticketed, noted = host.run("shell", "--no-imports", "-c", SET_UP).split()[-2:]
    sam = log_in(host.visitor(host.serve("--no-login-link").url + "/"), "sam", "secret")
    yes = {"post": "yes"}

    for path in (f"aiui_chat/session/{ticketed}", "auth/user/7"):
        assert "Ticket object (1)" in sam.post(f"admin/{path}/delete/", data=yes).text
    assert "<li>note</li>" in sam.get(f"admin/aiui_chat/session/{noted}/delete/").text
    assert sam.post(f"admin/aiui_chat/session/{noted}/delete/", data=yes).status_code == 403

    pruned = host.run("aiui_prune", "--days", 1)
    assert "Deleted sessions: 1" in pruned
    assert "protected by: desk.Ticket" in pruned
    assert "protected by: desk.Ticket" in host.run("aiui_erase_user", "ada", "--noinput", status=1)


def test_deleting_a_user_heeds_the_hosts_rows_below_their_sessions(host):
    host.run("shell", "--no-imports", "-c", SET_UP + RESTRICTED)
    sam = log_in(host.visitor(host.serve("--no-login-link").url + "/"), "sam", "secret")

    def delete(pk):
        return sam.post(f"admin/auth/user/{pk}/delete/", data={"post": "yes"})

    assert "Audit object (8)" in delete(8).text
    assert "deleted successfully" in delete(9).text  # The audit is their own, and goes too.
    assert "<li>note</li>" in sam.get("admin/auth/user/10/delete/").text
    assert delete(10).status_code == 403
