"""Picks a sum, or numbers to chart, out of a message. The demo agent has no model to do it."""

import re
from typing import Any

from django_aiui.providers.tools.builtin.charting import KIND_NAMES

_MAX_LENGTH = 20_000
_THOUSANDS = re.compile(r"(?<![\d.,])\d{1,3}(?:,\d{3})+(?!,?\d)")
_PUNCTUATION = str.maketrans("、，،：", ",,,:")
_WORDS = {"plus": "+", "minus": "-", "times": "*", "multiplied by": "*", "divided by": "/"}
_OPERATOR_WORD = re.compile(rf"\b({'|'.join(_WORDS)})\b", re.IGNORECASE)
_TIMES = re.compile(r"(?<=[\d)]) ?x ?(?=[\d(])")
_FUNCTION = r"\b(?:sqrt|abs|round|floor|ceil|exp|ln|log\d*|a?sin|a?cos|a?tan|factorial|min|max)\("
_SUM = re.compile(rf"(?:{_FUNCTION}|\bpi\b|% of\b|(?<=\d)e(?=[-+]?\d)|[-+*/^%×÷−()\d.,π²³ ])+")
_OPERATION = re.compile(r"[\d)iπ] *(?:[+*/^%×÷] *[-+*/\w(.]|[²³])|[\d)](?:[-−]| [-−] )[\d(]|\w\(")
_DATE = re.compile(r"\d{4}-\d\d(?:-\d\d)?")
_ASKS_FOR_CHART = re.compile(r"\b(?:chart|plot|graph|draw|pie|bars?|line)\b", re.IGNORECASE)
_REQUEST = re.compile(r"^.*\b(?:chart|plot|graph|draw|pie)\b(?: (?:of|for|with)\b)?", re.IGNORECASE)
_NUMBER = re.compile(r"(?<![\w.-])-?[$€£]?\d+(?:\.\d+)?(?![\w-])")
_FILLER = " \t\r\n:;=,.?!-–|%$€£"


def find_sum(message: str) -> str:
    """The longest stretch of arithmetic, or nothing."""
    text = _OPERATOR_WORD.sub(lambda word: _WORDS[word[0].lower()], _plain(message))
    text = _DATE.sub(";", _TIMES.sub(" * ", re.sub("[$€£]", "", text)))
    stretches = (found.lstrip(" ,").rstrip(" .,") for found in _SUM.findall(text))
    return max((each for each in stretches if _OPERATION.search(each)), key=len, default="")


def chart_arguments(message: str, *, must_ask: bool) -> dict[str, Any] | None:
    """Arguments for `chart` from, say, `Pie chart of a budget: Rent 950, Food 420`."""
    text = _plain(message)
    first_line = text.partition("\n")[0]
    kind = _kind(first_line.lower())
    asked = kind or _ASKS_FOR_CHART.search(text)
    if must_ask and not asked:
        return None
    request = _REQUEST.match(first_line.partition(":")[0])
    data, title = text[request.end() :] if request else text, ""
    head, *tail = re.split("[:\n]", data, maxsplit=1)
    # In "Jan: 120, Feb: 150" the first colon follows a label, not a title.
    labelled = re.match(r"[^:\n]+: *-?[$€£]?[\d.]+%? *[,;\n][^:]*:", data)
    if tail and not labelled and (data[len(head)] == ":" or not _NUMBER.search(head)):
        title, data = head.strip(), tail[0]
    points = _points(re.sub(r"(?<=\d),? and ", ", ", data))
    if len(points) == 1 and "," in message:
        # What looked like 100,200,300 was three numbers.
        points = [("", _value(part)) for part in f"{points[0][1]:,}".split(",")]
    if len(points) < (2 if asked else 3):
        return None
    return {
        "kind": kind or "bar",
        "title": title[:1].upper() + title[1:],
        "labels": [label or str(place) for place, (label, value) in enumerate(points, 1)],
        "values": [value for label, value in points],
    }


def _kind(line: str) -> str:
    """The kind of chart that the line names, in English or in the user's language."""
    if english := re.search(r"\b(bar|line|pie)\b", line):
        return english[1]
    return next((kind for kind, name in KIND_NAMES.items() if name.lower() in line), "")


def _plain(message: str) -> str:
    text = _THOUSANDS.sub(lambda number: number[0].replace(",", ""), message[:_MAX_LENGTH].strip())
    return text.translate(_PUNCTUATION)


def _points(data: str) -> list[tuple[str, float]]:
    rows = [row for row in re.split(r"[;\n]" if "\n" in data.strip() else "[,;]", data) if row]
    found = [list(_NUMBER.finditer(row)) for row in rows]
    if len(rows) > 1 and all(len(numbers) <= 2 for numbers in found):
        # In "2023 150" the value is the last number, and the rest is its label.
        return [
            (_label(row[: last.start()]) or _label(row[last.end() :]), _value(last[0]))
            for row, numbers in zip(rows, found, strict=True)
            for last in numbers[-1:]
        ]
    labels = _NUMBER.split(data)
    numbers = _NUMBER.findall(data)
    return [(_label(label), _value(n)) for label, n in zip(labels, numbers, strict=False)]


def _label(text: str) -> str:
    return text.strip(_FILLER)


def _value(number: str) -> float:
    value = float(re.sub("[$€£]", "", number))
    return int(value) if value.is_integer() and abs(value) < 1e15 else value
