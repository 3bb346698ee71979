from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class MediaConfig(AppConfig):
    name = "django_aiui.media"
    label = "aiui_media"
    verbose_name = _("AI chat files")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        import django_aiui.media.checks  # noqa: F401
