from django.apps import AppConfig
from django.db.backends.signals import connection_created

from aiui_site.pool import replace_dead_connection


class SiteConfig(AppConfig):
    name = "aiui_site"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        connection_created.connect(replace_dead_connection)
