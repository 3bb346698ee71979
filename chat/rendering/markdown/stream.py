"""A text that is still arriving."""

from django.utils.safestring import SafeString

from django_aiui.chat.rendering.markdown.blocks import Block, Splitter
from django_aiui.chat.rendering.markdown.document import Document
from django_aiui.chat.rendering.markdown.drafts import CodeDraft, Draft, MarkdownDraft
from django_aiui.chat.rendering.markdown.ops import Op, diff
from django_aiui.chat.rendering.markdown.options import current_options
from django_aiui.chat.rendering.markdown.text import clean

MAX_DIFFED_CHARS = 20_000


class Stream:
    """Turns text into ops for one empty container, which ends up holding `render(text)`.

    Labels are in the language that is active when the stream is made.
    """

    def __init__(self) -> None:
        self._splitter = Splitter()
        self._document = Document(current_options())
        self._draft = self._new_draft()
        self._after_return = False

    def feed(self, text: str) -> list[Op]:
        if not text:
            return []
        draft = self._draft
        if draft.depth and not draft.needs_parsing(text):
            self._splitter.line.append(text)
            draft.typed.append(text)
            return [["t", draft.depth, text]]

        ends_a_pair = self._after_return and text[0] == "\n"
        self._after_return = text[-1] == "\r"
        text = clean(text[1:] if ends_a_pair else text)
        closed = self._splitter.feed(text)
        if not closed and self._splitter.fence is draft.fence:
            return draft.feed(text)
        return self._settle(closed) + self._draft.feed(self._splitter.open_source())

    def finish(self) -> list[Op]:
        ops = self._settle(self._splitter.finish())
        blocks = self._document.blocks
        return ops + [["b", place, blocks[place]] for place in self._document.resolve()]

    def html(self) -> SafeString:
        """What the ops so far have built."""
        return SafeString("".join(self._document.blocks) + self._draft.html())

    def _settle(self, closed: list[Block]) -> list[Op]:
        """Put finished blocks in the draft's place."""
        shown = self._draft.html()
        first, *rest = [self._document.add(block) for block in closed] or [""]
        ops: list[Op]
        if shown and shown != first and len(shown) + len(first) > MAX_DIFFED_CHARS:
            ops = [["x", 0, 1, 0], ["h", 0, first]]
        else:
            ops = diff(shown, first)
        if rest:
            ops.append(["h", 0, "".join(rest)])
        self._draft = self._new_draft()
        return ops

    def _new_draft(self) -> Draft:
        renderer = self._document.renderer
        if fence := self._splitter.fence:
            return CodeDraft(fence, renderer.options)
        return MarkdownDraft(renderer.options, renderer.outline)
