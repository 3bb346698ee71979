"""One block as HTML."""

import re
from collections.abc import Sequence
from html import unescape

from django_aiui.chat.rendering.markdown import links
from django_aiui.chat.rendering.markdown.blocks import Block
from django_aiui.chat.rendering.markdown.code import LexerTooSlow, code_block, colour, lexer_name
from django_aiui.chat.rendering.markdown.dialect import (
    FORMULA,
    LINE_BREAK,
    Formula,
    mark,
    unmark,
    unmark_url,
)
from django_aiui.chat.rendering.markdown.maths import MAX_FORMULA_CHARS, mathml
from django_aiui.chat.rendering.markdown.options import Options
from django_aiui.chat.rendering.markdown.parser import parse
from django_aiui.chat.rendering.markdown.text import escape

# What one text may spend on colours and formulas, in characters of code; the rest stays plain.
# It is counted, not timed, so that a text always gives the same HTML.
ALLOWANCE = 120_000
_LEXER_COST = 6_000
_TEX_COST = 2
_FORMULA_COST = 12

MAX_MARKUP = 100_000  # signs in one block; with more, it is shown as it was written

# comrak escapes all text and attributes, so every "<" in its HTML starts one of its own tags.
_SPECIAL_TAG = re.compile(
    "<(?:"
    'pre><code(?: class="language-(?P<language>[^"]*)")?>(?P<code>[^<]*)</code></pre>'
    "|code>(?P<span>[^<]*)</code>"
    '|a href="(?P<href>[^"]*)"(?P<link>[^>]*)>'
    "|/a>(?P<link_end>)"
    '|img src="(?P<src>[^"]*)" alt="(?P<image>[^"]*)"[^>]*>'
    "|h(?P<heading>[1-6])>"
    '|input type="checkbox"(?P<task>[^>]*)/>'
    ")"
)
_SPECIAL = re.compile(  # searched more slowly, so only where there may be more than tags
    f"{_SPECIAL_TAG.pattern}|{FORMULA}"
    "|data:(?P<payload>image/[a-z+]+);base64,[A-Za-z0-9+/=]{32,}"  # of an image that was cut short
    f"|{LINE_BREAK}(?P<line_break>)"
)
_EMPTY = re.compile(r"<h[1-6]></h[1-6]>|<th(?: [^>]*)?></th>")
_BREAK_BY_FORMULA = re.compile('<br />(?:(?=<span class="aiui-math")|(?<=</math></span><br />))')
_CONTINUED = "\ufdd1"  # stands for a formula's later lines, until their line breaks are gone

# `dir="auto"` skips children that have their own, so an item's first paragraph has none.
_DRESS = {
    "<p>": [("<p>", '<p dir="auto">')],
    "<li>": [('<li><p dir="auto">', "<li><p>"), ("<li>", '<li dir="auto">')],
    "<blockquote>": [
        ('<blockquote><p dir="auto">', "<blockquote><p>"),
        ("<blockquote>", '<blockquote dir="auto">'),
    ],
    "<table>": [
        ("<table>", '<div class="aiui-table" dir="auto" tabindex="0"><table>'),
        ("</table>", "</table></div>"),
    ],
}


