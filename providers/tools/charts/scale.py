"""The value axis: round steps, and numbers as a reader wants them."""

import math
from collections.abc import Sequence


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
