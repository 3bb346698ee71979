"""Sums over runs, and their CSV. What some runs did not report is counted apart from zero."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, Self

from django.db.models import Avg, Count, F, Max, QuerySet, Sum
from django.db.models.functions import TruncDate
from django.http import HttpResponse
from django.utils.http import content_disposition_header
from django.utils.translation import gettext as _

from django_aiui.chat.admin import cells
from django_aiui.chat.admin.filters import FAILED
from django_aiui.chat.models import Run

SUMS = {
    "runs": Count("*"),
    "errors": Count("status", filter=FAILED),
    "tokens_in": Sum("input_tokens", default=0),
    "tokens_out": Sum("output_tokens", default=0),
    "metered": Count("input_tokens"),
    "known_cost": Sum("cost", default=0),
    "priced": Count("cost"),
    "mean_first_token_ms": Avg("first_token_ms"),
    "mean_duration_ms": Avg("duration_ms"),
    "longest_ms": Max("duration_ms"),
}
UNKNOWN = "unknown"
COLUMNS = [
    "runs",
    "errors",
    "input_tokens",
    "output_tokens",
    "runs_of_unknown_tokens",
    "cost_usd",
    "known_cost_usd",
    "runs_of_unknown_cost",
    "mean_first_token_ms",
    "mean_duration_ms",
    "longest_duration_ms",
]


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
    rows = _grouped(runs, F("session__user"), limit)
    names = cells.user_names(row.key for row in rows)
    for row in rows:
        row.key = names.get(row.key)
    return sorted(rows, key=lambda row: (-row.runs, row.key or ""))


def _grouped(runs: QuerySet[Run], key: Any, limit: int | None = None) -> list[Figures]:
    rows = runs.values(key=key).annotate(**SUMS).order_by(F("runs").desc(), "key")
    return [Figures(**row) for row in rows[:limit]]


def csv_response(by: str, rows: Iterable[Figures], filename: str) -> HttpResponse:
    response = HttpResponse(content_type="text/csv; charset=utf-8")
    response["Content-Disposition"] = content_disposition_header(True, filename) or ""
    response.write("\ufeff")  # Without it, Excel reads the file in a local encoding.
    writer = csv.writer(response, quoting=csv.QUOTE_ALL)
    writer.writerow([by, *COLUMNS])
    for row in rows:
        writer.writerow([row.key if by == "day" else _as_text(row.key), *_numbers(row)])
    return response


def _as_text(name: Any) -> str:
    """A spreadsheet takes what starts with no letter for a formula, a number or a date."""
    text = "" if name is None else str(name)
    return f"'{text}" if text and not text[0].isalpha() else text


def _numbers(row: Figures) -> list[Any]:
    cost = f"{row.known_cost:.8f}"
    times = (row.mean_first_token_ms, row.mean_duration_ms, row.longest_ms)
    none_metered = row.runs and not row.metered
    return [
        row.runs,
        row.errors,
        *(UNKNOWN if none_metered else tokens for tokens in (row.tokens_in, row.tokens_out)),
        row.unmetered,
        UNKNOWN if row.unpriced else cost,
        cost,
        row.unpriced,
        *("" if time is None else round(time) for time in times),
    ]
