"""Sums over runs. What some runs did not report is counted apart, never as zero."""

from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, Self

from django.contrib.auth import get_user_model
from django.db.models import Avg, Count, F, Max, Q, QuerySet, Sum
from django.db.models.functions import TruncDate
from django.utils.translation import gettext as _

from django_aiui.chat.admin import cells
from django_aiui.chat.models import Run
from django_aiui.chat.models.conversations import Status

SUMS = {
    "runs": Count("*"),
    "errors": Count("status", filter=Q(status__in=[Status.FAILED, Status.INTERRUPTED])),
    "tokens_in": Sum("input_tokens", default=0),
    "tokens_out": Sum("output_tokens", default=0),
    "metered": Count("input_tokens"),
    "known_cost": Sum("cost", default=0),
    "priced": Count("cost"),
    "mean_first_token_ms": Avg("first_token_ms"),
    "mean_duration_ms": Avg("duration_ms"),
    "longest_ms": Max("duration_ms"),
}


@dataclass
class Figures:
    key: Any = None
    """The day, agent or user that they are of."""
    runs: int = 0
    errors: int = 0
    tokens_in: int = 0
    tokens_out: int = 0
    metered: int = 0
    """The runs that reported their tokens."""
    known_cost: Decimal = Decimal(0)
    priced: int = 0
    mean_first_token_ms: float | None = None
    mean_duration_ms: float | None = None
    longest_ms: int | None = None

    @classmethod
    def of(cls, runs: QuerySet[Run]) -> Self:
        return cls(**runs.aggregate(**SUMS))

    @property
    def tokens(self) -> int:
        return self.tokens_in + self.tokens_out

    @property
    def unmetered(self) -> int:
        return self.runs - self.metered

    @property
    def unpriced(self) -> int:
        return self.runs - self.priced

    def tokens_text(self) -> str:
        return _with_unknown(cells.count(self.tokens), self.metered, self.unmetered)

    def cost_text(self) -> str:
        return _with_unknown(cells.dollars(self.known_cost), self.priced, self.unpriced)


def _with_unknown(total: str, known: int, unknown: int) -> str:
    if not unknown:
        return total
    return _("%(total)s + unknown") % {"total": total} if known else _("unknown")


def by_day(runs: QuerySet[Run], first: date, last: date) -> list[Figures]:
    """Every day of the period, in the current time zone."""
    found = {row.key: row for row in _grouped(runs, TruncDate("started_at"))}
    days = (first + timedelta(n) for n in range((last - first).days + 1))
    return [found.get(day) or Figures(day) for day in days]


def by_agent(runs: QuerySet[Run], limit: int | None = None) -> list[Figures]:
    return _grouped(runs, F("agent_name"), limit)


def by_user(runs: QuerySet[Run], limit: int | None = None) -> list[Figures]:
    """All anonymous visitors make one row, whose key is None."""
    return _grouped(runs, F(f"session__user__{get_user_model().USERNAME_FIELD}"), limit)


def _grouped(runs: QuerySet[Run], key: Any, limit: int | None = None) -> list[Figures]:
    rows = runs.values(key=key).annotate(**SUMS).order_by(F("runs").desc(), "key")
    return [Figures(**row) for row in rows[:limit]]
