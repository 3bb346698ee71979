"""Chat messages in OpenAI's wire shape."""

from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from django_aiui.providers.agent.tool_calls import Call
from django_aiui.providers.tools.definition import VALID_NAME
from django_aiui.values import clean_text

Json = dict[str, Any]

IMAGE_CHARS = 20_000
"""What an image counts as in the history's budget. It is set high to bound a request's bytes."""


@dataclass
class Step:
    """What a model said, and the calls that it then made, each with its result."""

    text: str = ""
    calls: list[tuple[Call, str]] = field(default_factory=list)
    reasoning: str = ""


def step_messages(step: Step, as_prose: bool) -> list[Json]:
    text = clean_text(step.text).strip()
    if as_prose or not step.calls:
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
