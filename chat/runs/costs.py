"""What a run's model calls used, and their price."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self
from uuid import UUID

from django_aiui.chat.messages.parts import ChatMessage, ReasoningPart
from django_aiui.chat.models import Run
from django_aiui.providers import PastMessage
from django_aiui.values import clean_text

CHARS_IN_A_TOKEN = 4


@dataclass(frozen=True)
class Usage:
    model: str
    input_tokens: int
    output_tokens: int

    @classmethod
    def of(cls, data: Mapping[str, Any]) -> Self:
        used, made = (
            min(max(0, int(data.get(f"{way}_tokens") or 0)), 2**40) for way in ("input", "output")
        )
        return cls(clean_text(str(data.get("model") or ""))[:200], used, made)


def estimated_tokens(
    history: Sequence[PastMessage], message: ChatMessage, reply: ChatMessage
) -> int:
    """For a stopped run: a model reports its usage only at the end of its stream."""
    texts = [past.content for past in history] + [message.content, reply.content]
    texts += [part.text for part in reply.each(ReasoningPart)]
    return sum(map(len, texts)) // CHARS_IN_A_TOKEN


def price(calls: Sequence[Usage]) -> Decimal | None:
    """In US dollars; None if any call's model is unknown. Each call has its own price tier."""
    import genai_prices

    total = Decimal(0)
    for call in calls:
        usage = genai_prices.Usage(input_tokens=call.input_tokens, output_tokens=call.output_tokens)
        try:
            total += genai_prices.calc_price(usage, call.model).total_price
        except LookupError:
            return None
    return total


def store_cost(run_id: str, calls: Sequence[Usage]) -> None:
    if (cost := price(calls)) is not None:
        Run.objects.filter(pk=UUID(run_id)).update(cost=cost)
