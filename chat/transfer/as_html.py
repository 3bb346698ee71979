"""The shown branch as one HTML file, which runs nothing and requests nothing."""

import re
from collections.abc import Iterator
from pathlib import Path

from django.contrib.staticfiles import finders
from django.template.loader import render_to_string
from django.utils.html import escape
from django.utils.safestring import SafeString
from django.utils.translation import gettext as _

from django_aiui.chat.messages.parts import ChatMessage, ElementPart, ToolPart
from django_aiui.chat.models import Session
from django_aiui.chat.rendering import render_message
from django_aiui.chat.transfer import reading
from django_aiui.media import sniffing, store
from django_aiui.media.limits import MediaError
from django_aiui.media.models import Attachment
from django_aiui.media.shapes import settled

STYLES = ("aiui/messages.css", "aiui/cards.css", "aiui/elements.css", "aiui/markdown.css")
NOT_IN_BROWSERS = ("image/heic", "image/tiff")

_MESSAGES = SafeString("<!-- messages -->")
# Rendered text has no bare "<", nor an attribute a bare quote, so this finds only real tags.
_ADDRESS = re.compile(r'<(a|img|audio|video)\b([^<>]*?) (?:href|src)="([^"]*)"([^<>]*)>')
_ALT = re.compile(r' alt="([^"]*)"')


def html_chunks(session: Session, origin: str) -> Iterator[bytes]:
    """Links to pages of this site are made to start with `origin`."""
    styles = "".join(Path(str(finders.find(name))).read_text("utf-8") for name in STYLES)
    values = {"session": session, "styles": SafeString(styles), "messages": _MESSAGES}
    head, _mark, foot = render_to_string("aiui/export/session.html", values).partition(_MESSAGES)
    embedder = _Embedder(session, origin)
    yield head.encode()
    for message in reading.shown_messages(session):
        yield from embedder.message(message)
    yield foot.encode()


class _Embedder:
    def __init__(self, session: Session, origin: str) -> None:
        self._files = {str(row.pk): row for row in reading.files_of(session)}
        self._origin = escape(origin)
        self._urls = reading.stored_url_pattern()
        self._inside: set[str] = set()
        """Files that the page has already, so that a link in some text need not repeat them."""

    def message(self, message: ChatMessage) -> Iterator[bytes]:
        self._prepare(message)
        html, done = render_message(message, readonly=True), 0
        for tag in _ADDRESS.finditer(html):
            yield html[done : tag.start()].encode()
            yield from self._tag(tag[1], tag[2] + tag[4].removesuffix("/"), tag[3])
            done = tag.end()
        yield f"{html[done:]}\n".encode()

    def _prepare(self, message: ChatMessage) -> None:
        self._inside.update(upload["id"] for upload in message.attachments)
        for card in message.each(ToolPart):
            card.elements = []  # Its thumbnails would hold each image a second time.
        for part in message.each(ElementPart):
            element = part.element = settled(part.element)
            if pk := element.get("attachment_id"):
                self._inside.add(pk)
                if element["type"] == "pdf":
                    element["type"] = "file"
                if row := self._files.get(pk):
                    element["url"] = row.url
                    element.pop("preview_url", None)
                else:
                    element["error"] = _("The file has been deleted.")
            elif not element.get("url", "data:").startswith("data:"):
                element["on_click"] = True

    def _tag(self, name: str, attributes: str, url: str) -> Iterator[bytes]:
        stored = self._urls.search(url)
        row = self._files.get(stored[1]) if stored else None
        if name == "a" and 'data-action="zoom"' in attributes:
            # Browsers open no `data:` URL from a link, and the image is right inside it.
            yield f"<a{attributes}>".encode()
        elif row and name == "a":
            yield from self._download(attributes, row)
        elif row:
            yield from self._media(name, attributes, row)
        elif name == "a" or url.startswith("data:"):
            address = "href" if name == "a" else "src"
            yield f'<{name}{attributes} {address}="{self._absolute(url)}">'.encode()
        elif name == "img":
            alt = _ALT.search(attributes)
            link = f'<a href="{self._absolute(url)}" rel="noreferrer">{alt[1] if alt else url}</a>'
            yield link.encode()
        else:
            yield f"<{name}{attributes}>".encode()

    def _absolute(self, url: str) -> str:
        return self._origin + url if url.startswith("/") and not url.startswith("//") else url

    def _download(self, attributes: str, row: Attachment) -> Iterator[bytes]:
        is_card = " download=" in attributes
        chunks = reading.bytes_in(row) if is_card or str(row.pk) not in self._inside else None
        self._inside.add(str(row.pk))
        if not is_card:
            attributes += f' download="{escape(row.filename)}"'
        return _holding(f"<a{attributes}", "href", sniffing.UNKNOWN, chunks)

    def _media(self, name: str, attributes: str, row: Attachment) -> Iterator[bytes]:
        if row.content_type not in NOT_IN_BROWSERS:
            return _holding(f"<{name}{attributes}", "src", row.content_type, reading.bytes_in(row))
        try:
            preview = iter([store.rendition(row, "preview")])
        except (FileNotFoundError, MediaError):
            preview = None
        return _holding(f"<{name}{attributes}", "src", "image/webp", preview)


def _holding(
    start: str, address: str, content_type: str, chunks: Iterator[bytes] | None
) -> Iterator[bytes]:
    """A tag whose address is the file itself, or that has none."""
    if chunks is None:
        yield f"{start}>".encode()
        return
    yield f'{start} {address}="data:{content_type};base64,'.encode()
    yield from reading.as_base64(chunks)
    yield b'">'
