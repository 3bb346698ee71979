"""A test site's settings, with a task queue in a database of its own."""

import os

from tests.harness.settings import *  # noqa: F403
from tests.harness.settings import DATABASES, INSTALLED_APPS


class QueueRouter:
    def db_for_read(self, model, **hints):
        return "queue" if model._meta.app_label == "django_tasks_database" else None

    db_for_write = db_for_read


INSTALLED_APPS += ["django_tasks_db"]
DATABASES["queue"] = {"ENGINE": "django.db.backends.sqlite3", "NAME": os.environ["QUEUE"]}
DATABASE_ROUTERS = [QueueRouter()]
TASKS = {"default": {"BACKEND": "django_tasks_db.DatabaseBackend"}}
