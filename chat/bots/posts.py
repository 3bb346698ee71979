"""Styled text, cut into posts that fit a platform.

Styles travel beside the text, never in it. So no text can turn into markup, and a cut cannot
leave a code block open.
"""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Literal

Style = Literal["bold", "italic", "strike", "code", "block"]

MAX_STYLES = 100
"""In one post. Telegram drops any further ones."""
BREAKS = ("\n\n", "\n", ". ", "。", " ")


@dataclass(frozen=True)
class Span:
    text: str
    styles: frozenset[Style] = frozenset()
    """`code` is inline code and `block` a code block. Neither comes with another style."""
    language: str = ""
    url: str = ""
    """Set when the text is a link's address."""


@dataclass(frozen=True)
class Button:
    label: str
    value: str
    """At most 64 bytes, to be handed back as `Incoming.pressed`."""


@dataclass
class Post:
    spans: list[Span]
    buttons: list[Button] = field(default_factory=list)
    """A platform may leave them out: the text says what to type instead."""

    @property
    def text(self) -> str:
        return "".join(span.text for span in self.spans)


def code_block(text: str, language: str = "") -> Span:
    return Span(text, frozenset({"block"}), language)


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def split(spans: list[Span], length: int) -> list[Post]:
    """Posts of at most `length` UTF-16 units, cut at the widest break that is near the end."""
    text = "".join(span.text for span in spans)
    starts = [0, *accumulate(len(span.text) for span in spans)]

    def between(start: int, end: int) -> Iterator[tuple[int, Span]]:
        for index in range(bisect_right(starts, start) - 1, len(spans)):
            if starts[index] >= end:
                return
            first = max(start, starts[index])
            if piece := text[first : min(end, starts[index + 1])]:
                yield first, replace(spans[index], text=piece)

    posts, start = [], 0
    while start < len(text):
        if text[start] == "\n":
            start += 1
            continue
        window = text[start : start + length].encode("utf-16-le")[: 2 * length]
        end = start + len(window.decode("utf-16-le", "ignore"))
        end = _within_styles(between(start, end), end)
        if end < len(text):
            end = _last_break(text, start, end)
        if (kept := text[start:end].rstrip("\n")).strip():
            posts.append(Post([span for _at, span in between(start, start + len(kept))]))
        start = end
    return posts


def _within_styles(spans: Iterator[tuple[int, Span]], end: int) -> int:
    count = 0
    for at, span in spans:
        count += len(span.styles) + bool(span.url)
        if count > MAX_STYLES:
            return at
    return end


def _last_break(text: str, start: int, end: int) -> int:
    for mark in BREAKS:
        if (at := text.rfind(mark, (start + end) // 2, end)) >= 0:
            return at + len(mark)
    return end
