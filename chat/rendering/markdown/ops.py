"""Changes to a container's DOM, which static/aiui/markdown.js applies.

All but "b" act on the element reached by stepping `depth` times to the last child.

    ["t", depth, text]          append text
    ["h", depth, html]          append elements
    ["x", depth, nodes, units]  remove the last nodes, then UTF-16 units from the text before them
    ["b", index, html]          replace one of the container's children
"""

import re
from html import unescape
from typing import Any

Op = list[Any]

_TAG = re.compile(r"(<[^>]*>)")
_CLOSING_TAGS = re.compile(r"(?:>[a-z1-6]++/<)*+")  # reversed


def diff(old: str, new: str) -> list[Op]:
    """The ops that turn a container's HTML ending in `old` into the same ending in `new`."""
    if old == new:
        return []
    if not old:
        return [["h", 0, new]]
    ops: list[Op] = []
    start = ending_start(old, _CLOSING_TAGS)
    if not new.startswith(old[:start]):  # most changes only add, and need no search
        start = _shared(old, new)
        # Outermost first, which leaves the element that holds the change as a last child.
        for depth, (text, _, nodes) in enumerate(reversed(_levels(old[start:]))):
            if text or nodes:
                ops.append(["x", depth, nodes, len(unescape(text).encode("utf-16-le")) // 2])
    added = _levels(new[start:])
    depth = len(added)
    for text, html, _ in added:
        depth -= 1
        if text:
            ops.append(["t", depth, unescape(text)])
        if html:
            ops.append(["h", depth, html])
    return ops


def ending_start(html: str, reversed_ending: re.Pattern[str]) -> int:
    """Where a short ending starts. A pattern can only be matched forwards, so it is reversed."""
    found = reversed_ending.match(html[:-200:-1])
    return len(html) - (found.end() if found else 0)


def _shared(old: str, new: str) -> int:
    """The length of the common start, short of any tag or entity that it would cut."""
    low, high = 0, min(len(old), len(new))
    while low < high:
        middle = (low + high + 1) // 2
        if new.startswith(old[low:middle], low):
            low = middle
        else:
            high = middle - 1
    if (tag := old.rfind("<", 0, low)) > old.rfind(">", 0, low):
        return tag
    if (entity := old.rfind("&", 0, low)) > old.rfind(";", 0, low):
        return entity
    return low


def _levels(ending: str) -> list[tuple[str, str, int]]:
    """What `ending` adds to each element that is open before it, innermost first.

    That is its leading text, the HTML after this text, and the number of nodes in that HTML.
    """
    pieces = _TAG.split(ending)  # text and tags, in turn
    levels = []
    start = depth = nodes = 0
    for index in range(1, len(pieces), 2):
        tag = pieces[index]
        if tag[1] != "/":
            nodes += not depth
            depth += tag[-2] != "/"
        elif depth:
            depth -= 1
        else:
            levels.append((pieces[start], "".join(pieces[start + 1 : index]), nodes))
            start, nodes = index + 1, 0
            continue
        if not depth and pieces[index + 1]:
            nodes += 1
    levels.append((pieces[start], "".join(pieces[start + 1 :]), nodes))
    return levels
