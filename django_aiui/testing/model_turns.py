"""What the scripted model says, in OpenAI's wire shapes, and the requests that it refuses."""

import json
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class ToolCall:
    name: str
    args: Mapping[str, Any] | str = "{}"
    """A string is sent as it is, so it may be malformed."""
    id: str | None = None
    """A new one by default. With "", none is sent."""
    index: int | None = None
    """Its place among the turn's calls by default."""

    def wire(self) -> Json:
        arguments = self.args if isinstance(self.args, str) else json.dumps(self.args)
        call: Json = {"type": "function", "function": {"name": self.name, "arguments": arguments}}
        if self.id != "":
            call["id"] = self.id or f"call_{uuid.uuid4().hex[:12]}"
        return call


@dataclass(frozen=True)
class Turn:
    """One answer of the model."""

    text: str | Sequence[str] = ""
    """A string streams a word at a time, and a list an item at a time. So does `reasoning`."""
    reasoning: str | Sequence[str] = ""
    tool_calls: Sequence[ToolCall] = ()
    images: Sequence[str] = ()
    """URLs, usually `data:` ones, for `delta.images`."""
    chunks: Sequence[Json | bytes] = ()
    """Streamed after the above: a whole chunk (with `choices` or `error`), a delta, or bytes."""
    usage: tuple[int, int] = (10, 5)
    """Input and output tokens."""
    finish_reason: str = ""
    """`stop` or `tool_calls` by default."""
    delay: float = 0
    """Seconds between chunks."""
    hang: bool = False
    """Never finish."""
    cut_off: bool = False
    """End the response with no finish reason."""
    drop: bool = False
    """Break the connection instead of finishing."""
    status: int = 200
    """Any other makes this an HTTP error, with `error` and `code`."""
    error: str = "A scripted error."
    code: str | None = None

    def completion(self, request: Json) -> Json:
        message: Json = {"role": "assistant", "content": "".join(self.text) or None}
        if self.reasoning:
            message["reasoning_content"] = "".join(self.reasoning)
        if self.tool_calls:
            message["tool_calls"] = [call.wire() for call in self.tool_calls]
        if self.images:
            message["images"] = [_image(url) for url in self.images]
        choice = {"index": 0, "message": message, "finish_reason": self._reason()}
        return {**_head(request, "chat.completion"), "choices": [choice], "usage": self._usage()}

    def stream(self, request: Json) -> Iterator[Json | bytes]:
        head = _head(request, "chat.completion.chunk")

        def chunk(delta: Json, reason: str | None = None) -> Json:
            return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

        yield from map(chunk, self._deltas())
        for raw in self.chunks:
            yield raw if isinstance(raw, bytes) or raw.keys() & {"choices", "error"} else chunk(raw)
        if not (self.hang or self.cut_off or self.drop):
            yield chunk({}, self._reason())
            if (request.get("stream_options") or {}).get("include_usage"):
                yield {**head, "choices": [], "usage": self._usage()}

    def _deltas(self) -> Iterator[Json]:
        yield {"role": "assistant", "content": ""}
        yield from ({"reasoning_content": token} for token in _tokens(self.reasoning))
        yield from ({"content": token} for token in _tokens(self.text))
        yield from ({"images": [_image(url)]} for url in self.images)
        for place, call in enumerate(self.tool_calls):
            index = place if call.index is None else call.index
            opening = call.wire()
            arguments, opening["function"]["arguments"] = opening["function"]["arguments"], ""
            yield {"tool_calls": [{"index": index, **opening}]}
            half = len(arguments) // 2
            for piece in (arguments[:half], arguments[half:]):
                yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}

    def _reason(self) -> str:
        return self.finish_reason or ("tool_calls" if self.tool_calls else "stop")

    def _usage(self) -> Json:
        read, written = self.usage
        return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def _head(request: Json, kind: str) -> Json:
    name = f"chatcmpl-{uuid.uuid4().hex[:12]}"
    return {"id": name, "object": kind, "created": 1, "model": request.get("model", "scripted")}


def _tokens(text: str | Sequence[str]) -> Sequence[str]:
    return re.findall(r"\s*\S+|\s+", text) if isinstance(text, str) else text


def _image(url: str) -> Json:
    return {"type": "image_url", "image_url": {"url": url}}


def broken_rule(messages: Sequence[Json]) -> str:
    """Why a real server would refuse these messages, if it would."""
    if not messages:
        return "messages must not be empty."
    unanswered: list[str] = []
    for place, message in enumerate(messages):
        role, content = message.get("role"), message.get("content")
        calls = [call.get("id") for call in message.get("tool_calls") or ()]
        parts = content if isinstance(content, list) else ()
        if role not in ("system", "developer", "user", "assistant", "tool"):
            return f"messages[{place}] has an unknown role."
        if role != "user" and any(part.get("type") == "image_url" for part in parts):
            return f"messages[{place}]: images are only allowed in messages with role 'user'."
        if role == "tool":
            if message.get("tool_call_id") not in unanswered:
                return f"messages[{place}] with role 'tool' answers no preceding tool call."
            unanswered.remove(message["tool_call_id"])
        elif unanswered:
            break
        elif not content and not calls:
            return f"messages[{place}] is empty."
        elif not all(calls) or len(set(calls)) < len(calls):
            return f"messages[{place}]: each tool call needs an id of its own."
        else:
            unanswered = calls
    return f"These tool calls have no result: {', '.join(unanswered)}." if unanswered else ""
