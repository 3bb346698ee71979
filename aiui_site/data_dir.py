"""The folder with the site's secret key, database and files, which only its owner may read."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured


def open_data_dir(name: str) -> Path:
    folder = Path(name).expanduser().resolve()
    try:
        if not folder.is_dir():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (folder / ".gitignore").write_text("*\n")
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise ImproperlyConfigured(
            f"Cannot keep data in {folder}: {error.strerror}. "
            "Set AIUI_DATA_DIR to a folder that you can write to."
        ) from None
    return folder


def secret_key(folder: Path) -> str:
    """The stored key. Processes that start together all get the one that was stored first."""
    path = folder / "secret_key"
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=folder) as draft, suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(50))
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    return path.read_text().strip()


def sqlite_file(folder: Path) -> str:
    """Made here, since SQLite would let everyone read it. Its journals copy its mode."""
    path = folder / "db.sqlite3"
    if not path.exists():
        path.touch(mode=0o600)
    return str(path)
