"""A text's finished blocks, and the link definitions that they share."""

import re
from collections import Counter

from django_aiui.chat.rendering.markdown.blocks import Block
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
        self._expansion_left = MAX_EXPANSION
        # Blocks that may use a definition still to come: place, missing labels, outline.
        self._waiting: list[tuple[Block, int, set[str], tuple[int, ...]]] = []

    def add(self, block: Block) -> str:
        definitions = ""
        if not block.fence and "]" in block.source:
            self._learn(block.source)
            labels = _labels(block.source)
            definitions = self._definitions_of(labels)
            if missing := {label for label in labels if label not in self._definitions}:
                self._waiting.append((block, len(self.blocks), missing, self.renderer.outline))
        self.blocks.append(self.renderer.block(block, definitions))
        return self.blocks[-1]

    def resolve(self) -> list[int]:
        """Redraw the blocks whose links were defined further down, and return their places."""
        changed = []
        renderer = Renderer(self.renderer.options)
        for block, place, missing, outline in self._waiting:
            if any(label in self._definitions for label in missing):
                renderer.outline = outline
                definitions = self._definitions_of(_labels(block.source))
                self.blocks[place] = renderer.block(block, definitions)
                changed.append(place)
        self._waiting = []
        return changed

    def _learn(self, source: str) -> None:
        for definition, label in _DEFINITION.findall(source)[:MAX_DEFINITIONS]:
            if len(self._definitions) < MAX_DEFINITIONS and parse(definition) == "":
                self._definitions.setdefault(_normal(label), definition + "\n\n")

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
