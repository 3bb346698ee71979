"""Calls comrak, and keeps from it the inputs that make it slow or crash it."""

import re
from functools import cache
from itertools import accumulate

import comrak

MAX_DEPTH = 100  # browsers flatten what is nested much deeper
MAX_COLUMNS = 200

# What HTML cannot carry, and the noncharacters that this package uses as marks.
_UNFIT = re.compile("[\0\ud800-\udfff\ufdd0-\ufdd4]")

# A pattern that starts with a line break is searched for far sooner than one that starts with "^".
_DEEP_LINE = re.compile(r"\n(?:[ \t]*+(?:>|[-+*][ \t]|[0-9]++[.)][ \t])){40}(?![-* \t]*$)", re.M)
_DELIMITER_ROW = re.compile(r"^[ \t>|:]*+-[-|: \t]*+$", re.M)
# comrak recurses for each e-mail address in a line, until the process dies. An entity may be "@".
_MANY_ADDRESSES = re.compile(r"^(?:[^@&\n]*+[@&]){100}", re.M)
_MANY_PARENTHESES = re.compile(r"(?<!\S)(?:[^\s)]*+\)){100}")  # quadratic at the end of a URL
_NESTING_TAG = re.compile(r"<(/?)(?:em|strong|del|li|ul|ol|blockquote)\b")

_RENDER = comrak.RenderOptions()
_RENDER.escape = _RENDER.compact_html = _RENDER.hardbreaks = True


def clean(text: str) -> str:
    """Every text passes here first."""
    if text.isprintable():
        return text
    return _UNFIT.sub("\ufffd", text.replace("\r\n", "\n").replace("\r", "\n"))


def escape(text: str) -> str:
    """Escape exactly as comrak does, so that equal text is equal HTML."""
    return (
        text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace('"', "&quot;")
    )


def parse(source: str) -> str | None:
    """comrak's HTML, with raw HTML escaped; None if the text is nested beyond reason."""
    if len(source) < MAX_DEPTH:
        return comrak.render_markdown(source, _extensions(True, True), None, _RENDER)
    if _DEEP_LINE.search("\n" + source) or (">" in source and ">" * 40 in source):
        return None
    extensions = _extensions(_wants_autolinks(source), _tables_fit(source))
    html = comrak.render_markdown(source, extensions, None, _RENDER)
    return None if _is_too_deep(html) else html


@cache
def _extensions(autolinks: bool, tables: bool) -> comrak.ExtensionOptions:
    extensions = comrak.ExtensionOptions()
    extensions.strikethrough = extensions.tasklist = extensions.cjk_friendly_emphasis = True
    extensions.autolink, extensions.table = autolinks, tables
    return extensions


def _wants_autolinks(source: str) -> bool:
    """Looking for them takes comrak longer than the rest of a paragraph does."""
    if "@" in source or "&" in source:
        if source.count("@") + source.count("&") > 100 and _MANY_ADDRESSES.search(source):
            return False
    elif "://" not in source and "www." not in source:
        return False
    return source.count(")") < 100 or not _MANY_PARENTHESES.search(source)


def _tables_fit(source: str) -> bool:
    """Short rows are padded, so a wide header could make far more cells than there is text."""
    if "|" not in source:
        return True
    limit = min(MAX_COLUMNS, 2 * len(source) // max(source.count("\n"), 1))
    return source.count("|") <= limit or all(
        row.count("|") <= limit for row in _DELIMITER_ROW.findall(source)
    )


def _is_too_deep(html: str) -> bool:
    if len(html) < 9 * MAX_DEPTH or html.count("</") <= MAX_DEPTH:  # "<em></em>" is the shortest
        return False
    steps = (-1 if closing else 1 for closing in _NESTING_TAG.findall(html))
    return max(accumulate(steps), default=0) > MAX_DEPTH
