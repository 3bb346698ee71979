"""The open block, as shown until it closes.

A draft only has to be nearly right, since the finished block takes its place. That lets it
append words without parsing them, and parse only the end of a long block.
"""

import re
from typing import NamedTuple

from django_aiui.chat.rendering.markdown.blocks import Block, Fence
from django_aiui.chat.rendering.markdown.code import CODE_END
from django_aiui.chat.rendering.markdown.ops import Op, diff, ending_start
from django_aiui.chat.rendering.markdown.options import Options
from django_aiui.chat.rendering.markdown.renderer import Renderer
from django_aiui.chat.rendering.markdown.text import UNFIT, escape

SHORT_WINDOW = 200  # past this, finished list items and table rows are left behind
LONG_WINDOW = 2_000  # past this, anything is

_MARKUP = re.compile(rf"[\n\r*_`~$\\\[\]<>|&{UNFIT}]").search
_LINE_END = re.compile(rf"[\n\r{UNFIT}]").search

# A line that does not yet show what it is: "-" may become an item, an underline or a rule.
_UNDECIDED = re.compile(r"[-+*_=#>|:`~$\\ \t]*+|[ \t]*+(?:```|~~~).*|[ \t]*+[0-9]++[.)][ \t]*")
_MAYBE_CLOSING = re.compile(r"\n {0,3}(?:`{0,20}|~{0,20})[ \t]{0,8}")
_UNFINISHED_LINK = re.compile(r"\[([^\[\]\n]*+)\]\([^\s)]*+\Z")
_PAYLOAD = re.compile(r"(\]\(data:)[^\s)]++")
_LAST_ITEM = re.compile(r".*\n(?=(?:[-+*]|[0-9]{1,9}[.)]) +\S)", re.S)
_TABLE_HEAD = re.compile(r"^.*\n[ |:]*+-[-|: ]*+\n", re.M)
_FENCE_LINE = re.compile(r"^[ \t]*+(?:```|~~~).*\n", re.M)
# Matched against reversed HTML: the closing tags of the blocks that the last text is in.
_BLOCK_ENDS = re.compile(r"(?:>(?:vid|p|il|lu|lo|[1-6]h|etouqkcolb|erp/<>edoc)/<)*")
_TEXT_ENDS = ("</p>", "</li>", "</h", "</code>")
_TABLE_END = "</tbody></table></div>"


class Draft:
    """While `depth` is set, text in which `needs_parsing` finds nothing may go to `typed`."""

    def __init__(self, fence: Fence | None) -> None:
        self.fence = fence
        self.needs_parsing = _LINE_END if fence else _MARKUP
        self.depth = 0
        self.typed: list[str] = []
        self._frozen: list[str] = []
        self._shown = ""  # the HTML after `_frozen`, without `typed`
        self._cursor = 0  # where `typed` goes in it

    def feed(self, text: str) -> list[Op]:
        raise NotImplementedError

    def html(self) -> str:
        return "".join(self._frozen) + self._ending()

    def _ending(self) -> str:
        if not self.typed:
            return self._shown
        before, after = self._shown[: self._cursor], self._shown[self._cursor :]
        return before + escape("".join(self.typed)) + after


class CodeDraft(Draft):
    """Plain text: the colours come when the fence closes."""

    fence: Fence
    _DEPTH = 4

    def __init__(self, fence: Fence, options: Options) -> None:
        super().__init__(fence)
        self._empty = Renderer(options, colours=False).block(Block("", fence))
        self._held = "\n"
        self._skip = 1  # the line break of the opening fence

    def feed(self, text: str) -> list[Op]:
        ops: list[Op] = []
        if not self._shown:
            self._shown, self._cursor = self._empty, self._empty.rindex(CODE_END)
            ops.append(["h", 0, self._shown])
        text, self._held = self._held + text, ""
        if (last := text.rfind("\n")) >= 0 and _MAYBE_CLOSING.fullmatch(text, last):
            text, self._held = text[:last], text[last:]
        self.depth = 0 if self._held else self._DEPTH
        if text:
            text, self._skip = self.fence.dedent(text)[self._skip :], 0
        if text:
            self.typed.append(text)
            ops.append(["t", self._DEPTH, text])
        return ops


class _Joint(NamedTuple):
    """How a window's HTML goes on inside the element that the window before it ended in."""

    opening: re.Pattern[str]  # the part of the window's HTML that is on the page already
    closing: str
    context: str = ""  # source that makes the window parse as part of that element


_OPENINGS = {
    "</ul>": re.compile("<ul>"),
    "</ol>": re.compile("<ol[^>]*>"),
    "</p>": re.compile("<p [^>]*>"),
    _TABLE_END: re.compile('<div class="aiui-table".*?<tbody>', re.S),
    CODE_END: re.compile('<div class="aiui-code".*?<code>', re.S),
    "": re.compile(""),
}


