"""Finds, among the machine's fonts, one that has each character. Pillow tries only one."""

import os
from collections import Counter
from functools import cache, lru_cache
from itertools import groupby
from pathlib import Path

import font_roboto
from PIL import ImageFont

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
def load(file: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, size)


@lru_cache(maxsize=1024)
def runs(text: str) -> list[tuple[str | None, str]]:
    """The text in pieces, each with its font's file, or None if no font has it."""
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
"""Vain searches of all fonts in each block of Unicode, which soon show a script to be absent."""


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
        font = load.__wrapped__(file, _PROBE_SIZE)
        font = font.font_variant(layout_engine=ImageFont.Layout.BASIC)
        return font, _shape(font, "\U0010ffff")
    except OSError:  # Bitmap fonts, such as colour emoji, come in one size only.
        return None


def _shape(font: ImageFont.FreeTypeFont, letter: str) -> bytes:
    return bytes(font.getmask(letter))
