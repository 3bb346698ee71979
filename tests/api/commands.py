"""Management commands as real processes, with the settings and data of a test's site."""

import subprocess
import sys
from contextlib import contextmanager

from tests.harness.processes import ROOT


@contextmanager
def command(site, *words, env=(), **popen):
    env = {**site._popen["env"], **dict(env)}
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    words = [sys.executable, ROOT / "manage.py", *words]
    with subprocess.Popen(words, env=env, cwd=ROOT, text=True, **options | popen) as process:
        try:
            yield process
        finally:
            process.kill()


def finished(site, *words, **options):
    with command(site, *words, **options) as process:
        out, err = process.communicate(timeout=90)
    return subprocess.CompletedProcess(words, process.returncode, out, err)


def enqueue(site, queue, message, user, **options):
    """Put a job in a queue, and give the environment of its worker. `queue` is a folder."""
    env = {"DJANGO_SETTINGS_MODULE": "tests.api.task_settings", "QUEUE": str(queue / "queue")}
    code = (
        "from django.core.management import call_command\n"
        "from django_aiui.chat.tasks import run_agent_task\n"
        "call_command('migrate', 'django_tasks_database', database='queue', verbosity=0)\n"
        f"run_agent_task.enqueue({message!r}, user_id={user.pk}, **{options!r})"
    )
    done = finished(site, "shell", "-c", code, env=env)
    assert done.returncode == 0, done.stderr
    return env


WORKER = ("db_worker", "--batch", "--no-startup-delay", "--no-reload")
