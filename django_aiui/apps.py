from importlib.util import find_spec
from pathlib import Path

from django.apps import AppConfig


def _root() -> str:
    """The folder that holds `templates/` and `static/`, in a wheel and in a checkout alike."""
    chat = find_spec("django_aiui.chat")
    assert chat and chat.origin
    return str(Path(chat.origin).resolve().parent.parent)


class AiuiConfig(AppConfig):
    name = "django_aiui"
    verbose_name = "AI chat"
    path = _root()
