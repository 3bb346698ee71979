"""An agent's question as a post, and a sender's message as its answer."""

import json
from dataclasses import dataclass

from django.utils.translation import gettext as _

from django_aiui.chat.bots.platform import Incoming
from django_aiui.chat.bots.posts import Button, Span, code_block
from django_aiui.chat.messages.labels import one_line
from django_aiui.chat.messages.parts import APPROVE, DENY, QuestionPart

MOST_BUTTONS = 20
LABEL_CHARS = 60


@dataclass
class Question:
    run_id: str
    part: QuestionPart
    seen_up_to: int = 0
    """The newest message from before it was posted. Nothing that old can be its answer."""

    @property
    def labels(self) -> list[str]:
        return [_("Approve"), _("Deny")] if self.part.tool_call_id else self.part.options

    def spans(self) -> list[Span]:
        part = self.part
        spans = [Span(part.question)]
        if part.tool_call_id:
            call = f"{part.name} {json.dumps(part.args, indent=2, ensure_ascii=False)}"
            spans += [Span("\n"), code_block(call)]
        else:
            spans += [Span(f"\n{number}. {label}") for number, label in enumerate(self.labels, 1)]
        return [*spans, Span(f"\n\n{self.advice()}")]

    def advice(self) -> str:
        if self.part.tool_call_id:
            return _("Reply “%(approve)s” or “%(deny)s”.") % dict(
                zip(("approve", "deny"), self.labels, strict=True)
            )
        return _("Reply with a number.") if self.labels else _("Reply with your answer.")

    def buttons(self) -> list[Button]:
        """Each names its question, so that an old one can never answer a later one."""
        return [
            Button(one_line(label, LABEL_CHARS) or str(index + 1), self._value(index))
            for index, label in enumerate(self.labels[:MOST_BUTTONS])
        ]

    def response_in(self, message: Incoming) -> str | None:
        """The answer that `message` gives, if it gives one."""
        options = self.part.options
        if message.pressed:
            return {self._value(i): each for i, each in enumerate(options)}.get(message.pressed)
        if not options:
            return message.text.strip() or None
        if self.part.tool_call_id:
            words = {_("yes"): APPROVE, _("no"): DENY}
        else:
            words = {str(number): option for number, option in enumerate(options, 1)}
        known = {_typed(word): option for word, option in words.items()}
        for label, option in zip(self.labels, options, strict=True):
            known[_typed(label)] = known[_typed(option)] = option
        exact = message.text.strip()
        return exact if exact in options else known.get(_typed(exact))

    def _value(self, index: int) -> str:
        return f"{self.run_id}:{self.part.id}:{index}"


def _typed(text: str) -> str:
    return text.strip().strip('.!"“”').casefold()
