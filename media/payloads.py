"""Turns base64, data URLs and Python objects into a file's bytes."""

import io
import re
from contextlib import suppress
from typing import Any
from urllib.parse import unquote_to_bytes

import pybase64
from django.core.files import File
from django.utils.translation import gettext as _

from django_aiui.media import images, limits, responses
from django_aiui.media.limits import MediaError, check_size

DATA_URL = re.compile(r"\s*data:([\w.+-]+/[\w.+-]+)?((?:;[^,;]{1,100}){0,5}),", re.IGNORECASE)

_URL_SAFE = bytes.maketrans(b"-_", b"+/")


def bytes_of(source: Any) -> bytes:
    """A string is base64 or a data URL, and never a path."""
    match source:
        case str():
            return _from_text(source)
        case bytes() | bytearray() | memoryview():
            return bytes(source)
        case io.BytesIO():
            return source.getvalue()
        case File() | io.IOBase():
            return _from_file(source)
    if isinstance(source, responses.Response):
        return responses.body(source)
    if hasattr(source, "savefig"):
        drawn = io.BytesIO()
        source.savefig(drawn, format="png", bbox_inches="tight")
        return drawn.getvalue()
    if hasattr(source, "getbands"):
        return images.as_png(source)
    if callable(source):
        return bytes_of(source())
    raise MediaError(_("The file's data is missing."))


def _from_text(text: str) -> bytes:
    header = DATA_URL.match(text)
    if not header:
        return _from_base64(text)
    if header[2].lower().endswith(";base64"):
        return _from_base64(text[header.end() :])
    return unquote_to_bytes(text[header.end() :].encode(errors="replace"))


def _from_base64(text: str) -> bytes:
    """Wrapped, unpadded and URL-safe forms too. Unlike `base64`, pybase64 releases the GIL."""
    check_size(len(text) * 2 // 3, limits.GENERATED_BYTES)
    with suppress(ValueError):
        return pybase64.b64decode(text, validate=True)
    try:
        plain = text.encode("ascii").translate(_URL_SAFE, b" \t\r\n").rstrip(b"=")
        return pybase64.b64decode(plain + b"=" * (-len(plain) % 4), validate=True)
    except ValueError as error:
        raise MediaError(_("The file's base64 data is cut short or damaged.")) from error


def _from_file(file: Any) -> bytes:
    was_closed = file.closed
    try:
        if isinstance(file, File):
            check_size(file.size, limits.GENERATED_BYTES)
            file.open("rb")
        elif file.seekable():
            file.seek(0)
        data = file.read(limits.GENERATED_BYTES + 1)
    except (OSError, ValueError) as error:
        raise MediaError(_("The file could not be read.")) from error
    finally:
        if was_closed:
            file.close()
    return data.encode(errors="replace") if isinstance(data, str) else data
