"""Usage as CSV."""

import csv
from collections.abc import Iterable
from typing import Any

from django.http import HttpResponse
from django.utils.http import content_disposition_header

from django_aiui.chat.admin.usage.figures import Figures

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
