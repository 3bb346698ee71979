"""Reads one streamed response of a model as events."""

import asyncio
import json
from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal

import orjson
from django.utils.translation import gettext as _

from django_aiui.conf import config
from django_aiui.providers.agent.tool_calls import CallAssembler
from django_aiui.providers.base import ProviderError
from django_aiui.providers.context import RunChannel
from django_aiui.providers.endpoint import ModelError, check_json_size, length_error, read_body
from django_aiui.providers.events import RunEvent

if TYPE_CHECKING:
    from aiohttp import ClientResponse

_OPEN, _CLOSE = "<think>", "</think>"
BACKLOG_BYTES = 16_000
"""After a read as large as this, more is likely to be waiting."""


def require_finished(finish_reason: str) -> None:
    """Raise a `ProviderError` if a stream that ended so, in OpenAI's words, was cut off."""
    match finish_reason:
        case "" | "error":
            raise ProviderError(
                _("The reply was cut off before its end."),
                hint=_("The model server stopped sending."),
            )
        case "length":
            raise length_error()
        case "content_filter":
            raise ProviderError(_("The reply was cut off by the model's content filter."))


class HiddenOutput:
    """Counts what a run's model writes that is no event yet: tool arguments, or text under review.

    The engine sees only events, so it would take the model for silent, and could not limit it.
    """

    def __init__(self, channel: RunChannel) -> None:
        self.keep_alive, self.next_tick = channel.keep_alive, channel.next_tick
        self._room = config().MAX_REPLY_CHARS

    def add(self, chars: int) -> None:
        if chars:
            self.keep_alive()
        self._room -= chars
        if self._room < 0:
            hint = _("The model's tool calls or unshown text were longer than MAX_REPLY_CHARS.")
            raise length_error(hint)


