from typing import Any

from aiui_site.first_start import make_first_admin, migrate
from django_aiui.chat.management.commands import ask


class Command(ask.Command):
    """As in any site, but it also works in a folder where nothing has been set up."""

    def handle(self, *args: Any, **options: Any) -> None:
        migrate(lambda text: self.stderr.write(text, style_func=str))
        if not options["user"]:
            make_first_admin()
        super().handle(*args, **options)
