"""Checks files and keeps them. All of this blocks, so call it off the event loop."""

import hashlib
import logging
import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any, Literal

from django.db import IntegrityError
from django.utils.translation import gettext as _

from django_aiui.db import UNAVAILABLE, atomic
from django_aiui.media import images, limits, sniffing, storage
from django_aiui.media.extraction import extract
from django_aiui.media.limits import MediaError, check_size
from django_aiui.media.models import Attachment
from django_aiui.media.shapes import element_type
from django_aiui.values import clean_text

logger = logging.getLogger(__name__)

# Control characters, and the marks that would show `x\u202etxt.js` as `xsj.txt`.
_UNFIT_IN_NAMES = re.compile("[\x00-\x1f\x7f\u202a-\u202e\u2066-\u2069]")


class StorageError(Exception):
    """The storage would not take a file. The cause has been logged."""


NOT_STORED = (StorageError, *UNAVAILABLE)
"""What `save` raises through no fault of the file."""


def store_bytes(
    session_pk: Any, data: bytes, name: str = "", *, message_pk: Any = None, uploaded: bool = False
) -> Attachment:
    """Keep a file for a session, or raise `MediaError`."""
    return save(examine(data, name, uploaded=uploaded), data, session_pk, message_pk)


def examine(data: bytes, name: str = "", *, uploaded: bool = False, suffix: str = "") -> Attachment:
    """An unsaved row that describes `data`, or a `MediaError`. `suffix` is for nameless text."""
    if not data:
        raise MediaError(_("The file is empty."))
    check_size(len(data), limits.UPLOAD_BYTES if uploaded else limits.GENERATED_BYTES)
    name = _base_name(name)
    content_type = sniffing.sniff(data, name or f"file{suffix}")
    row = Attachment(
        uploaded=uploaded,
        filename=name or _plain_name(content_type),
        content_type=content_type,
        size=len(data),
        digest=hashlib.sha256(data).hexdigest(),
    )
    if content_type in images.FORMATS:
        measured = images.measure(data, content_type, thorough=uploaded)
        row.kind, row.has_preview = Attachment.Kind.IMAGE, measured.needs_preview
        row.width, row.height = measured.width, measured.height
    elif uploaded:
        row.text, row.note = extract(data, content_type, name)
        row.kind = Attachment.Kind.TEXT if row.text else Attachment.Kind.OTHER
    if content_type == sniffing.SVG:
        row.width, row.height = images.svg_size(data)
    return row


def save(
    row: Attachment,
    data: bytes,
    session_pk: Any,
    message_pk: Any = None,
    check_room: Callable[[int], None] | None = None,
) -> Attachment:
    """Save what `examine` gave, or return the row that the session has for these bytes.

    Each upload gets a row of its own, since it has its own name and can be withdrawn.
    `check_room(size)` runs in the row's transaction, so that files cannot pass a limit together.
    """
    twins = Attachment.objects.filter(session_id=session_pk, digest=row.digest, uploaded=False)
    if not row.uploaded and (twin := twins.first()):
        return twin
    row.session_id, row.message_id = session_pk, message_pk
    row.file = name = _write(data, session_pk)
    try:
        with atomic():
            if check_room:
                check_room(row.size)
            row.save(force_insert=True)
    except Exception as error:
        storage.current_storage().delete(name)
        if not isinstance(error, IntegrityError):
            raise
        if not row.uploaded and (twin := twins.first()):
            return twin
        raise MediaError(_("The conversation was deleted."), "not_found") from error
    return row


def rendition(row: Attachment, field: Literal["preview", "picture"]) -> bytes:
    """A smaller copy of an image, which is made and stored the first time."""
    if name := getattr(row, field).name:
        return storage.read(name)
    scale = images.preview if field == "preview" else images.picture
    data = scale(storage.read(str(row.file.name)), row.content_type)
    try:
        name = _write(data, row.session_id)
    except StorageError:
        return data
    if not Attachment.objects.filter(pk=row.pk, **{field: ""}).update(**{field: name}):
        storage.current_storage().delete(name)
    return data


def _write(data: bytes, session_pk: Any) -> str:
    try:
        return storage.write(data)
    except Exception as error:  # Each backend has errors of its own.
        logger.exception("A file of session %s could not be stored.", session_pk)
        raise StorageError from error


def _plain_name(content_type: str) -> str:
    kind = element_type(content_type)
    return ("document" if kind == "pdf" else kind) + sniffing.suffix_for(content_type)


def _base_name(name: str) -> str:
    path = PurePosixPath(_UNFIT_IN_NAMES.sub("", clean_text(name)).replace("\\", "/").strip())
    suffix = path.suffix[:20]
    return path.name if len(path.name) <= 255 else path.name[: 255 - len(suffix)] + suffix
