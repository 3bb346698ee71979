"""The `django-aiui` command: `manage.py` for the ready-made site."""

import os
import sys
from importlib.metadata import version

from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line


def main() -> None:
    if sys.argv[1:] in (["--version"], ["version"]):
        print(f"django-aiui {version('django-aiui')} on Django {version('django')}")
        return
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "aiui_site.settings")
    # As with manage.py, settings, providers and tools can be modules in the working folder.
    sys.path.append(os.getcwd())
    try:
        # Django would answer an error in here with "Unknown command: 'serve'".
        if os.environ["DJANGO_SETTINGS_MODULE"] == "aiui_site.settings":
            import aiui_site.settings  # noqa: F401
    except ImproperlyConfigured as error:
        sys.exit(str(error))
    execute_from_command_line()
