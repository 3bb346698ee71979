"""Whole texts as HTML, remembered, since every page load draws the same messages again."""

import sys
from collections import OrderedDict
from threading import Lock

from django.utils.safestring import SafeString

from django_aiui.chat.rendering.markdown.blocks import Splitter
from django_aiui.chat.rendering.markdown.document import Document
from django_aiui.chat.rendering.markdown.options import Options, current_options
from django_aiui.chat.rendering.markdown.renderer import Renderer
from django_aiui.chat.rendering.markdown.text import clean

CACHE_BYTES = 16 * 2**20
_ENTRY_BYTES = 200

_Key = tuple[str, str | None, Options]  # the text, its language if it is code, the options


def render(text: str) -> SafeString:
    """Markdown as safe HTML, to go inside an element of class `aiui-md`."""
    return _cache.html((text, None, current_options()))


def highlight(code: str, language: str | None = "") -> SafeString:
    """A code block, as a fence gets it. Long code and unknown languages stay plain."""
    return _cache.html((code, language or "", current_options()))


def _draw(text: str, language: str | None, options: Options) -> str:
    if language is not None:
        return Renderer(options).code(clean(text), clean(language))
    splitter, document = Splitter(), Document(options)
    for block in splitter.feed(clean(text)) + splitter.finish():
        document.add(block)
    document.resolve()
    return "".join(document.blocks)


class _Cache:
    """Drops the least recently used. `lru_cache` bounds entries, and one may be megabytes."""

    def __init__(self) -> None:
        self._entries: OrderedDict[_Key, tuple[SafeString, int]] = OrderedDict()
        self._bytes = 0
        self._lock = Lock()

    def html(self, key: _Key) -> SafeString:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                return self._entries[key][0]
        html = SafeString(_draw(*key))
        size = sys.getsizeof(key[0]) + sys.getsizeof(html) + _ENTRY_BYTES
        with self._lock:
            if key not in self._entries and size <= CACHE_BYTES // 2:
                self._entries[key] = html, size
                self._bytes += size
            while self._bytes > CACHE_BYTES:
                _, (_, freed) = self._entries.popitem(last=False)
                self._bytes -= freed
        return html


_cache = _Cache()
