"""Finds LaTeX formulas in Markdown, and draws them as MathML.

A dollar sign is more often money than maths, so text that could be either stays text.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from html import unescape
from itertools import accumulate
from threading import Lock
from xml.etree.ElementTree import Element

from cachetools import LRUCache, cached

from django_aiui.chat.rendering.markdown.parser import clean, escape, parse

MAX_FORMULA_CHARS = 3_000
MAX_UNSCROLLED_CHARS = 16  # a longer formula may be wider than a phone, and cannot wrap
MAX_DEPTH = 60

# A formula never holds a backtick, a blank line, a fence or another formula's opening.
_BODY = r"(?:[^\\$`\n]|\$(?!\$)|\\[^%s`\n]|\\?\n(?![ \t>]*+(?:\n|~~~)))++"
_DOLLARS, _BRACKETS, _PARENTHESES = _BODY % "", _BODY % r"\[\]", _BODY % "()"
CANDIDATE = re.compile(
    rf"""
    \$\$ (?<!\$\$\$) (?P<dollars>{_DOLLARS}) \$\$ (?!\$)
    | \\\[ (?P<brackets>{_BRACKETS}) \\\]
    | \\\( (?P<parentheses>{_PARENTHESES}) \\\)
    | \$ (?<![0-9A-Za-z$]\$) (?P<dollar>(?:[^\\$`\n]|\\[^`\n(\[])++) \$ (?![0-9A-Za-z$])
    | \\[\\$]  # an escape, which is skipped
    """,
    re.X,
)
# From the start of a line to a line that only closes it, all in one list item or quote.
_FENCED = re.compile(
    r"([ \t>]*+)(?:\$\$|\\\[).*+(?:\n\1.*+)*\n\1[ \t]*+(?:\\end\{\w+\*?\} *)?(?:\$\$|\\\])"
)
# A block with none of these has no code, link or second line, and need not be parsed twice.
_STRUCTURE = ("\n", "`", "](", "]:", "://", "www.", "@", "<", "\t", "    ", "~~~")
_DELIMITER = re.compile(r"\\[\\$()\[\]]|\$")
_PLACE = re.compile("\ufdd0([0-9]+)\ufdd1")
_PLACE_IN_URL = re.compile("%EF%B7%90([0-9]+)")
_BOUNDARY = re.compile(r"<code[^>]*>[^<]*|<(?!/?(?:em|strong|del|br)\b)[^>]*>")

_CITATION = re.compile(r"[\w ,.'-]*")
_TEX = re.compile(r"\\[A-Za-z%]|[\^_]\{")
_OPERATION = re.compile(r"[\w)\]}!'](?:[\^_=+<>]+|\s[=+<>]+\s)[-(\[{]*\w")
_FUNCTION = re.compile(r"(?<![a-z])(?:sin|cos|tan|log|ln|exp|mod|lim|max|min|det|gcd|d[txyz])\b")
_WORDS = re.compile(r"[^\W\d_]{3}|[^\W\d]{2} \w|\w [^\W\d]{2}|[^\W\x00-\u03ff]|[$€£¥]|\*\*")
# Starts or ends as no formula does.
_CUT_OFF = re.compile(r"[)\]},;:/*?!\"'’”»%]|\.(?!\d)|.*[(\[{\"‘“«]\Z", re.S)
_ENDS_IN_SEPARATOR = re.compile(r"(?<!\^)[,;:/–—-]\Z")
# Every space is beside an operator, and no currency's code such as "US" is at the end.
_ARITHMETIC = re.compile(r"\S++(?:(?<![,;+]) [-+*/=<>] (?![A-Z]{1,2}\Z)\S++)*+(?<=[\w)\]}!'])")
_RANGE = re.compile(r"[\d.,]++[kKmM]?(?:(?: [-/] |[^\w+*/=<>()^])[\d.,]++[kKmM]?)++")

# These can expand exponentially.
_MACRO = re.compile(
    r"\\(?:(?:re)?new(?:command|environment)|def|sideset|DeclareMathOperator)(?![a-zA-Z])"
)
# Environments that the library knows only under one name.
_ALIGNED = re.compile(r"(\\begin|\\end)\{(?:aligned|gathered|(?:gather|eqnarray|multline)\*?)\}")
_ESCAPED_SIGN = re.compile(r"\\(?=[%$&#_])")  # left in by \text
_TOKENS = frozenset({"mi", "mn", "mo", "ms", "mtext"})
_LAYOUT = re.compile(
    "math|m(?:row|frac|sqrt|root|style|padded|phantom|enclose|space|sub|sup|subsup"
    "|under|over|underover|table|tr|td)"
)
# No link, class, style or colour: a formula cannot act, hide text or cover the page.
_ATTRIBUTE = re.compile(
    "accent|accentunder|columnalign|display|displaystyle|fence|form|largeop|linebreak"
    "|linethickness|[lr]space|mathvariant|(?:max|min)size|movablelimits|notation|scriptlevel"
    "|separator|stretchy|symmetric|width"
)
_VALUE = re.compile(r"[a-z -]+|-?[0-9]?(?:\.[0-9]+)?(?:em|ex|pt|px)?")


def find_formulas(source: str) -> Iterator[re.Match[str]]:
    """The formulas of one block. `lastgroup` names the group that holds the TeX."""
    is_one_text = not any(sign in source for sign in _STRUCTURE)
    texts, position = None, 0
    while found := CANDIDATE.search(source, position):
        start, position = found.span()
        if not found.lastgroup:
            continue
        fenced = "\n" in found[0] and _is_fenced(found)
        # Markdown may misread a fenced formula's lines, such as "+ b", so only its start counts.
        end = start if fenced else found.end(found.lastgroup)
        if is_maths(found, fenced=fenced):
            if texts is None and not is_one_text:
                texts = _texts_by_place(source)
            if texts is None or texts.get(start, -1) == texts.get(end):
                yield found
                continue
        position = found.start(found.lastgroup)  # its closing sign may open a formula


def _is_fenced(found: re.Match[str]) -> bool:
    line = found.string.rfind("\n", 0, found.start()) + 1
    return bool(_FENCED.fullmatch(found.string, line, found.end()))


def _texts_by_place(source: str) -> dict[int, int]:
    """For each delimiter, which text it is in: a paragraph's, an item's, a cell's or a link's.

    Those in code and URLs are left out. comrak gives no syntax tree, so each delimiter is
    labelled with its place in the source, and the labels are looked for in the HTML.
    """
    html = parse(_DELIMITER.sub(lambda sign: f"\ufdd0{sign.start()}\ufdd1{sign[0]}", source)) or ""
    in_urls = set(_PLACE_IN_URL.findall(html))
    return {
        int(place): number
        for number, text in enumerate(_BOUNDARY.split(html))
        for place in _PLACE.findall(text)
        if place not in in_urls
    }


def is_maths(found: re.Match[str], *, fenced: bool = False) -> bool:
    """Whether a match of `CANDIDATE` reads as a formula, and not as prices or escaped brackets."""
    if not (kind := found.lastgroup) or len(body := found[kind]) > MAX_FORMULA_CHARS:
        return fenced  # too long to draw, but its backslashes must not be read as escapes
    return _is_maths(kind, body, fenced)


@lru_cache(maxsize=1024)  # the open block is read again at each change
def _is_maths(kind: str, body: str, fenced: bool) -> bool:
    if not (tex := body.strip(" \t\n>" if fenced else None)):
        return False
    before, after = body[0].isspace(), body[-1].isspace()
    if kind == "parentheses":
        return True
    if kind == "brackets":  # \[1\] and \[sic\] are not
        return before or "_" in tex or not _CITATION.fullmatch(tex)
    if fenced:
        return bool(_TEX.search(tex) or _OPERATION.search(tex)) or not _has_words(tex)
    if (kind == "dollar" and before != after) or _CUT_OFF.match(tex):  # $5 or $, ($) or ($)
        return False
    if _TEX.search(tex) or body in ("+", "=", "<", ">"):
        return True
    if not any(map(str.isalnum, tex)) or not _is_balanced(tex):
        return False
    if before or after:  # $ a + b $, but not $$ or $$
        return bool(_OPERATION.search(tex)) and not _has_words(tex)
    if tex[0].isdigit():  # $2 + 2 = 4$, but not $5 or 6$, nor $5-10$
        return bool(_ARITHMETIC.fullmatch(tex)) and not (_has_words(tex) or _RANGE.fullmatch(tex))
    if _OPERATION.search(tex) or (tex.isascii() and tex.isalpha()):  # $PV = nRT$, $ABC$
        return True
    return not (_has_words(tex) or _ENDS_IN_SEPARATOR.search(tex))  # $a, b$, but not ${A}/$


def _has_words(tex: str) -> bool:
    return bool(_WORDS.search(_FUNCTION.sub("+", tex)))


def _is_balanced(tex: str) -> bool:
    """Any bracket closes any other, as in [0, 1)."""
    depths = [0, *accumulate((sign in "([{") - (sign in ")]}") for sign in tex)]
    return min(depths) == depths[-1] == 0


# The open block's formulas are drawn again at each change. The size counts characters.
@cached(LRUCache(4_000_000, lambda html: len(html or "") + MAX_FORMULA_CHARS), lock=Lock())
def mathml(tex: str, display: bool) -> str | None:
    """None for a formula that cannot be drawn."""
    from latex2mathml.converter import convert_to_element

    if _MACRO.search(tex):
        return None
    tex = _ALIGNED.sub(r"\1{align*}", tex)
    if display and "\\\\" in tex and "\\begin" not in tex and "\\substack" not in tex:
        tex = rf"\displaylines{{{tex}}}"  # browsers break a formula only between a table's rows
    try:
        math = _serialise(convert_to_element(tex, display="block" if display else "inline"), 0)
    except Exception:  # its errors share no base class, and bad input also raises built-in ones
        return None
    if not display and len(tex) <= MAX_UNSCROLLED_CHARS:
        return math
    kind = "aiui-math" if display else "aiui-math-inline"
    return f'<span class="{kind}" dir="ltr" tabindex="0">{math}</span>'


def _serialise(element: Element, depth: int) -> str:
    """The library's own serialiser leaves the text of a formula unescaped."""
    if depth > MAX_DEPTH:
        raise RecursionError
    tag = element.tag
    if tag in _TOKENS and not len(element):
        content = element.text or ""
        if not content.isalnum():
            content = escape(clean(_ESCAPED_SIGN.sub("", unescape(content))))
    else:
        tag = tag if _LAYOUT.fullmatch(tag) else "mrow"
        content = "".join([_serialise(child, depth + 1) for child in element])
    attributes = ""
    for name, value in element.items():
        if _ATTRIBUTE.fullmatch(name) and _VALUE.fullmatch(value):
            attributes += f' {name}="{value}"'
    return f"<{tag}{attributes}>{content}</{tag}>"
