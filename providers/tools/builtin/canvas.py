"""A picture with smooth edges, and text that fits where it is put."""

import io
import os
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import groupby
from pathlib import Path

import font_roboto
from PIL import Image, ImageDraw, ImageFont

Point = tuple[float, float]

WIDTH, MARGIN = 1200, 40
TEXT, LINE = 20, 26
"""The size of a label, and the height of a line of it."""
INK, MUTED, GRID = "#1f2937", "#5b6472", "#e5e7eb"
COLOURS = (
    *("#2f6fde", "#f08c1e", "#1f9e78", "#d6455d", "#8659d6"),
    *("#3bb4d8", "#b5a21c", "#e07cc0", "#8c5a3c", "#7b8794"),
)
_SCALE = 2
"""Pillow's shapes have no anti-aliasing, so they are drawn large and then reduced."""


def _pieces(text: str, size: int) -> list[tuple[ImageFont.FreeTypeFont, str]]:
    return [(load_font(file or PACKAGED, size * _SCALE), piece) for file, piece in font_runs(text)]


def measure(text: str, size: int = TEXT) -> float:
    return sum(font.getlength(piece) for font, piece in _pieces(text, size)) / _SCALE


def _fitting(text: str, width: float, size: int, ending: str = "") -> int:
    ends = range(1, len(text) + 1)
    return bisect_right(ends, width, key=lambda end: measure(text[:end] + ending, size))


def shorten(text: str, width: float, size: int = TEXT) -> str:
    if measure(text, size) <= width:
        return text
    return text[: _fitting(text, width, size, "…")].rstrip() + "…"


def wrap(text: str, width: float, size: int = TEXT) -> list[str]:
    """On one line, or on two of which the second may be shortened."""
    if measure(text, size) <= width:
        return [text]
    end = _fitting(text, width, size)
    first = text[: end + 1].rpartition(" ")[0] or text[:end]
    return [first, shorten(text[len(first) :].lstrip(), width, size)]


class Canvas:
    def __init__(self, height: float, title: str) -> None:
        lines = wrap(title, WIDTH - 2 * MARGIN, 30) if title else []
        self.top: float = MARGIN + 40 * len(lines) + (16 if lines else 0)
        """Where the free space starts."""
        self.height = round(self.top + height)
        self.undrawn: set[str] = set()
        """Text for which the machine has no font."""
        self._image = Image.new("RGB", (WIDTH * _SCALE, self.height * _SCALE), "white")
        self._draw = ImageDraw.Draw(self._image)
        for row, line in enumerate(lines):
            self.text((MARGIN, MARGIN + 14 + 40 * row), line, size=30)

    def text(
        self, at: Point, text: str, align: float = 0, *, size: int = TEXT, colour: str = INK
    ) -> None:
        """Centred on `at`'s height. `align` runs from 0 (it starts there) to 1 (it ends there)."""
        self.undrawn.update(piece for file, piece in font_runs(text) if file is None)
        x, baseline = (at[0] - align * measure(text, size)) * _SCALE, (at[1] + size * 0.36) * _SCALE
        for font, piece in _pieces(text, size):
            self._draw.text((x, baseline), piece, colour, font, anchor="ls")
            x += font.getlength(piece)

    def line(self, points: Sequence[Point], colour: str, width: float = 1) -> None:
        self._draw.line(_scaled(points), colour, round(width * _SCALE), joint="curve")

    def box(self, corner: Point, opposite: Point, colour: str) -> None:
        (left, right), (top, bottom) = map(sorted, zip(corner, opposite, strict=True))
        self._draw.rectangle(_scaled([(left, top), (right, bottom)]), colour)

    def dot(self, at: Point, radius: float, colour: str) -> None:
        self._draw.circle(_scaled([at])[0], radius * _SCALE, colour)

    def wedge(self, at: Point, radius: float, start: float, end: float, colour: str) -> None:
        box = _scaled([(at[0] - radius, at[1] - radius), (at[0] + radius, at[1] + radius)])
        self._draw.pieslice(box, start, end, colour)

    def png(self) -> bytes:
        file = io.BytesIO()
        self._image.reduce(_SCALE).save(file, "PNG", compress_level=3)
        return file.getvalue()


def _scaled(points: Sequence[Point]) -> list[Point]:
    return [(x * _SCALE, y * _SCALE) for x, y in points]


_FOLDERS = (
    "/usr/share/fonts",
    "/usr/local/share/fonts",
    "~/.local/share/fonts",
    "~/.fonts",
    "/System/Library/Fonts",
    "/Library/Fonts",
    "%WINDIR%/Fonts",
)
_PREFERRED = (
    "notosans-regular",
    "segoeui",
    "helvetica",
    "arial",
    "dejavusans",
    "arial unicode",
    "roboto-regular",
)
_STYLED = ("bold", "italic", "oblique", "light", "thin", "black", "mono", "serif", "lastresort")
PACKAGED: str = font_roboto.font_files["Roboto"]
"""Latin, Greek and Cyrillic, for a slim container, which has no fonts."""
_PROBE_SIZE = 12


@lru_cache(maxsize=64)
def load_font(file: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, size)


@lru_cache(maxsize=1024)
def font_runs(text: str) -> list[tuple[str | None, str]]:
    """The text in pieces, each with a font that has it, or None. Pillow tries only one font."""
    letters = set(text)
    # One font for all of it keeps joined letters and right-to-left order intact.
    for file in sorted({_file_for(letter) or PACKAGED for letter in letters}, key=_rank):
        if all(_has(file, letter) for letter in letters):
            return [(file, text)]
    return [(file, "".join(piece)) for file, piece in groupby(text, _file_for)]


@cache
def _files() -> list[str]:
    found = [
        str(file)
        for folder in _FOLDERS
        for file in Path(os.path.expandvars(os.path.expanduser(folder))).rglob("*")
        if file.suffix.lower() in (".ttf", ".otf", ".ttc")
    ]
    return sorted([*found, PACKAGED], key=_rank)


def _rank(file: str) -> tuple[int, bool, bool, str]:
    name = Path(file).stem.lower()
    place = _PREFERRED.index(name) if name in _PREFERRED else len(_PREFERRED)
    return place, any(word in name for word in _STYLED), "sans" not in name, name


_useful: list[str] = []
"""Fonts that had an earlier character, and so are likely to have the next."""
_misses: Counter[int] = Counter()
"""Failed searches of all fonts in each block of Unicode, which soon show a script to be absent."""


@lru_cache(maxsize=8192)
def _file_for(letter: str) -> str | None:
    block = ord(letter) // 256
    for file in (*_files()[:1], *_useful, *(_files() if _misses[block] < 2 else ())):
        if _has(file, letter):
            if file not in _useful:
                _useful.append(file)
            return file
    _misses[block] += 1
    return None


@lru_cache(maxsize=8192)
def _has(file: str, letter: str) -> bool:
    """A font draws the same box for every character that it lacks."""
    probe = _probe(file)
    return probe is not None and (letter == " " or _shape(probe[0], letter) != probe[1])


@lru_cache(maxsize=32)
def _probe(file: str) -> tuple[ImageFont.FreeTypeFont, bytes] | None:
    try:
        font = load_font.__wrapped__(file, _PROBE_SIZE)
        font = font.font_variant(layout_engine=ImageFont.Layout.BASIC)
        return font, _shape(font, "\U0010ffff")
    except OSError:  # Bitmap fonts, such as colour emoji, come in one size only.
        return None


def _shape(font: ImageFont.FreeTypeFont, letter: str) -> bytes:
    return bytes(font.getmask(letter))