class ModelStream:
    def __init__(self, model: str, hidden: HiddenOutput, *, lead_in: str = "") -> None:
        """`lead_in` is streamed before the first text, if there is any."""
        self.model = model
        self.finish_reason = ""
        self.tool_calls = CallAssembler()
        self.has_images = False
        self.reasoning_content: list[str] = []
        """Reasoning that came under this name, which DeepSeek wants back with a tool's result."""
        self._hidden = hidden
        self._lead_in = lead_in
        self._texts: list[str] = []
        self._tags = ThinkTags()
        self._tokens: list[str] = []
        self._events: list[RunEvent] = []
        self._usage: Mapping[str, Any] = {}
        self._error: ProviderError | None = None
        self._done = False

    @property
    def text(self) -> str:
        return "".join(self._texts)

    async def read(self, response: "ClientResponse") -> AsyncGenerator[RunEvent, None]:
        """All the text that has arrived by each wake-up is one event."""
        from aiohttp import ClientError

        async with response:
            unfinished = bytearray()
            try:
                # A broken connection leaves no finish reason, which is how the caller learns of it.
                with suppress(ClientError):
                    if response.content_type == "application/json":
                        self._take_lines([b"data:" + await read_body(response)])
                    while not self._done and (data := await response.content.readany()):
                        whole, newline, rest = data.rpartition(b"\n")
                        if newline:
                            self._take_lines((unfinished + whole).split(b"\n"))
                            unfinished.clear()
                            for event in self._drain():
                                yield event
                        else:
                            check_json_size(len(unfinished) + len(rest))
                            self._hidden.keep_alive()
                        unfinished += rest
                        if len(data) < BACKLOG_BYTES and not self.finish_reason:
                            await self._pause(response)
                self._take_lines([unfinished])
            except ProviderError as over_limit:
                self._error = over_limit
            for event in self.end():
                yield event
            if not response.content.at_eof():
                # Only a response that was read to its end leaves its connection for reuse.
                with suppress(ClientError, TimeoutError):
                    async with asyncio.timeout(0.05):
                        await response.content.read()

    async def _pause(self, response: "ClientResponse") -> None:
        """Let tokens gather in the socket, since a read costs about the same at any size."""
        transport = response.connection and response.connection.transport
        if transport and (tick := self._hidden.next_tick()):
            transport.pause_reading()
            try:
                await tick
            finally:
                transport.resume_reading()

    def feed(self, chunk: dict[str, Any]) -> list[RunEvent]:
        """The events of a chunk that another client has read. Call `end` after the last."""
        self._take(chunk)
        return self._drain()

    def end(self) -> list[RunEvent]:
        self._flush_text()
        self._add(*self._tags.flush())
        if self._usage:
            read, written = (self._usage.get(f"{n}_tokens") for n in ("prompt", "completion"))
            self._events.append(RunEvent.usage(self.model, read or 0, written or 0))
        return self._drain()

    def require_finished(self) -> None:
        """Raise a `ProviderError` if the stream brought an error or was cut off."""
        if self._error:
            raise self._error
        require_finished(self.finish_reason)

    def _take_lines(self, lines: Iterable[bytes | bytearray]) -> None:
        for line in lines:
            if line.startswith(b"data:"):
                try:
                    chunk = orjson.loads(line[5:])
                except ValueError:
                    chunk = self._not_strict_json(line[5:].strip())
                if isinstance(chunk, dict):
                    self._take(chunk)
                if self._done:
                    return

    def _not_strict_json(self, data: bytes | bytearray) -> Any:
        if data == b"[DONE]":
            self._done = True
        elif data:
            try:
                # orjson refuses half of an emoji, whose other half is in the next chunk.
                return json.loads(data.decode(errors="replace"))
            except ValueError:
                # Skipping it would lose words unnoticed, so the answer ends here, unfinished.
                self._done = True
        return None

    def _take(self, chunk: dict[str, Any]) -> None:
        if chunk.get("error"):
            self._error = ModelError.from_response(500, json.dumps(chunk).encode(), self.model)
            self._done = True
        if usage := chunk.get("usage"):
            self._usage = usage
        if not (choices := chunk.get("choices")):
            return
        choice = choices[0]
        if reason := choice.get("finish_reason"):
            self.finish_reason = reason
        delta = choice.get("delta") or choice.get("message") or {}
        content = delta.get("content")
        if len(delta) > 1 or content is None:
            self._take_extras(delta)
        if isinstance(content, str):
            self._tokens.append(content)
        elif content:
            self._tokens.extend(part.get("text") or "" for part in content)

    def _take_extras(self, delta: dict[str, Any]) -> None:
        if thought := delta.get("reasoning_content"):
            self.reasoning_content.append(thought)
        if thought := thought or delta.get("reasoning"):
            self._flush_text()
            self._add(thought, "")
        if refusal := delta.get("refusal"):
            self._tokens.append(refusal)
        for image in delta.get("images") or ():
            self._flush_text()
            self.has_images = True
            url = image["image_url"]["url"]
            self._events.append(RunEvent.element({"type": "image", "url": url}))
        for piece in delta.get("tool_calls") or ():
            self._hidden.add(self.tool_calls.add(piece))

    def _flush_text(self) -> None:
        if self._tokens:
            self._add(*self._tags.split("".join(self._tokens)))
            self._tokens.clear()

    def _add(self, reasoning: str, text: str) -> None:
        if reasoning:
            self._events.append(RunEvent.reasoning(reasoning))
        if text:
            self._events.append(RunEvent.text(text if self._texts else self._lead_in + text))
            self._texts.append(text)

    def _drain(self) -> list[RunEvent]:
        self._flush_text()
        events, self._events = self._events, []
        return events


class ThinkTags:
    """Separates the `<think>…</think>` with which some models open an answer.

    Only an opening tag that comes before any text counts, so one in code or prose is literal.
    """

    def __init__(self) -> None:
        self._state: Literal["start", "thinking", "after", "text"] = "start"
        self._held = ""

    def split(self, token: str) -> tuple[str, str]:
        """The reasoning and the text that are certain once `token` has come."""
        if self._state == "text":
            return "", token
        rest, self._held, reasoning = self._held + token, "", ""
        while rest:
            if self._state == "thinking":
                thought, closed, rest = rest.partition(_CLOSE)
                if closed:
                    self._state = "after"
                elif (at := thought.rfind("<")) >= 0 and _CLOSE.startswith(thought[at:]):
                    thought, self._held = thought[:at], thought[at:]
                reasoning += thought
                continue
            opening = rest.lstrip()
            if opening.startswith(_OPEN):
                self._state, rest = "thinking", opening.removeprefix(_OPEN)
            elif _OPEN.startswith(opening):
                self._held = rest
                break
            else:
                text = opening if self._state == "after" else rest
                self._state = "text"
                return reasoning, text
        return reasoning, ""

    def flush(self) -> tuple[str, str]:
        """What was held back in case it became a tag."""
        held, self._held = self._held, ""
        if self._state == "thinking":
            return held, ""
        return "", held.lstrip() if self._state == "after" else held
