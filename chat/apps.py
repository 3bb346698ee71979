from importlib import import_module

from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class ChatConfig(AppConfig):
    name = "django_aiui.chat"
    label = "aiui_chat"
    verbose_name = _("AI chat")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        # These register signal receivers and system checks.
        for name in (
            "access",
            "bots.checks",
            "checks",
            "api.sockets",
            "runs.engine",
            "store.sqlite",
        ):
            import_module(f"{self.name}.{name}")
