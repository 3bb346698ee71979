"""A text's finished blocks, and the link definitions that they share."""

import re
from collections import Counter

from django_aiui.chat.rendering.markdown.blocks import Block
from django_aiui.chat.rendering.markdown.dialect import without_marks
from django_aiui.chat.rendering.markdown.options import Options
from django_aiui.chat.rendering.markdown.parser import parse
from django_aiui.chat.rendering.markdown.renderer import Renderer

MAX_DEFINITIONS = 2_000
MAX_EXPANSION = 1_000_000  # characters that references may add, as each use repeats its URL

_DEFINITION = re.compile(
    r"""^[ >]*+(\[(?!\^)([^\[\]\n]++)\]:[ \t]*+\n?[ \t]*+\S.*+(?:\n[ \t]++["'(].*+)?)""", re.M
)
_LABEL = re.compile(r"\[([^\[\]]++)\]")


class Document:
    def __init__(self, options: Options) -> None:
        self.blocks: list[str] = []
        self.renderer = Renderer(options)
        self._definitions: dict[str, str] = {}
        self._defined_in: dict[str, int] = {}  # the place of each label's block
        self._expansion_left = MAX_EXPANSION
        # Blocks that may use a definition still to come: source, place and outline.
        # The garbage collector soon stops visiting a plain tuple of such values.
        self._waiting: list[tuple[str, int, tuple[int, ...]]] = []

    def add(self, block: Block) -> str:
        source, definitions = block.source, ""
        if not block.fence and "]" in source:
            if "]:" in source:
                self._learn(source)
            if self._definitions:
                definitions = self._definitions_of(_labels(source))
            self._waiting.append((source, len(self.blocks), self.renderer.outline))
        self.blocks.append(self.renderer.block(block, definitions))
        return self.blocks[-1]

    def resolve(self) -> list[int]:
        """Redraw the blocks whose links were defined further down, and return their places."""
        waiting, self._waiting = self._waiting, []
        if not self._definitions:
            return []
        changed = []
        renderer = Renderer(self.renderer.options)
        for source, place, outline in waiting:
            labels = _labels(source)
            if any(self._defined_in.get(label, 0) > place for label in labels):
                renderer.outline = outline
                definitions = self._definitions_of(labels)
                self.blocks[place] = renderer.block(Block(source, None), definitions)
                changed.append(place)
        return changed

    def _learn(self, source: str) -> None:
        for definition, label in _DEFINITION.findall(source)[:MAX_DEFINITIONS]:
            if len(self._definitions) < MAX_DEFINITIONS and parse(definition) == "":
                self._definitions.setdefault(_normal(label), without_marks(definition) + "\n\n")
                self._defined_in.setdefault(_normal(label), len(self.blocks))

    def _definitions_of(self, labels: Counter[str]) -> str:
        used = []
        for label, uses in labels.items():
            definition = self._definitions.get(label)
            if definition and (cost := uses * len(definition)) <= self._expansion_left:
                self._expansion_left -= cost
                used.append(definition)
        return "".join(used)


def _labels(source: str) -> Counter[str]:
    return Counter(map(_normal, _LABEL.findall(source)))


def _normal(label: str) -> str:
    return " ".join(label.split()).casefold()
