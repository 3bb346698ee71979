"""Turns base64, data URLs, Python objects and Django responses into a file's bytes."""

import io
import re
from contextlib import suppress
from email.header import decode_header, make_header
from email.message import Message
from typing import Any
from urllib.parse import unquote_to_bytes

import pybase64
from django.core.files import File
from django.http import HttpResponse, StreamingHttpResponse
from django.utils.translation import gettext as _

from django_aiui.media import images, limits
from django_aiui.media.limits import MediaError, check_size
from django_aiui.media.sniffing import signature_type

DATA_URL = re.compile(r"\s*data:([\w.+-]+/[\w.+-]+)?((?:;[^,;]{1,100}){0,5}),", re.IGNORECASE)

_URL_SAFE = bytes.maketrans(b"-_", b"+/")
Response = HttpResponse | StreamingHttpResponse

_READ_AS_TEXT = ("text/html", "text/plain", "application/json")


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
        case HttpResponse() | StreamingHttpResponse():
            return _from_response(source)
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


def holds_file(response: Response) -> bool:
    """False for a page, JSON, a redirect or an error, which the model should read."""
    if response.status_code != 200:
        return False
    if isinstance(response, StreamingHttpResponse) or "Content-Disposition" in response:
        return True
    if _headers(response).get_content_type() not in _READ_AS_TEXT:
        return True
    # Django labels a response with no content type as HTML.
    return getattr(response, "is_rendered", True) and bool(signature_type(response.content))


def response_properties(response: Response) -> dict[str, str]:
    headers = _headers(response)
    return {"name": headers.get_filename(""), "mime_type": headers.get_content_type()}


def _from_response(response: Response) -> bytes:
    data = io.BytesIO()
    try:
        for chunk in response.render() if hasattr(response, "render") else response:
            data.write(chunk)
            check_size(data.tell(), limits.GENERATED_BYTES)
    except (OSError, ValueError) as error:
        raise MediaError(_("The file could not be read.")) from error
    finally:
        # The response's own `close` would signal the end of a request.
        if close := getattr(getattr(response, "file_to_stream", None), "close", None):
            close()
    return data.getvalue()


def _headers(response: Response) -> Message:
    headers = Message()
    for name in ("Content-Type", "Content-Disposition"):
        # Django MIME-encodes a header that holds more than Latin-1.
        headers[name] = str(make_header(decode_header(response.get(name, ""))))
    return headers
