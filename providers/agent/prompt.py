"""The conversation of one run, as the messages that a model server accepts."""

import base64
import json
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from enum import Enum, auto

from django_aiui.providers.agent import instructions
from django_aiui.providers.agent.messages import (
    Json,
    Step,
    alternating,
    as_parts,
    size_of,
    step_messages,
    text_part,
)
from django_aiui.providers.agent.tool_calls import Call, new_call_id
from django_aiui.providers.context import AttachedFile, PastMessage, PastToolCall, RunContext
from django_aiui.providers.tools import ToolResult, result_text
from django_aiui.values import clean_text

ABRIDGED_CHARS = 2000
"""What is kept of each tool result of an earlier turn that is too long."""


class Feature(Enum):
    """What a request can do without, if a server refuses it."""

    USAGE = auto()
    TOOLS = auto()
    SYSTEM_ROLE = auto()
    EARLIER_TEXT_FILES = auto()
    EARLIER_IMAGES = auto()
    IMAGES = auto()


@dataclass
class _Said:
    """A user's message."""

    text: str
    files: Sequence[AttachedFile] = ()
    earlier: bool = False


class Prompt:
    def __init__(self, system: str, message: str, run: RunContext, budget: int) -> None:
        self.system = system
        self.budget = budget
        """The characters that earlier turns may take."""
        self.earlier_chars = 0
        """Those that they took in the last `messages()`."""
        self.used: set[Feature] = set()
        """The features in the last `messages()`."""
        self._history = run.history
        # An assistant's turn may hold no image, so the model's own last ones go in the user's.
        last = run.history[-1] if run.history else None
        self._own_images = last.attachments if last and last.role == "assistant" else ()
        self._question = _Said(message, run.attachments)
        self._since: list[_Said | Step] = []
        self._messages: list[Json] = []
        self._made_for: tuple[frozenset[Feature], int] | None = None
        self._rendered = 0
        """How much of `_since` is in `_messages`."""
        self._ids: set[str] = set()
        self._contents: dict[str, str] = {}

    def name_calls(self, calls: Sequence[Call]) -> None:
        """Give each call an id that no other in this run has."""
        for call in calls:
            if not call.id or call.id in self._ids:
                call.id = new_call_id()
            self._ids.add(call.id)

    def add_step(
        self, text: str, reasoning: str, calls: Sequence[Call], results: Sequence[ToolResult]
    ) -> None:
        answered = [(call, result.text) for call, result in zip(calls, results, strict=True)]
        self._since.append(Step(text, answered, reasoning))
        if images := [image for result in results for image in result.images]:
            self._since.append(_Said(instructions.TOOL_IMAGES, images))

    def add_exchange(self, answer: str, request: str) -> None:
        self._since += [Step(answer), _Said(request)]

    async def messages(self, without: Set[Feature]) -> list[Json]:
        """Only what is new is rendered, unless `without` or the budget has changed."""
        if self._made_for != (terms := (frozenset(without), self.budget)):
            self._messages = await self._up_to_question(without)
            self._made_for, self._rendered = terms, 0
        new = await self._render(self._since[self._rendered :], without)
        self._rendered = len(self._since)
        self._messages[-1:] = alternating([self._messages[-1], *new])
        return self._messages.copy()

    async def _up_to_question(self, without: Set[Feature]) -> list[Json]:
        self.used = set()
        messages = await self._earlier(without)
        [question] = await self._render([self._question], without)
        for file in self._own_images:
            if image := await self._image(file, Feature.EARLIER_IMAGES, without):
                label = text_part("[The image from your last answer:]")
                question["content"] = [label, image, *as_parts(question["content"])]
        messages.append(question)
        if self.system and Feature.SYSTEM_ROLE in without:
            return alternating([{"role": "user", "content": self.system}, *messages])
        if self.system:
            self.used.add(Feature.SYSTEM_ROLE)
            messages.insert(0, {"role": "system", "content": self.system})
        return alternating(messages)

    async def _earlier(self, without: Set[Feature]) -> list[Json]:
        """The newest whole turns that fit. A turn gives up its bulk before it is left out."""
        messages: list[Json] = []
        self.earlier_chars = 0
        for turn in _turns_from_newest(self._history):
            for items, omitted in _ever_smaller(turn):
                rendered = await self._render(items, {*without, *omitted})
                size = sum(map(size_of, rendered))
                if self.earlier_chars + size <= self.budget:
                    break
            else:
                break
            self.earlier_chars += size
            messages[:0] = rendered
        return messages

    async def _render(self, items: Sequence[_Said | Step], without: Set[Feature]) -> list[Json]:
        messages = []
        for item in items:
            if isinstance(item, Step):
                messages += step_messages(item, Feature.TOOLS in without)
            elif item.text is not instructions.TOOL_IMAGES or Feature.IMAGES not in without:
                messages.append({"role": "user", "content": await self._content(item, without)})
        return messages

    async def _content(self, said: _Said, without: Set[Feature]) -> str | list[Json]:
        texts, images = [], []
        feature = Feature.EARLIER_IMAGES if said.earlier else Feature.IMAGES
        for file in said.files:
            if image := await self._image(file, feature, without):
                images.append(image)
            else:
                texts.append(await self._file_text(file, said.earlier, without))
        text = "\n\n".join(filter(None, [*texts, said.text]))
        return [*images, *as_parts(text)] if images else text or "…"

    async def _image(
        self, file: AttachedFile, feature: Feature, without: Set[Feature]
    ) -> Json | None:
        if file.kind != "image" or feature in without or not (url := await self._read(file)):
            return None
        self.used.add(feature)
        return {"type": "image_url", "image_url": {"url": url}}

    async def _file_text(self, file: AttachedFile, earlier: bool, without: Set[Feature]) -> str:
        name = json.dumps(file.filename, ensure_ascii=False)
        wanted = file.kind == "text" and not (earlier and Feature.EARLIER_TEXT_FILES in without)
        if not wanted or not (text := await self._read(file)):
            return f"[The file {name} is attached, but you cannot see it. {file.note}".strip() + "]"
        if earlier:
            self.used.add(Feature.EARLIER_TEXT_FILES)
        note = f"\n[{file.note}]" if file.note else ""
        return f"<file name={name}>\n{text}\n</file>{note}"

    async def _read(self, file: AttachedFile) -> str:
        """Its text, or its picture as a `data:` URL; nothing if storage has lost it."""
        if file.id not in self._contents:
            try:
                if file.kind == "image":
                    data, mime_type = await file.picture()
                    content = f"data:{mime_type};base64,{base64.b64encode(data).decode()}"
                else:
                    content = clean_text(await file.text())
            except OSError:
                content = ""
            self._contents[file.id] = content
        return self._contents[file.id]


