from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.checks import CheckMessage, Error, register
from django.core.files.storage import FileSystemStorage, InMemoryStorage
from django.utils.module_loading import import_string

from django_aiui.conf import config
from django_aiui.media import storage


@register()
def check_storage(**kwargs: Any) -> list[CheckMessage]:
    if storage.ALIAS in settings.STORAGES:
        return []
    hint = 'Set STORAGES["aiui"] to a private bucket or folder.'
    default = settings.STORAGES.get("default", {}).get("BACKEND")
    if default and not issubclass(import_string(default), FileSystemStorage | InMemoryStorage):
        problem = "The default storage is remote, so chat files on the local disk may not last."
        return [Error(problem, hint, id="aiui.E020")]
    if settings.MEDIA_ROOT and storage.private_folder().is_relative_to(
        Path(settings.MEDIA_ROOT).resolve()
    ):
        problem = "Chat files would be kept under MEDIA_ROOT, which is served to everyone."
        return [Error(problem, f'Move AIUI["DATA_DIR"] elsewhere. Or: {hint}', id="aiui.E021")]
    return []


@register()
def check_rules(**kwargs: Any) -> list[CheckMessage]:
    errors: list[CheckMessage] = []
    for path in config().MEDIA_RULES:
        try:
            import_string(path)
        except (ImportError, AttributeError) as error:
            hint = 'AIUI["MEDIA_RULES"] is a list of dotted paths to functions.'
            errors.append(
                Error(f"Cannot import media rule {path!r}: {error}", hint, id="aiui.E022")
            )
    return errors
