from typing import Any

from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.management import BaseCommand, CommandError, CommandParser
from django.db import connection

from aiui_site.login.links import VALID_MINUTES, first_admin, login_link


class Command(BaseCommand):
    help = f"Prints a link that logs a user in once, within {VALID_MINUTES} minutes."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("username", nargs="?", help="Default: the first admin.")
        parser.add_argument("--port", type=int, default=8000, help="The site's. Default: 8000.")

    def handle(self, *args: Any, username: str | None, port: int, **options: Any) -> str:
        if get_user_model()._meta.db_table not in connection.introspection.table_names():
            raise CommandError(
                f"No site has been set up in {settings.DATA_DIR}. Run this in the folder, and "
                "with the environment, in which you ran `django-aiui serve`."
            )
        active = get_user_model().objects.filter(is_active=True)
        user = active.filter(username=username).first() if username else first_admin()
        if user is None:
            wanted = f"user named {username!r}" if username else "admin account"
            raise CommandError(f"There is no active {wanted}.")
        return login_link(user, f"http://127.0.0.1:{port}")
