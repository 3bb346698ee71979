"""What a site needs before its first use."""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing

from django.contrib.auth import get_user_model
from django.core.management import CommandError
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor


def migrate(report: Callable[[str], None]) -> None:
    # Without the pool, which would report a wrong address or password only as a time-out.
    with closing(connection.copy()) as direct:
        direct.settings_dict["OPTIONS"].pop("pool", None)
        try:
            executor = MigrationExecutor(direct)
        except OperationalError as error:
            raise CommandError(f"Cannot open the database: {error}") from error
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        report("Setting up the database...")
        _migrate_in_child()


def _migrate_in_child() -> None:
    """In a process of its own, since a server would never give back the memory that it takes."""
    options = ["--no-input", "--skip-checks", "--verbosity=0"]
    same_modules = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    if subprocess.call([sys.executable, "-Pm", "django", "migrate", *options], env=same_modules):
        raise CommandError("The database could not be set up, for the reason above.")


def make_first_admin() -> None:
    """It has no password, so it opens nothing until a login link is made for it."""
    users = get_user_model().objects
    if not users.filter(is_superuser=True).exists() and not users.filter(username="admin").exists():
        users.create_superuser("admin")