def _ever_smaller(turn: list[_Said | Step]) -> Iterator[tuple[list[_Said | Step], set[Feature]]]:
    """The turn, with the files to omit. One that does not fit would hide all before it too."""
    yield turn, set()
    yield turn, {Feature.EARLIER_IMAGES}
    no_files = {Feature.EARLIER_IMAGES, Feature.EARLIER_TEXT_FILES}
    yield turn, no_files
    yield [_abridged(item) if isinstance(item, Step) else item for item in turn], no_files


def _abridged(step: Step) -> Step:
    def start_of(result: str) -> str:
        if len(result) <= ABRIDGED_CHARS:
            return result
        return f"{result[:ABRIDGED_CHARS]}…\n[Shortened from {len(result):,} characters.]"

    return replace(step, calls=[(call, start_of(result)) for call, result in step.calls])


def _turns_from_newest(history: Sequence[PastMessage]) -> Iterator[list[_Said | Step]]:
    steps: list[Step] = []
    for place in reversed(range(len(history))):
        message = history[place]
        if message.role != "user":
            steps[:0] = _past_steps(message, place)
            continue
        # Many chat templates insist on an assistant's words before each user's.
        if not steps or steps[-1].calls:
            steps.append(Step(instructions.NO_REPLY))
        yield [_Said(message.content, message.attachments, earlier=True), *steps]
        steps = []


def _past_steps(message: PastMessage, place: int) -> list[Step]:
    steps = [Step()]
    for order, part in enumerate(message.steps or [message.content]):
        if isinstance(part, PastToolCall):
            # Stored ids may repeat, or be another server's, in a form that this one refuses.
            call = Call(f"h{place:04}{order:04}", part.name, [result_text(dict(part.args))])
            stopped = part.status == "cancelled"
            result = instructions.UNFINISHED_CALL if stopped else result_text(part.result)
            steps[-1].calls.append((call, result))
        elif steps[-1].calls:
            steps.append(Step(part))
        else:
            steps[-1].text += part
    steps += [Step(f"[You showed the file {file.filename}.]") for file in message.attachments]
    return [step for step in steps if step.text.strip() or step.calls]
