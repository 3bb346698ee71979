from tests.admin.scenes import CHAT, GALLERY, eventful, transcript_url
from tests.docs.examples import example, run
from tests.harness.services import Postgres
from tests.harness.site import make_user
from tests.site.projects import Project

PLAN_OF_A_SEARCH = """
import os
from django.contrib import admin
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

call_command("migrate", verbosity=0)
for statement in os.environ["SQL"].split(";")[:-1]:
    connection.cursor().execute(statement)
connection.cursor().execute("SET enable_seqscan = off")  # An empty table is quickest to read whole.
with CaptureQueriesContext(connection) as search:
    list(admin.site.get_model_admin(Message).get_search_results(None, Message.objects, "quokka")[0])
for query in search.captured_queries:
    print(connection.cursor().execute("EXPLAIN " + query["sql"]).fetchall())
"""


def test_the_support_group_reads_conversations_and_no_more(client, user):
    reply, helper = eventful(user), make_user(is_staff=True)
    helper.groups.add(run(example("docs/admin.md", "Group.objects"))["support"])
    client.force_login(helper)

    lists = [f"{CHAT}/{name}/" for name in ("session", "message", "run", "toolcall", "element")]
    for url in (transcript_url(reply.session), GALLERY, *lists):
        assert client.get(url).status_code == 200, url
    assert helper.has_perm("aiui_chat.change_session")
    for url in (f"{CHAT}/apitoken/", f"{CHAT}/session/{reply.session_id}/delete/"):
        assert client.get(url).status_code == 403, url


def test_the_search_uses_the_trigram_index(tmp_path):
    with Postgres() as postgres:
        env = {"DATABASE_URL": postgres.url(), "SQL": example("docs/admin.md", "pg_trgm")}
        plan = Project(tmp_path).run("shell", "-c", PLAN_OF_A_SEARCH, **env)
    assert "Index Scan on aiui_message_words" in plan
