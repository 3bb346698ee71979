import os
from functools import partial
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from django_aiui.chat.management.users import find_user
from django_aiui.chat.models import Session
from django_aiui.chat.owners import Owner
from django_aiui.chat.transfer.archive import write_archive


class Command(BaseCommand):
    help = "Write a user's sessions, files and usage to a zip."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("username")
        parser.add_argument("path", help="the zip to make, which must not exist")

    def handle(self, *args: Any, username: str, path: str, **options: Any) -> None:
        owner = Owner.of_user(find_user(username))
        try:
            sessions, lost = _write_whole(owner, path)
        except (OSError, Session.DoesNotExist) as failure:
            raise CommandError(f"{path} was not written. {failure}") from None
        self.stdout.write(f"Wrote {path}. Sessions: {sessions}")
        if lost:
            self.stderr.write(f"Files that storage has lost, and the zip therefore lacks: {lost}")


def _write_whole(owner: Owner, path: str) -> tuple[int, int]:
    """A zip that was cut short could pass for the whole, so none is left behind."""
    file = open(path, "xb", opener=partial(os.open, mode=0o600))  # noqa: SIM115
    try:
        with file:
            return write_archive(owner, file)
    except BaseException:
        os.remove(path)
        raise
