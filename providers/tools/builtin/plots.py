"""Lays out bar, line and pie charts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from django.utils.translation import pgettext

from django_aiui.providers.tools.builtin.canvas import (
    COLOURS,
    GRID,
    INK,
    LINE,
    MARGIN,
    MUTED,
    WIDTH,
    Canvas,
    measure,
    shorten,
    wrap,
)

_HEIGHT = 620
_SMALL = 17
_RIGHT = WIDTH - MARGIN


def number(value: float) -> str:
    if value and not 1e-4 <= abs(value) < 1e15:
        return f"{value:.4g}"
    places = 2 if abs(value) >= 100 else 4 if abs(value) >= 0.01 else 7
    return f"{value + 0.0:,.{places}f}".rstrip("0").rstrip(".")


class Scale:
    """Covers `values` in round steps, with `room` (a share of their range) beyond the extremes."""

    def __init__(self, values: Sequence[float], *, from_zero: bool, room: float = 0) -> None:
        low, high = min(values), max(values)
        if from_zero or math.isclose(low, high):
            low, high = min(low, 0), max(high, 0)
        if high - low < 1e-100:
            high = low + 1
        spare = (high - low) * room
        low, high = low - spare * (low < 0), high + spare * (high > 0)
        rough = (high - low) / 6
        if all(value == int(value) for value in values):
            rough = max(rough, 1)
        unit = 10.0 ** math.floor(math.log10(rough))
        self._step = next(unit * times for times in (1, 2, 5, 10, 20) if unit * times >= rough)
        first, last = math.floor(low / self._step), math.ceil(high / self._step)
        self.ticks = [self._step * each for each in range(first, last + 1)]

    def share(self, value: float) -> float:
        """From 0 at the first tick to 1 at the last."""
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])

    def label(self, tick: float) -> str:
        if not tick:
            return "0"
        if not 1e-6 <= self._step < 1e15:
            return f"{tick:.10g}"
        for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M")):
            if self._step >= size / 10:
                return number(tick / size) + suffix
        return f"{tick:,.{max(0, -math.floor(math.log10(self._step)))}f}"


@dataclass(frozen=True)
class Plot:
    labels: Sequence[str]
    names: Sequence[str]
    rows: Sequence[Sequence[float | None]]
    """For each name, a value for each label."""
    title: str
    x_label: str
    y_label: str

    @property
    def values(self) -> list[float]:
        return [value for row in self.rows for value in row if value is not None]

    def bars(self, slot: float) -> Iterator[tuple[float, float, float, str]]:
        """Each bar's middle along the label axis, thickness, value and colour."""
        count = len(self.rows)
        pitch = min(slot * 0.76 / count, 150)
        for order, row in enumerate(self.rows):
            for place, value in enumerate(row):
                if value is not None:
                    middle = slot * (place + 0.5) + pitch * (order - (count - 1) / 2)
                    yield middle, pitch * 0.92, value, COLOURS[order]


class _Frame:
    """Upright axes, with the grid and the labels drawn."""

    def __init__(self, plot: Plot, scale: Scale, every: int = 1) -> None:
        self.canvas = canvas = Canvas(_HEIGHT, plot.title)
        self._scale = scale
        _legend(canvas, plot.names)
        _caption(canvas, plot.y_label)
        self.left = _axis_left(scale)
        self.slot = (_RIGHT - self.left) / len(plot.labels)
        shown = [wrap(label, self.slot * every - 8) for label in plot.labels[::every]]
        self._top = canvas.top + 10
        self._bottom = _footer(canvas, plot.x_label) - LINE * max(map(len, shown)) - 10
        for tick in scale.ticks:
            y = self.y(tick)
            canvas.line([(self.left, y), (_RIGHT, y)], GRID if tick else MUTED)
            canvas.text((self.left - 12, y), scale.label(tick), 1, colour=MUTED)
        for order, lines in enumerate(shown):
            x = self.x(order * every)
            canvas.line([(x, self._bottom), (x, self._bottom + 6)], MUTED)
            for row, line in enumerate(lines):
                half = measure(line) / 2
                inside = min(max(x, half + 8), WIDTH - half - 8)
                canvas.text((inside, self._bottom + 24 + LINE * row), line, 0.5)

    def x(self, place: int) -> float:
        return self.left + self.slot * (place + 0.5)

    def y(self, value: float) -> float:
        return self._bottom - self._scale.share(value) * (self._bottom - self._top)


