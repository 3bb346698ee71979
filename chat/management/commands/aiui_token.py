from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from django_aiui.chat.management.users import find_user
from django_aiui.chat.models import ApiToken


class Command(BaseCommand):
    help = "Issue an API token for a user and print it. It cannot be shown again."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("username")
        parser.add_argument("--name", default="", help="what the token is for")
        parser.add_argument(
            "--revoke", action="store_true", help="revoke the tokens of that name instead"
        )

    def handle(self, *args: Any, username: str, name: str, revoke: bool, **options: Any) -> None:
        user = find_user(username)
        if revoke:
            count, _by_model = ApiToken.objects.filter(user=user, name=name).delete()
            self.stdout.write(f"Revoked {count}.")
        else:
            self.stdout.write(ApiToken.issue(user, name)[1])
