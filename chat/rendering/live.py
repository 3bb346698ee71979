"""Follows a reply as it changes, and says how to change its HTML to match.

`static/aiui/page/thread.js` applies the patches:

    {"op": "part", "id", "html"}        add that part at the end, or redraw it
    {"op": "text", "id", "ops"}         Markdown operations for that part's text
    {"op": "remove", "id"}
    {"op": "status", "status", "html"}  the message's new status and footer
"""

from dataclasses import dataclass, field

from django_aiui.chat.protocol import Patch
from django_aiui.chat.rendering import markdown
from django_aiui.chat.rendering.messages import assemble, render_footer
from django_aiui.chat.rendering.parts import is_growing, render_part, render_prose
from django_aiui.chat.transcript.parts import (
    ElementPart,
    MemberPart,
    MemoryPart,
    Part,
    QuestionPart,
    ReasoningPart,
    TextPart,
    ToolPart,
    Transcript,
)


@dataclass(slots=True)
class _Growing:
    """Text that is still arriving, and how much of it is drawn."""

    part: TextPart | ReasoningPart
    stream: markdown.Stream = field(default_factory=markdown.Stream)
    drawn: int = 0

    def advance(self, *, finish: bool = False) -> list[Patch]:
        more = self.part.text[self.drawn :]
        self.drawn += len(more)
        ops = self.stream.feed(more) if more else []
        if finish:
            ops = [*ops, *self.stream.finish()]
        return [{"op": "text", "id": self.part.id, "ops": ops}] if ops else []

    def html(self, message: Transcript) -> str:
        return render_prose(self.part, message, self.stream.html())


class LiveView:
    def __init__(self, transcript: Transcript) -> None:
        self._message = transcript
        self._status = transcript.status
        self._drawn: dict[int, str | _Growing] = {}
        self._unsettled: set[int] = set()
        for part in transcript.parts:
            self._draw(part)

    def html(self) -> str:
        """The reply as of the last `sync`. Later patches apply to it."""
        message = self._message
        parts = (d.html(message) if isinstance(d, _Growing) else d for d in self._drawn.values())
        return assemble(message, parts)

    def sync(self, part: Part | None) -> list[Patch]:
        """The patches for a change to `part`, or for one to the message alone."""
        message = self._message
        if (
            part is not None
            and type(drawn := self._drawn.get(part.id)) is _Growing
            and self._status == message.status
            and len(self._drawn) == len(message.parts)
            and not getattr(part, "done", False)
        ):
            return drawn.advance()
        return self._catch_up(part)

    def _catch_up(self, changed: Part | None) -> list[Patch]:
        message = self._message
        gone = sorted(self._drawn.keys() - {part.id for part in message.parts})
        patches: list[Patch] = [{"op": "remove", "id": id} for id in gone]
        for id in gone:
            del self._drawn[id]
            self._unsettled.discard(id)
        new_status = self._status != message.status
        for part in message.parts:
            drawn = self._drawn.get(part.id)
            if isinstance(drawn, _Growing):
                patches += self._continue(drawn)
            elif (
                drawn is None
                or (changed is not None and part.id == changed.id)
                or (new_status and part.id in self._unsettled)
                or _has_new_thumbnails(part, changed, removed=bool(gone))
            ) and (html := self._draw(part)) != drawn:
                patches.append({"op": "part", "id": part.id, "html": html})
        if new_status:
            self._status = message.status
            footer = render_footer(message)
            patches.append({"op": "status", "status": message.status, "html": footer})
        return patches

    def _draw(self, part: Part) -> str:
        if isinstance(part, TextPart | ReasoningPart) and is_growing(part, self._message):
            growing = self._drawn[part.id] = _Growing(part)
            growing.advance()
            return growing.html(self._message)
        html = self._drawn[part.id] = render_part(part, self._message)
        if _awaits_an_end(part):
            self._unsettled.add(part.id)
        else:
            self._unsettled.discard(part.id)
        return html

    def _continue(self, growing: _Growing) -> list[Patch]:
        part = growing.part
        if is_growing(part, self._message):
            return growing.advance()
        patches = growing.advance(finish=True)
        html = self._drawn[part.id] = growing.html(self._message)
        if isinstance(part, ReasoningPart):  # It also folds away.
            return [{"op": "part", "id": part.id, "html": html}]
        return patches


def _has_new_thumbnails(part: Part, changed: Part | None, *, removed: bool) -> bool:
    if not (isinstance(part, ToolPart) and isinstance(changed, ElementPart)):
        return False
    return any(removed or one["id"] == changed.element["id"] for one in part.elements)


def _awaits_an_end(part: Part) -> bool:
    """Whether the end of the reply would change how the part looks."""
    match part:
        case ToolPart() | MemberPart() | QuestionPart():
            return part.status in ("running", "open")
        case MemoryPart():
            return not part.done
        case ElementPart():
            return bool(part.element.get("pending") or part.element.get("partial"))
    return False
