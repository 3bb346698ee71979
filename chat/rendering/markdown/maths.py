"""LaTeX as MathML."""

import re
from html import unescape
from xml.etree.ElementTree import Element

from django_aiui.chat.rendering.markdown.caching import remembered
from django_aiui.chat.rendering.markdown.text import clean, escape

MAX_FORMULA_CHARS = 3_000
MAX_DEPTH = 60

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


@remembered(megabytes=4)  # a draft draws its formulas again at each change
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
    return f'<span class="aiui-math" tabindex="0">{math}</span>' if display else math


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
