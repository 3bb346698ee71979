from typing import Any

from django.contrib.auth import get_user_model
from django.core.management.base import BaseCommand, CommandError, CommandParser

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
        users = get_user_model()
        try:
            user = users._default_manager.get_by_natural_key(username)
        except users.DoesNotExist:
            raise CommandError(f'There is no user "{username}".') from None
        if revoke:
            count, _by_model = ApiToken.objects.filter(user=user, name=name).delete()
            self.stdout.write(f"Revoked {count}.")
        else:
            self.stdout.write(ApiToken.issue(user, name)[1])
