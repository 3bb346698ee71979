"""The `django-aiui` command: `manage.py` for the ready-made site."""

import os

from django.core.management import execute_from_command_line


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "aiui_site.settings")
    execute_from_command_line()
