"""File names that are safe on every system."""

import unicodedata
from pathlib import PurePosixPath

from django_aiui.chat.models import Session
from django_aiui.media.models import Attachment

MOST_BYTES = 120


def session_name(session: Session) -> str:
    """With no extension. The prefix rules out hidden files, options and Windows' devices."""
    return f"chat-{_words(session.title) or session.key}"


def file_name(row: Attachment, number: int) -> str:
    path = PurePosixPath(row.filename)
    return f"{number}-{_words(path.stem)}.{_words(path.suffix[:20])}".rstrip("-.")


def _words(text: str) -> str:
    # `slugify` would drop the combining marks with which Hindi and Thai write their vowels.
    kept = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in text)
    return "-".join(kept.split()).encode()[:MOST_BYTES].decode(errors="ignore").rstrip("-")
