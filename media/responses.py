"""The file in a Django response, which a tool gets by calling one of the site's views."""

import io
from email.header import decode_header, make_header
from email.message import Message

from django.http import HttpResponse, StreamingHttpResponse
from django.utils.translation import gettext as _

from django_aiui.media import limits
from django_aiui.media.limits import MediaError, check_size
from django_aiui.media.sniffing import signature_type

Response = HttpResponse | StreamingHttpResponse

_READ_AS_TEXT = ("text/html", "text/plain", "application/json")


def holds_file(response: Response) -> bool:
    """As against a page, some JSON, a redirect or an error, which the model should read."""
    if response.status_code != 200:
        return False
    if isinstance(response, StreamingHttpResponse) or "Content-Disposition" in response:
        return True
    if _headers(response).get_content_type() not in _READ_AS_TEXT:
        return True
    # A response that was given no type calls itself HTML.
    return getattr(response, "is_rendered", True) and bool(signature_type(response.content))


def properties(response: Response) -> dict[str, str]:
    headers = _headers(response)
    return {"name": headers.get_filename(""), "mime_type": headers.get_content_type()}


def body(response: Response) -> bytes:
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
