"""The geometry of the usage page's charts, in percent, for templates to draw as SVG."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from django.utils.formats import date_format
from django.utils.translation import gettext_lazy as _

from django_aiui.chat.admin import cells
from django_aiui.chat.admin.usage.figures import Figures

BAR_SHARE = 0.76


@dataclass(frozen=True)
class Measure:
    name: str
    title: Any
    value: Callable[[Figures], Any]
    show: Callable[[Any], str]
    """Formats a value."""
    qualified: Callable[[Figures], str] | None = None
    """The text of a sum that may be partly unknown."""
    unknown: Callable[[Figures], int] = lambda row: 0

    def text(self, row: Figures) -> str:
        return self.qualified(row) if self.qualified else self.show(self.value(row))

    def top(self, rows: Sequence[Figures]) -> Any:
        return max((self.value(row) or 0 for row in rows), default=0)

    def percent(self, row: Figures, top: Any) -> float:
        """Anything above zero stays visible."""
        value = self.value(row)
        return max(1.0, float(Decimal(value) / Decimal(top)) * 100) if value else 0.0


MEASURES = [
    Measure("runs", _("Runs"), lambda row: row.runs, cells.count),
    Measure("errors", _("Errors"), lambda row: row.errors, cells.count),
    Measure(
        "tokens",
        _("Tokens"),
        lambda row: row.tokens,
        cells.count,
        Figures.tokens_text,
        lambda row: row.unmetered,
    ),
    Measure(
        "cost",
        _("Cost"),
        lambda row: row.known_cost,
        cells.dollars,
        Figures.cost_text,
        lambda row: row.unpriced,
    ),
    Measure("latency", _("Mean first token"), lambda row: row.mean_first_token_ms, cells.duration),
    Measure("latency", _("Mean duration"), lambda row: row.mean_duration_ms, cells.duration),
]


def day_charts(days: Sequence[Figures], total: Figures) -> list[dict[str, Any]]:
    """For each measure, its total and a column for each day."""
    labels = [date_format(day.key, "MONTH_DAY_FORMAT") for day in days]
    slot = 100 / len(days)
    charts = []
    for measure in MEASURES:
        top = measure.top(days)
        columns = [
            {
                "x": f"{slot * (place + (1 - BAR_SHARE) / 2):.2f}",
                "y": f"{100 - measure.percent(day, top):.1f}",
                "tip": f"{label}: {measure.text(day)}",
                "unknown": measure.unknown(day),
            }
            for place, (label, day) in enumerate(zip(labels, days, strict=True))
            if day.runs
        ]
        charts.append(
            {
                "measure": measure,
                "total": measure.text(total),
                "unknown": measure.unknown(total),
                "top": measure.show(top) if top else "",
                "width": f"{slot * BAR_SHARE:.2f}",
                "columns": columns,
                "first": labels[0],
                "last": labels[-1],
            }
        )
    return charts


def bar_rows(rows: Sequence[Figures]) -> list[tuple[Any, list[dict[str, str]]]]:
    """For each row, its key and a bar for each measure, scaled within that measure."""
    scales = [(measure, measure.top(rows)) for measure in MEASURES]

    def bars(row: Figures) -> list[dict[str, str]]:
        return [
            {"name": each.name, "text": each.text(row), "width": f"{each.percent(row, top):.1f}"}
            for each, top in scales
        ]

    return [(row.key, bars(row)) for row in rows]
