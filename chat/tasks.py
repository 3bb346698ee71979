"""A ready task for Django's Tasks framework."""

from contextlib import suppress
from importlib import import_module
from typing import Any

import django_aiui
from django_aiui.db import users
from django_aiui.scope import checked_scope, enter_scope


class RunFailed(Exception):
    """Marks a task as failed. The reply is stored as far as it got."""


def _task_decorator() -> Any:
    for name in ("django.tasks", "django_tasks"):
        with suppress(ModuleNotFoundError):
            return import_module(name).task
    return None


# Celery and Huey import every app's `tasks`, so only the use of this one may fail.
task = _task_decorator()
if task is None:

    def __getattr__(name: str) -> Any:
        if name == "run_agent_task":
            raise ImportError('On Django 5.2 this task needs: pip install "django-aiui[tasks]"')
        raise AttributeError(name)

else:

    @task(takes_context=True)
    def run_agent_task(context: Any, message: str, *, user_id: Any, **options: Any) -> Any:
        """`run_agent` for the user with this primary key. Delivered twice, it still runs once."""
        with enter_scope(checked_scope(options.get("scope"))):
            user = users().get(pk=user_id)
        options.setdefault("client_id", f"task.{context.task_result.id}")
        reply = django_aiui.run_agent(message, user=user, **options)
        if reply.status in ("failed", "interrupted"):
            raise RunFailed(f"Run {reply.run_id} ended as {reply.status}: {reply.error}")
        names = ("message_id", "session_id", "status", "content")
        return {name: getattr(reply, name) for name in names}
