"""The conversation of one run, as messages in OpenAI's shape that a model server accepts."""

import base64
import json
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import groupby
from typing import Any

from django_aiui.providers.agent.tool_calls import Call, new_call_id
from django_aiui.providers.context import AttachedFile, PastMessage, PastToolCall, RunContext
from django_aiui.providers.tools import ToolResult, result_text
from django_aiui.providers.tools.definition import VALID_NAME
from django_aiui.values import clean_text

Json = dict[str, Any]

IMAGE_CHARS = 20_000
"""What an image counts as in the history's budget. It is set high to bound a request's bytes."""
ABRIDGED_CHARS = 2000
"""What is kept of each tool result of an earlier turn that is too long."""

NO_REPLY = "[No answer was given.]"
UNFINISHED_CALL = "The call was stopped before it returned a result."
TOOL_IMAGES = "[These images are from the tool results above. The user can see them too.]"


@dataclass
class Step:
    """What a model said, and the calls that it then made, each with its result."""

    text: str = ""
    calls: list[tuple[Call, str]] = field(default_factory=list)
    reasoning: str = ""


def step_messages(step: Step, without_tools: bool) -> list[Json]:
    text = clean_text(step.text).strip()
    if without_tools or not step.calls:
        told = [f"[{call.name}({call.text}) returned: {result}]" for call, result in step.calls]
        return [{"role": "assistant", "content": clean_text("\n".join([text, *told]).strip())}]
    calls = [_call_json(call) for call, result in step.calls]
    said: Json = {"role": "assistant", "content": text or None, "tool_calls": calls}
    if step.reasoning:
        said["reasoning_content"] = clean_text(step.reasoning)
    results = [
        {"role": "tool", "tool_call_id": call.id, "content": clean_text(result)}
        for call, result in step.calls
    ]
    return [said, *results]


def _call_json(call: Call) -> Json:
    """Servers refuse a history that holds a malformed call, even one that their model made."""
    name = call.name if VALID_NAME.fullmatch(call.name) else "unknown"
    function = {"name": name, "arguments": clean_text(call.text) if call.args else "{}"}
    extra = {"extra_content": call.extra_content} if call.extra_content else {}
    return {"id": call.id, "type": "function", "function": function, **extra}


def alternating(messages: list[Json]) -> list[Json]:
    """Join neighbours of one role."""
    joined = []
    for role, group in groupby(messages, lambda message: message["role"]):
        same = list(group)
        if role == "tool" or len(same) == 1:
            joined += same
            continue
        contents = [message["content"] for message in same if message["content"]]
        if all(isinstance(content, str) for content in contents):
            joined.append({**same[-1], "content": "\n\n".join(contents)})
        else:
            joined.append({**same[-1], "content": [p for c in contents for p in as_parts(c)]})
    return joined


def text_part(text: str) -> Json:
    return {"type": "text", "text": text}


def as_parts(content: str | list[Json] | None) -> list[Json]:
    if isinstance(content, list):
        return content
    return [text_part(content)] if content else []


def size_of(message: Json) -> int:
    parts = as_parts(message["content"])
    said = sum(len(part["text"]) if "text" in part else IMAGE_CHARS for part in parts)
    return said + sum(len(call["function"]["arguments"]) for call in message.get("tool_calls", ()))


class Feature(Enum):
    """What a request can do without, if a server refuses it."""

    USAGE = auto()
    TOOLS = auto()
    SYSTEM_ROLE = auto()
    EARLIER_TEXT_FILES = auto()
    EARLIER_IMAGES = auto()
    IMAGES = auto()


@dataclass
class _UserMessage:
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
        self._question = _UserMessage(message, run.attachments)
        self._since: list[_UserMessage | Step] = []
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
            self._since.append(_UserMessage(TOOL_IMAGES, images))

    def add_exchange(self, answer: str, request: str) -> None:
        self._since += [Step(answer), _UserMessage(request)]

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
        """The newest whole turns that fit. A turn is shortened before it is left out."""
        messages: list[Json] = []
        self.earlier_chars = 0
        for turn in _turns_from_newest(self._history):
            for items, omitted in _shorter_versions(turn):
                rendered = await self._render(items, {*without, *omitted})
                size = sum(map(size_of, rendered))
                if self.earlier_chars + size <= self.budget:
                    break
            else:
                break
            self.earlier_chars += size
            messages[:0] = rendered
        return messages

    async def _render(
        self, items: Sequence[_UserMessage | Step], without: Set[Feature]
    ) -> list[Json]:
        messages = []
        for item in items:
            if isinstance(item, Step):
                messages += step_messages(item, Feature.TOOLS in without)
            elif item.text is not TOOL_IMAGES or Feature.IMAGES not in without:
                messages.append({"role": "user", "content": await self._content(item, without)})
        return messages

    async def _content(self, said: _UserMessage, without: Set[Feature]) -> str | list[Json]:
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


def _shorter_versions(
    turn: list[_UserMessage | Step],
) -> Iterator[tuple[list[_UserMessage | Step], set[Feature]]]:
    """The turn and the files to omit. Leaving a turn out would leave out all earlier ones too."""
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


def _turns_from_newest(history: Sequence[PastMessage]) -> Iterator[list[_UserMessage | Step]]:
    steps: list[Step] = []
    for place in reversed(range(len(history))):
        message = history[place]
        if message.role != "user":
            steps[:0] = _past_steps(message, place)
            continue
        # Many chat templates insist on an assistant's words before each user's.
        if not steps or steps[-1].calls:
            steps.append(Step(NO_REPLY))
        yield [_UserMessage(message.content, message.attachments, earlier=True), *steps]
        steps = []


def _past_steps(message: PastMessage, place: int) -> list[Step]:
    steps = [Step()]
    for order, part in enumerate(message.steps or [message.content]):
        if isinstance(part, PastToolCall):
            # Stored ids may repeat, or be another server's, in a form that this one refuses.
            call = Call(f"h{place:04}{order:04}", part.name, [result_text(dict(part.args))])
            stopped = part.status == "cancelled"
            result = UNFINISHED_CALL if stopped else result_text(part.result)
            steps[-1].calls.append((call, result))
        elif steps[-1].calls:
            steps.append(Step(part))
        else:
            steps[-1].text += part
    steps += [Step(f"[You showed the file {file.filename}.]") for file in message.attachments]
    return [step for step in steps if step.text.strip() or step.calls]
