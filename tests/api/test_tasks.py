import importlib
import json
import sqlite3
import sys
from contextlib import closing, nullcontext

import pytest
from django.db import connection

from django_aiui.chat.models import Run
from django_aiui.chat.tasks import run_agent_task
from django_aiui.scope import current_scope
from tests.api import plays
from tests.api.commands import WORKER, command, enqueue, finished
from tests.harness.client import of_type, text_of
from tests.harness.mirror import Mirror
from tests.harness.plays import play
from tests.harness.services import Redis

TABLE = "django_tasks_database_dbtaskresult"


def in_queue(env, sql):
    with closing(sqlite3.connect(env["QUEUE"], isolation_level=None)) as queue:
        return queue.execute(sql).fetchone()


def test_an_open_socket_watches_a_workers_run_live(start_site, tmp_path):
    with Redis() as redis:
        site = start_site(env={"REDIS_URL": redis.url})
        alice = site.client()
        socket = alice.socket()
        socket.subscribe()
        message = play(plays.gated, gate=str(tmp_path / "gate"))
        env = enqueue(site, tmp_path, message, alice.user, session_id="s")
        with command(site, *WORKER, env=env) as worker:
            seen = socket.until(lambda frame: "before " in json.dumps(frame), timeout=90)
            (tmp_path / "gate").touch()
            rest = socket.until_end()
            assert worker.wait(60) == 0
            assert "Traceback" not in worker.stderr.read()
        assert alice.get("api/health").json()["channel_layer"] == "ok"
    assert text_of(rest) == "after"
    assert not of_type(rest, "snapshot")
    assert Mirror(seen + rest).messages == alice.history()
    status, result = in_queue(env, f"SELECT status, return_value FROM {TABLE}")
    assert (status, json.loads(result)["content"]) == ("SUCCESSFUL", "before after")


def test_a_failed_run_fails_its_task_and_a_second_delivery_runs_nothing(site, user, tmp_path):
    env = enqueue(site, tmp_path, play(plays.failing), user)
    for _ in range(2):
        in_queue(env, f"UPDATE {TABLE} SET status = 'READY'")
        finished(site, *WORKER, env=env)
        status, failure = in_queue(env, f"SELECT status, exception_class_path FROM {TABLE}")
        assert (status, failure) == ("FAILED", "django_aiui.chat.tasks.RunFailed")
    assert Run.objects.get().message.content == "Half"


def test_with_no_framework_the_module_imports_and_the_task_says_what_to_install(monkeypatch):
    for name in ("django.tasks", "django_tasks"):
        monkeypatch.setitem(sys.modules, name, None)
    spec = importlib.util.find_spec("django_aiui.chat.tasks")
    spec.loader.exec_module(tasks := importlib.util.module_from_spec(spec))
    with pytest.raises(ImportError, match=r"django-aiui\[tasks\]"):
        tasks.run_agent_task  # noqa: B018


class Tenant:
    def enter(self, value):
        return nullcontext()


def test_a_task_looks_its_user_up_in_its_scope(settings, user):
    settings.AIUI = {**settings.AIUI, "SCOPE": f"{__name__}.Tenant"}
    scopes = set()

    def watch(execute, sql, *rest):
        if "auth_user" in sql:
            scopes.add(current_scope.get())
        return execute(sql, *rest)

    with connection.execute_wrapper(watch):
        result = run_agent_task.enqueue("6 * 7", user_id=user.pk, scope="acme")

    assert (scopes, result.status) == ({"acme"}, "SUCCESSFUL")
    assert Run.objects.get().session.scope == "acme"