def bar(plot: Plot) -> Canvas:
    """Upright where every label fits under its bar, and on its side otherwise."""
    scale = Scale(plot.values, from_zero=True, room=0.07)
    room = (_RIGHT - _axis_left(scale)) / len(plot.labels) - 8
    if any(" ".join(wrap(label, room)) != label for label in plot.labels):
        return _sideways_bar(plot)
    frame = _Frame(plot, scale)
    bars = list(plot.bars(frame.slot))
    pitch = frame.slot if len(plot.rows) == 1 else bars[0][1]
    numbered = all(measure(number(value), _SMALL) < pitch - 2 for value in plot.values)
    for middle, thickness, value, colour in bars:
        x, y = frame.left + middle, frame.y(value)
        frame.canvas.box((x - thickness / 2, frame.y(0)), (x + thickness / 2, y), colour)
        if numbered:
            frame.canvas.text((x, y + (15 if value < 0 else -15)), number(value), 0.5, size=_SMALL)
    return frame.canvas


def _sideways_bar(plot: Plot) -> Canvas:
    labels = [wrap(label, 400) for label in plot.labels]
    slot = max(LINE * max(map(len, labels)) + 6, 26 * len(plot.rows), 320 / len(labels))
    extras = 36 * len(_legend_rows(plot.names)) + 36 * (bool(plot.x_label) + bool(plot.y_label))
    canvas = Canvas(slot * len(labels) + extras + 36 + MARGIN, plot.title)
    _legend(canvas, plot.names)
    _caption(canvas, plot.x_label)
    top, bottom = canvas.top, _footer(canvas, plot.y_label) - 36
    edge = MARGIN + max(measure(line) for lines in labels for line in lines)
    widest = max(measure(number(value), _SMALL) for value in plot.values) + 8
    left, right = edge + 16 + widest * (min(plot.values) < 0), _RIGHT - widest
    scale = Scale(plot.values, from_zero=True)

    def x(value: float) -> float:
        return left + scale.share(value) * (right - left)

    step = (right - left) / (len(scale.ticks) - 1)
    every = math.ceil((max(measure(scale.label(tick)) for tick in scale.ticks) + 12) / step)
    for order, tick in enumerate(scale.ticks):
        canvas.line([(x(tick), top), (x(tick), bottom)], GRID if tick else MUTED)
        if order % every == 0:
            canvas.text((x(tick), bottom + 22), scale.label(tick), 0.5, colour=MUTED)
    for place, lines in enumerate(labels):
        for row, line in enumerate(lines):
            y = top + slot * (place + 0.5) + LINE * (row - (len(lines) - 1) / 2)
            canvas.text((edge, y), line, 1)
    for middle, thickness, value, colour in plot.bars(slot):
        y, below = top + middle, value < 0
        canvas.box((x(0), y - thickness / 2), (x(value), y + thickness / 2), colour)
        canvas.text((x(value) + (-8 if below else 8), y), number(value), below, size=_SMALL)
    return canvas


def line(plot: Plot) -> Canvas:
    values = plot.values
    scale = Scale(values, from_zero=0 <= min(values) < max(values) / 2)
    slot = (_RIGHT - _axis_left(scale)) / len(plot.labels)
    widest = max(map(measure, sorted(plot.labels, key=len)[-20:]))
    frame = _Frame(plot, scale, every=math.ceil((min(widest, 150) + 20) / slot))
    for row, colour in zip(plot.rows, COLOURS, strict=False):
        for _missing, stretch in groupby(enumerate(row), lambda each: each[1] is None):
            points = [(frame.x(at), frame.y(value)) for at, value in stretch if value is not None]
            if len(points) > 1:
                frame.canvas.line(points, colour, 3 if slot > 4 else 2)
            if slot > 20 or len(points) == 1:
                for point in points:
                    frame.canvas.dot(point, 5, colour)
    return frame.canvas


