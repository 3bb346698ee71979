"""Reads a session for export, a little at a time, and names its files safely."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import PurePosixPath
from uuid import UUID

import pybase64
from django.urls import reverse

from django_aiui.chat.messages.parts import ChatMessage
from django_aiui.chat.models import Message, Session
from django_aiui.chat.store.history import from_rows
from django_aiui.media import storage
from django_aiui.media.models import Attachment

BATCH = 50


def messages_of(pks: Sequence[UUID]) -> Iterator[ChatMessage]:
    for start in range(0, len(pks), BATCH):
        batch = pks[start : start + BATCH]
        rows = Message.objects.in_bulk(batch)
        if len(rows) < len(batch):
            # Breaking off tells the client, which a tidy end would not.
            raise Session.DoesNotExist("The session was deleted during its export.")
        yield from from_rows([rows[pk] for pk in batch])


def shown_messages(session: Session) -> Iterator[ChatMessage]:
    shown = session.messages.filter(active=True).order_by("depth")
    return messages_of(list(shown.values_list("pk", flat=True)))


def files_of(session: Session) -> list[Attachment]:
    return list(session.files.order_by("created_at", "pk"))


def stored_url_pattern() -> re.Pattern[str]:
    """Matches the URL of any stored file. Its group is the file's id."""
    folder = reverse("aiui:media", args=[UUID(int=0)]).rpartition("/")[0]
    return re.compile(rf"{re.escape(folder)}/([0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}})")


def bytes_in(row: Attachment) -> Iterator[bytes] | None:
    """None if storage has lost the file."""
    chunks = storage.read_range(str(row.file.name), 0, row.size)
    try:
        return chain([next(chunks, b"")], chunks)
    except FileNotFoundError:
        return None


def as_base64(chunks: Iterator[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks:
        data = rest + chunk
        whole = len(data) - len(data) % 3
        yield pybase64.b64encode(data[:whole])
        rest = data[whole:]
    yield pybase64.b64encode(rest)


MAX_NAME_BYTES = 120


def session_name(session: Session) -> str:
    """With no extension. The prefix rules out hidden files, options and Windows' devices."""
    return f"chat-{_words(session.title) or session.key}"


def file_name(row: Attachment, number: int) -> str:
    path = PurePosixPath(row.filename)
    return f"{number}-{_words(path.stem)}.{_words(path.suffix[:20])}".rstrip("-.")


def _words(text: str) -> str:
    # `slugify` would drop the combining marks with which Hindi and Thai write their vowels.
    kept = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in text)
    return "-".join(kept.split()).encode()[:MAX_NAME_BYTES].decode(errors="ignore").rstrip("-")