class MarkdownDraft(Draft):
    """Parses a window on the end of the block, and sends what changed."""

    def __init__(self, options: Options, outline: tuple[int, ...]) -> None:
        super().__init__(None)
        self._options = options
        self._outline = outline
        self._source = ""
        self._drawn = ""  # the source that is on the page
        self._joint: _Joint | None = None
        self._outer = "</div>"  # the closing tags around the window

    def feed(self, text: str) -> list[Op]:
        if self.typed:
            typed = "".join(self.typed)
            self._shown = self._ending()
            self._source += typed
            self._drawn += typed
            self.typed.clear()
        self._source += text
        if "](data:" in self._source:
            self._source = _PAYLOAD.sub(r"\1", self._source)
        ops = self._slide() if len(self._source) > SHORT_WINDOW else []
        visible = self._visible()
        ops += self._draw(visible)
        self._place_cursor(visible)
        return ops

    def _visible(self) -> str:
        """The source, short of syntax that would flash by while it is half written."""
        source = self._source
        start = source.rfind("\n") + 1
        if _UNDECIDED.fullmatch(source, start) or (start and source[start:].isdigit()):
            return source[:start].rstrip()
        if "](" in source and (link := _UNFINISHED_LINK.search(source, start)):
            source = source[: link.start()].removesuffix("!") + link[1]
        return source.rstrip("*`") if source.endswith((" *", " **", " `")) else source

    def _draw(self, source: str) -> list[Op]:
        if source == self._drawn:
            return []
        html = self._html_of(source)
        if source.endswith(" ") and (cursor := _cursor_in(html)) is not None:
            html = f"{html[:cursor]} {html[cursor:]}"  # the next word is appended after it
        ops = diff(self._shown, html)
        self._shown, self._drawn = html, source
        return ops

    def _html_of(self, source: str) -> str:
        if not (joint := self._joint):
            return f"<div>{self._render(source)}</div>"
        html = self._render(joint.context + source)
        if opening := joint.opening.match(html):
            gap = {CODE_END: "\n", "</p>": " "}.get(joint.closing, "")
            return gap + html[opening.end() :] + self._outer
        return joint.closing + (self._render(source) if joint.context else html) + self._outer

    def _render(self, source: str) -> str:
        return Renderer(self._options, self._outline, colours=False).markdown(source)

    def _place_cursor(self, visible: str) -> None:
        self.depth = 0
        if not visible or visible != self._source or visible.endswith("]"):  # a URL may follow
            return
        if (cursor := _cursor_in(self._shown)) is not None:
            self._cursor = cursor
            self.depth = self._shown.count("<", cursor)

    def _slide(self) -> list[Op]:
        """Leave the finished part of the window behind."""
        source = self._source
        if self._shown.endswith(_TABLE_END + "</div>"):
            cut = source.rfind("\n") + 1
            if (head := _TABLE_HEAD.search(source)) and head.end() == cut:
                cut = 0  # a head alone has no body for the next window to go on in
        elif self._shown.endswith(("</ul></div>", "</ol></div>")):
            cut = item.end() if (item := _LAST_ITEM.match(source)) else 0
        else:
            cut = 0
        whole_item = len(source) - cut <= LONG_WINDOW
        if not whole_item:
            near = len(source) - SHORT_WINDOW
            cut = source.rfind("\n", near) + 1 or source.rfind(" ", near) + 1 or len(source)
        if not cut:
            return []
        ops = self._draw(source[:cut].rstrip())
        if self._shown:
            self._join(source[:cut], may_be_in_code=not whole_item)
        self._source, self._drawn = source[cut:], ""
        return ops

    def _join(self, left: str, *, may_be_in_code: bool) -> None:
        left = (self._joint.context if self._joint else "") + left
        shown, context = self._shown, ""
        fences = _FENCE_LINE.findall(left) if may_be_in_code else []
        cursor = _cursor_in(shown) if len(fences) % 2 else None
        if cursor is not None and shown.startswith(CODE_END, cursor):
            closing, context = CODE_END, fences[-1].lstrip()[:SHORT_WINDOW]
        else:
            closing = next(end for end in _OPENINGS if shown.endswith(end + "</div>"))
            if closing == _TABLE_END:
                context = next(reversed(_TABLE_HEAD.findall(left)), "")[-LONG_WINDOW:]
            cursor = len(shown) - len(closing + "</div>")
        self._frozen.append(shown[:cursor])
        self._shown, self._outer = shown[cursor:], shown[cursor + len(closing) :]
        self._joint = _Joint(_OPENINGS[closing], closing, context)


def _cursor_in(html: str) -> int | None:
    """Where more words would go, unless the HTML ends in a table or a rule."""
    cursor = ending_start(html, _BLOCK_ENDS)
    is_innermost = html.startswith(_TEXT_ENDS, cursor) and not html.endswith("</table>", 0, cursor)
    return cursor if is_innermost else None