class Renderer:
    """Renders the blocks of one text, in order."""

    def __init__(
        self, options: Options, outline: tuple[int, ...] = (), *, colours: bool = True
    ) -> None:
        self.options = options
        self.outline = outline  # the levels of the headings above this point
        self._colours = colours
        self._allowance = ALLOWANCE
        self._lexers: tuple[str, ...] = ()
        self._formulas: Sequence[Formula] = ()
        self._links: tuple[bool, ...] = ()  # for each open link, whether its tag was written
        self._drawn = False  # whether the last formula became MathML

    def block(self, block: Block, definitions: str = "") -> str:
        if block.fence:
            code = block.fence.dedent("\n" + block.source)[1:]
            return f"<div>{self.code(code, block.fence.language)}</div>"
        return f"<div>{self.markdown(block.source, definitions)}</div>"

    def markdown(self, source: str, definitions: str = "") -> str:
        html = None
        if len(source) <= MAX_MARKUP or sum(map(source.count, "*_~[$\\<>/")) <= MAX_MARKUP:
            marked, self._formulas = mark(source)
            html = parse(definitions + marked)
        if html is None:
            return f'<p class="aiui-plain" dir="auto">{escape(source)}</p>'
        if "></h" in html or "></th>" in html:  # an empty heading confuses screen readers
            html = _EMPTY.sub(lambda empty: "<td></td>" if empty[0][1] == "t" else "", html)
        special = _SPECIAL if marked != source or ";base64," in html else _SPECIAL_TAG
        html = special.sub(self._rewrite, html.replace("\r", " "))
        if self._formulas:
            html = html.replace(f"<br />{_CONTINUED}", "").replace(_CONTINUED, "")
            html = _BREAK_BY_FORMULA.sub("", html)
            self._formulas = ()
        for tag, changes in _DRESS.items():
            if tag in html:
                for plain, dressed in changes:
                    html = html.replace(plain, dressed)
        return html if marked == source else unmark(html, ())

    def code(self, code: str, language: str) -> str:
        return code_block(self._coloured(code, language) or escape(code), language, self.options)

    def _coloured(self, code: str, language: str) -> str | None:
        if not self._colours or not (name := lexer_name(code, language)):
            return None
        is_new = name not in self._lexers
        if not self._spend(len(code) + is_new * _LEXER_COST):
            return None
        if is_new:
            self._lexers += (name,)
        try:
            return colour(code, name)
        except LexerTooSlow:
            self._colours = False
            return None

    def _spend(self, cost: int) -> bool:
        if cost > self._allowance:
            return False
        self._allowance -= cost
        return True

    def _rewrite(self, found: re.Match[str]) -> str:
        match found.lastgroup:
            case "code":
                code = unescape(self._written(found["code"])).removesuffix("\n")
                return self.code(code, unescape(self._written(found["language"] or "")))
            case "span":
                return self._written(found[0])
            case "link":
                url = unmark_url(found["href"])
                tag = "" if any(self._links) else links.open_link(url, self._written(found["link"]))
                self._links += (bool(tag),)
                return tag + url if tag and found.string.startswith("</a>", found.end()) else tag
            case "link_end":
                was_written, self._links = self._links[-1], self._links[:-1]
                return "</a>" if was_written else ""
            case "image":
                url, alt = unmark_url(found["src"]), self._written(found["image"])
                return links.image(url, alt, self.options, in_link=any(self._links))
            case "heading":
                return self._heading(int(found["heading"]))
            case "task":
                label = self.options.done if "checked" in found["task"] else self.options.not_done
                return f'<input type="checkbox" aria-label="{label}"{found["task"]}/>'
            case "payload":
                return f"data:{found['payload']};base64,…"
            case "formula":
                return self._formula(int(found["formula"]))
            case _:
                return "<br />"

    def _written(self, html: str) -> str:
        return unmark(html, self._formulas)

    def _heading(self, level: int) -> str:
        """Models skip levels; a screen reader gets an outline with no gaps, under the page's h1."""
        self.outline = (*(above for above in self.outline if above < level), level)
        return f'<h{level} dir="auto" aria-level="{len(self.outline) + 1}">'

    def _formula(self, index: int) -> str:
        source, tex, display = self._formulas[index]
        if tex:
            fits = len(tex) <= MAX_FORMULA_CHARS
            affordable = fits and self._spend(_FORMULA_COST + _TEX_COST * len(tex))
            math = mathml(tex, display) if affordable else None
            self._drawn = math is not None
            return math or escape(source)
        return _CONTINUED if self._drawn else escape(source)
