r"""Where the Markdown that models write differs from GitHub's.

The source is marked with noncharacters before comrak reads it. Every mark can be undone,
so nothing here needs to know where code is: a mark that lands in code is undone there.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from django_aiui.chat.rendering.markdown.text import escape

_INERT = "\ufdd2"  # breaks up the syntax that it stands in
_TILDE = "\ufdd3"
FORMULA = "\ufdd0(?P<formula>[0-9]+)\ufdd1"
LINE_BREAK = f"&lt;{_INERT}[bB][rR] ?/?&gt;"

_FORGED_MARK = re.compile(r"&(?=#(?:[xX]0*+[fF][dD][dD][0-3]|0*+6497[6-9]);)")  # as an entity
_CJK_STOPS = "，。、；：！？（）「」"

# Each rule: a quick test, the pattern, its replacement.
_RULES = [
    ("&#", _FORGED_MARK, f"&{_INERT}"),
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

# A formula never holds a backtick, a blank line or a fence, so it cannot run into code.
_BODY = r"(?:[^\\$`\n]|\$(?!\$)|\\[^%s`\n]|\\?\n(?![ \t>]*+(?:\n|~~~)))++"
_DOLLARS, _BRACKETS, _PARENTHESES = _BODY % "", _BODY % r"\[\]", _BODY % "()"
_MATHS = re.compile(
    rf"""
    `[^`\n]++` | https?://[^\s<|]++ | \]\([^\s)]*+  # skipped: code and URLs
    | \$\$ (?P<dollars>{_DOLLARS}) \$\$
    | \\\[ (?P<brackets>{_BRACKETS}) \\\]
    | \\\( (?P<parentheses>{_PARENTHESES}) \\\)
    | \$ (?<![0-9A-Za-z$]\$) (?P<dollar>(?:[^\\$`\n]|\\[^`\n])++) \$ (?![0-9A-Za-z])
    | \\[\\$]  # skipped: escapes
    """,
    re.X,
)
_TEX = re.compile(r"\\[A-Za-z]|[\^_{=]")
_WORDS = re.compile(r"\s[^\W\d]{2}|[^\W\x00-\u03ff]|\*\*| \| ")
_CITATION = re.compile(r"[\w ,.'-]*")
_LINE = re.compile(r"(\n[ \t>]*)")


class Formula(NamedTuple):
    """One line of a formula's source. The first line carries all of the TeX."""

    source: str
    tex: str = ""
    display: bool = False


def mark(source: str) -> tuple[str, list[Formula]]:
    formulas: list[Formula] = []
    if "$" in source or "\\" in source:
        source = _lift_formulas(source, formulas)
    for sign, pattern, replacement in _RULES:
        if sign in source:
            source = pattern.sub(replacement, source)  # type: ignore[call-overload]
    return source, formulas


def without_marks(source: str) -> str:
    """For source that comrak reads unmarked."""
    return _FORGED_MARK.sub("&amp;", source)


def unmark(html: str, formulas: Sequence[Formula]) -> str:
    """Put back what was written."""
    if "\ufdd0" in html:
        html = re.sub(FORMULA, lambda found: escape(formulas[int(found[1])].source), html)
    return html.replace(f"&lt;{_INERT}{_INERT}", "").replace(_INERT, "").replace(_TILDE, "~")


def unmark_url(url: str) -> str:
    return url.replace("%EF%B7%93", "~").replace("%EF%B7%92", "")


def _lift_formulas(source: str, formulas: list[Formula]) -> str:
    def place(formula: Formula) -> str:
        formulas.append(formula)
        return f"\ufdd0{len(formulas) - 1}\ufdd1"

    pieces, done, position = [], 0, 0
    while found := _MATHS.search(source, position):
        position = found.end()
        if not (kind := found.lastgroup):
            continue
        if not _is_maths(kind, found[kind]):
            position -= 1  # its last "$" may open a formula
            continue
        # Line breaks and indents stay, since they hold a list item or a quote together.
        first, *rest = _LINE.split(found[0])
        tex = _LINE.sub("\n", found[kind]).strip()
        pieces += [source[done : found.start()]]
        pieces += [place(Formula(first, tex, kind in ("dollars", "brackets")))]
        pieces += [part if part[:1] in "\n" else place(Formula(part)) for part in rest]
        done = position
    return "".join([*pieces, source[done:]])


def _is_maths(kind: str, tex: str) -> bool:
    if not tex.strip(" \t\n>"):
        return False
    if kind == "brackets":  # \[1\] and \[sic\] are escaped brackets
        return not _CITATION.fullmatch(tex) or tex[0] == " " or "_" in tex
    if kind != "dollar":
        return True
    if tex[0].isspace() or tex[-1].isspace():
        return tex[0] == tex[-1] and bool(_TEX.search(tex))
    is_price = tex[0].isdigit() and _WORDS.search(tex) and not _TEX.search(tex)
    return not is_price
