"""What a site needs before its first use."""

from collections.abc import Callable

from django.contrib.auth import get_user_model
from django.core.management import CommandError, call_command
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor


def migrate(tell: Callable[[str], None]) -> None:
    try:
        executor = MigrationExecutor(connection)
    except OperationalError as error:
        raise CommandError(f"Cannot open the database: {error}") from error
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        tell("Setting up the database...")
        call_command("migrate", verbosity=0, interactive=False)


def make_first_admin() -> None:
    """It has no password, so it opens nothing until a login link is made for it."""
    users = get_user_model().objects
    if not users.filter(is_superuser=True).exists() and not users.filter(username="admin").exists():
        users.create_superuser("admin")
