"""Where the Markdown that models write differs from GitHub's.

The source is marked with noncharacters before comrak reads it, and `unmark` puts back what was
written. So the rules here need not know where code is: a mark that lands in code is undone there.
"""

import re
from functools import cache
from typing import NamedTuple

from django_aiui.chat.rendering.markdown.formulas import CANDIDATE, find_formulas, is_maths
from django_aiui.chat.rendering.markdown.parser import MAX_COLUMNS

_INERT = "\ufdd2"  # breaks up the syntax that it stands in
_TILDE = "\ufdd3"
_PIPE = "\ufdd4"
FORMULA = "\ufdd0(?P<formula>[0-9]+)\ufdd1"
LINE_BREAK = f"&lt;{_INERT}[bB][rR] ?/?&gt;"

# A mark that is written as an entity.
FORGED_MARK = re.compile(r"&(?=#(?:[xX]0*+[fF][dD][dD][0-4]|0*+(?:6497[6-9]|64980));)")
_CJK_STOPS = "，。、；：！？（）「」"

# Each rule: a quick test, the pattern, its replacement.
_RULES = [
    ("&#", FORGED_MARK, f"&{_INERT}"),
    ("<", re.compile(r"<(?<!\\<)(?=[bB][rR] ?/?>)"), f"<{_INERT}"),
    # A tag that starts a line would turn off Markdown down to the next blank line.
    ("<", re.compile(r"^([-+*>.)0-9 \t]*+)<", re.M), rf"\1{_INERT}<"),
    # A footnote would be taken for a link definition, and vanish.
    ("[^", re.compile(r"\[(?=\^[^\[\]\n]*+\]:)"), f"{_INERT}["),
    # "20~30 or 40~50" is not struck through.
    ("~", re.compile(r"~(?<![~\\]~)(?!~)"), _TILDE),
    # Chinese and Japanese put no space after a URL.
    (
        "://",
        re.compile(rf"(http(?<![(<]http)(?<!\]: http)s?://[^\s<>{_CJK_STOPS}]*+)([{_CJK_STOPS}]?)"),
        lambda url: f"{url[1]}<{_INERT}{_INERT}{url[2]}" if url[2] else url[0],
    ),
]

_TABLE = re.compile(r"^.*+\n[ \t>]*+(?=.*\|)([|: ]*+-[-|: \t]*+)$(?:\n[^|\n]*+\|.*+)*+", re.M)
_ROW_START = r"^(?:[ \t>]|[-+*] |[0-9]++[.)] )*+\|?+"
_SEPARATOR = re.compile(r"(?<!\\)\|(?![ \t]*+$)")
_CODE_SPAN = re.compile(r"(?<![`\\])(`{1,3}+)(?!`).{1,500}?(?<!`)\1(?!`)")


class Formula(NamedTuple):
    source: str
    tex: str
    display: bool


def mark(source: str) -> tuple[str, list[Formula]]:
    """The source for comrak, and the formulas that `FORMULA` stands for in it."""
    for sign, pattern, replacement in _RULES:
        if sign in source:
            source = pattern.sub(replacement, source)  # type: ignore[call-overload]
    if "|" in source:
        source = _TABLE.sub(_fit_rows, source)
    if "$" not in source and "\\" not in source:
        return source, []
    formulas: list[Formula] = []
    marked, done = "", 0
    for found in find_formulas(source):
        marked += f"{source[done : found.start()]}\ufdd0{len(formulas)}\ufdd1"
        formulas.append(_formula(found))
        done = found.end()
    return marked + source[done:], formulas


def unmark(text: str) -> str:
    """For marked source, and for the HTML made from it."""
    text = text.replace(f"&lt;{_INERT}{_INERT}", "").replace(f"<{_INERT}{_INERT}", "")
    return text.replace(_INERT, "").replace(_TILDE, "~").replace(_PIPE, "|")


def unmark_url(url: str) -> str:
    return url.replace("%EF%B7%92", "").replace("%EF%B7%93", "~").replace("%EF%B7%94", "%7C")


def _formula(found: re.Match[str]) -> Formula:
    written = unmark(found[0])
    if "\n" in written:  # its lines start with the indent and the ">" of the blocks around it
        line = found.string[found.string.rfind("\n", 0, found.start()) + 1 : found.start()]
        written = re.sub(rf"\n(?:[ \t]*>){{0,{line.count('>')}}}[ \t]*", "\n", written)
    width = 1 if found.lastgroup == "dollar" else 2
    return Formula(written, written[width:-width].strip(), found[0][:2] in ("$$", r"\["))


def _fit_rows(table: re.Match[str]) -> str:
    """comrak drops the cells that a row has too many, so mark the pipes that are not separators."""
    columns = table[1].strip("| \t").count("|") + 1
    if columns > MAX_COLUMNS:
        return table[0]
    return _long_row(columns).sub(lambda row: _fit_row(row, columns), table[0])


@cache
def _long_row(columns: int) -> re.Pattern[str]:
    return re.compile(rf"({_ROW_START})((?:[^|\n]*+\|){{{columns}}}[ \t]*+\S.*+)", re.M)


def _fit_row(row: re.Match[str], columns: int) -> str:
    """First the pipes in code and formulas; then the last cell takes what is still left over."""
    start, cells = row.groups()
    if len(_SEPARATOR.findall(cells)) < columns:  # the others are escaped
        return row[0]
    joined = _CODE_SPAN.sub(lambda code: _SEPARATOR.sub(_PIPE, code[0]), cells)
    joined = CANDIDATE.sub(lambda m: _SEPARATOR.sub(_PIPE, m[0]) if is_maths(m) else m[0], joined)
    if len(_SEPARATOR.findall(joined)) >= columns - 1:
        cells = joined
    if row.start() == 0:  # a head that is still too long makes no table, and loses nothing
        return start + cells
    pieces = _SEPARATOR.split(cells)
    return start + "|".join([*pieces[: columns - 1], _PIPE.join(pieces[columns - 1 :])])
