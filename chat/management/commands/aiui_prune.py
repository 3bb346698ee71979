from datetime import timedelta
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.utils import timezone

from django_aiui.chat.transfer.removal import BATCH, older_than


class Command(BaseCommand):
    help = "Delete idle sessions with their files, and old meters and unsent uploads."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--days", type=int, required=True, help="spare whatever is newer")
        parser.add_argument("--dry-run", action="store_true", help="count, and delete nothing")
        parser.add_argument(
            "--batch", type=int, default=BATCH, help=f"rows to a transaction (default: {BATCH})"
        )

    def handle(self, *args: Any, days: int, dry_run: bool, batch: int, **options: Any) -> None:
        if not 1 <= days <= 36_500:
            raise CommandError("--days must be from 1 to 36500.")
        if not 1 <= batch <= 10_000:
            raise CommandError("--batch must be from 1 to 10000.")
        for rows in older_than(timezone.now() - timedelta(days=days)):
            if dry_run:
                self.stdout.write(f"Would delete {rows.name}: {rows.query.count()}")
            else:
                self.stdout.write(f"Deleted {rows.name}: {rows.delete(batch)}")
