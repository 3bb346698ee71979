"""Cuts text into blocks that can be rendered apart, in the same places however it arrives."""

import re
from typing import NamedTuple

# Past either limit, the rest of the text is one block of plain code.
MAX_BLOCKS = 10_000
MAX_LINES = 100_000

_OPENERS = " \t`~-+*#0123456789"  # what a fence, item, heading or indented code starts with
_FENCE = re.compile(r"( {0,3})(`{3,}+(?!.*`)|~{3,})[ \t]*(\S*)")
_ITEM = re.compile(r"( {0,3})(?:[-+*]|[0-9]{1,9}[.)])(?: {1,4}(?=\S)|[ \t]|$)")
_HEADINGS = tuple("#" * level + " " for level in range(1, 7))
_RULE = re.compile(r" {0,3}([-*])(?: *+\1){2,}+ *$")
# Neither indented nor a list item. Once the start of a line matches, the whole line does.
_OUTDENTED = re.compile(r"[^ \t0-9*+-]|[*+-][^ \t]|[0-9]{1,9}(?:[^0-9.)]|[.)][^ \t])")


class Fence(NamedTuple):
    marker: str
    indent: int
    language: str

    def is_closed_by(self, line: str) -> bool:
        return (
            self.marker in line[: len(self.marker) + 3]
            and line.lstrip(" ").rstrip(" \t").strip(self.marker[0]) == ""
        )

    def dedent(self, code: str) -> str:
        """Take the fence's own indent off each line that follows a line break."""
        return re.sub(rf"\n {{1,{self.indent}}}", "\n", code) if self.indent else code


_ENDLESS = Fence("\n", 0, "")


class Block(NamedTuple):
    """Markdown, or the lines inside a fence."""

    source: str
    fence: Fence | None


class Splitter:
    """A block ends at a fence or a blank line, unless a list or indented code goes on after it."""

    def __init__(self) -> None:
        self.fence: Fence | None = None
        self._line: list[str] = []  # the unfinished line, in pieces
        self._lines: list[str] = []
        self._closed: list[Block] = []
        self._indent = 0  # from this column on, a line belongs to the open item or indented code
        self._after_blank = False
        self._blocks_left = MAX_BLOCKS
        self._lines_left = MAX_LINES

    def feed(self, text: str) -> list[Block]:
        """The blocks that `text` completes."""
        if "\n" in text and self.fence is not _ENDLESS:
            self._take_lines("".join([*self._line, text]).split("\n"))
        elif text:
            self._line.append(text)
        if self._after_blank and _OUTDENTED.match("".join(self._line[:11])):
            self._close()
        closed, self._closed = self._closed, []
        return closed

    def finish(self) -> list[Block]:
        closed = self.feed("\n") if self._line else []
        self._close()
        closed, self._closed, self._line = closed + self._closed, [], []
        return closed

    def open_source(self) -> str:
        return "\n".join([*self._lines, "".join(self._line)])

    def _take_lines(self, lines: list[str]) -> None:
        for index in range(len(lines) - 1):
            self._take(lines[index])
            self._lines_left -= 1
            if self._lines_left <= 0 or self._blocks_left <= 0:
                self._close()
                self.fence = _ENDLESS
                break
        rest = "\n".join(lines[index + 1 :])
        self._line = [rest] if rest else []

    def _take(self, line: str) -> None:
        if self.fence:
            if self.fence.is_closed_by(line):
                self._close()
            else:
                self._lines.append(line)
        elif line.strip(" \t"):
            self._take_markdown(line)
        elif self._indent:
            self._lines.append(line)
            self._after_blank = True
        else:
            self._close()

    def _take_markdown(self, line: str) -> None:
        if self._after_blank and _OUTDENTED.match(line):
            self._close()
        self._after_blank = False
        if line[0] in _OPENERS and not (self._indent and line.startswith(" " * self._indent)):
            if fence := _FENCE.match(line):
                self._close()
                self.fence = Fence(fence[2], len(fence[1]), fence[3])
                return
            if (item := _ITEM.match(line)) and not _RULE.match(line):
                self._indent = max(item.end(), 2)
            elif not self._indent and line.startswith(("    ", "\t")):
                self._indent = 4
            elif line.startswith(_HEADINGS):
                self._indent = 0
        self._lines.append(line)

    def _close(self) -> None:
        if self.fence is _ENDLESS:
            self._lines = ["".join(self._line).removesuffix("\n")]
        if self._lines or self.fence:
            self._closed.append(Block("\n".join(self._lines), self.fence))
            self._blocks_left -= 1
        self.fence, self._lines, self._indent, self._after_blank = None, [], 0, False