def pie(plot: Plot) -> Canvas:
    slices = [(label, value or 0) for label, value in zip(plot.labels, plot.rows[0], strict=True)]
    if len(slices) > len(COLOURS):
        slices.sort(key=lambda each: -each[1])
        rest = slices[len(COLOURS) - 1 :]
        others = pgettext("aiui", "%(count)d others") % {"count": len(rest)}
        slices[len(COLOURS) - 1 :] = [(others, sum(value for _label, value in rest))]
    total = sum(plot.values)
    canvas = Canvas(_HEIGHT - 40, plot.title)
    radius = 260
    x, y = MARGIN + radius, canvas.top + 10 + radius

    def towards(angle: float, share: float) -> tuple[float, float]:
        turn = math.radians(angle)
        return x + radius * share * math.cos(turn), y + radius * share * math.sin(turn)

    start, edges = -90.0, []
    for (_label, value), colour in zip(slices, COLOURS, strict=False):
        if sweep := 360 * value / total:
            canvas.wedge((x, y), radius, start, start + sweep, colour)
            if sweep > 16:
                middle = towards(start + sweep / 2, 0.72 if sweep < 360 else 0)
                canvas.text(middle, f"{value / total:.0%}", 0.5, size=22, colour="white")
            edges.append(start)
            start += sweep
    for angle in edges if len(edges) > 1 else ():
        canvas.line([(x, y), towards(angle, 1)], "white", 2)

    left = x + radius + 50
    room = _RIGHT - left - 140 - max(measure(number(value)) for _label, value in slices)
    for order, (label, value) in enumerate(slices):
        middle_y = y + 54 * (order - (len(slices) - 1) / 2)
        canvas.dot((left + 9, middle_y), 9, COLOURS[order])
        lines = wrap(label, room)
        for row, text in enumerate(lines):
            canvas.text((left + 30, middle_y + 23 * (row - (len(lines) - 1) / 2)), text)
        canvas.text((_RIGHT - 90, middle_y), number(value), 1)
        canvas.text((_RIGHT, middle_y), f"{value / total:.1%}", 1, colour=MUTED)
    return canvas


def _axis_left(scale: Scale) -> float:
    return MARGIN + max(measure(scale.label(tick)) for tick in scale.ticks) + 12


def _legend_rows(names: Sequence[str]) -> list[list[tuple[float, str, str]]]:
    """Each entry's left edge, name and colour."""
    rows: list[list[tuple[float, str, str]]] = []
    x: float = WIDTH
    for name, colour in zip(names if any(names) else (), COLOURS, strict=False):
        name = shorten(name, 310)
        width = 26 + measure(name)
        if x + width > _RIGHT:
            rows.append([])
            x = MARGIN
        rows[-1].append((x, name, colour))
        x += width + 30
    return rows


def _legend(canvas: Canvas, names: Sequence[str]) -> None:
    for row in _legend_rows(names):
        for x, name, colour in row:
            canvas.dot((x + 8, canvas.top + 10), 8, colour)
            canvas.text((x + 26, canvas.top + 10), name, colour=INK)
        canvas.top += 36


def _caption(canvas: Canvas, text: str) -> None:
    """Names the upright axis from above it, where nobody has to turn their head."""
    if text:
        canvas.text((MARGIN, canvas.top + 10), shorten(text, _RIGHT - MARGIN), colour=MUTED)
        canvas.top += 36


def _footer(canvas: Canvas, text: str) -> float:
    """Names the level axis, and returns where the free space ends."""
    bottom = canvas.height - MARGIN
    if not text:
        return bottom
    canvas.text((WIDTH / 2, bottom - 6), shorten(text, _RIGHT - MARGIN), 0.5, colour=MUTED)
    return bottom - 36
