"""What the writer and the reader of the JSON export agree on.

Messages and files are numbered from 1. With no key or URL of the site in it, a document
means the same everywhere, and has no way to name anybody's rows.
"""

import re
from collections.abc import Callable

FORMAT = "django-aiui-session"
VERSION = 1

_OPENING = "{{file:"
_MARK = re.compile(r"\{\{file:(?::|([0-9]{1,9})\}\})")


def with_marks(text: str, urls: re.Pattern[str], number_of: Callable[[str], int | None]) -> str:
    """`text` with `{{file:3}}` for the URL of the third file, and `{{file::` for `{{file:`."""

    def mark(url: re.Match[str]) -> str:
        number = number_of(url[1])
        return f"{_OPENING}{number}}}}}" if number else url[0]

    return urls.sub(mark, text.replace(_OPENING, f"{_OPENING}:"))


def with_urls(text: str, url_of: Callable[[int], str]) -> str:
    return _MARK.sub(lambda mark: url_of(int(mark[1])) if mark[1] else _OPENING, text)
