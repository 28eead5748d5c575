"""The values that a search may give to settings, as a map from the unit cube."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.checks import number


class Choices(NamedTuple):
    values: list[Any]

    def at(self, place: float) -> Any:
        return self.values[min(int(place * len(self.values)), len(self.values) - 1)]

    def place_of(self, value: Any) -> float:
        return (self.values.index(value) + 0.5) / len(self.values) if value in self.values else math.nan


class Range(NamedTuple):
    """Positive values that span a factor of 4 or more are spread on a logarithmic scale."""

    low: float
    high: float
    whole: bool

    @property
    def logarithmic(self) -> bool:
        return 0 < 4 * self.low <= self.high

    def exactly_at(self, place: Any) -> Any:
        low, high, _ = self
        return low * (high / low) ** place if self.logarithmic else low + (high - low) * place

    def at(self, place: float) -> float:
        (low, high, whole), value = self, self.exactly_at(place)
        digits = 3 if self.logarithmic else 3 + int(math.log10(max(abs(low), abs(high)) / (high - low) + 1))
        return round(value) if whole else min(max(float(f"{value:.{digits}g}"), low), high)

    def place_of(self, value: Any) -> float:
        if not (isinstance(value, int | float) and self.low <= value <= self.high):
            return math.nan
        low, high, value = map(math.log if self.logarithmic else float, (self.low, self.high, value))
        return (value - low) / (high - low)


Space = dict[str, Choices | Range]


def is_range(value: Any) -> bool:
    return isinstance(value, str) and re.fullmatch(r"[-+\d.eE_ ]+\.\.[-+\d.eE_ ]+", value) is not None


def is_open(values: Sequence[Any]) -> bool:
    """Whether a setting's values leave anything to search."""
    return len(values) > 1 or is_range(values[0])


def space_of(sweeps: Mapping[str, Sequence[Any]], defaults: Mapping[str, Any]) -> Space:
    return {name: _dimension(name, values, defaults.get(name)) for name, values in sweeps.items()}


def _dimension(name: str, values: Sequence[Any], default: Any) -> Choices | Range:
    if not any(map(is_range, values)):
        return Choices(list(values))
    if len(values) > 1 or "..." in values[0]:
        raise ValueError(f"{name} takes one range such as 0.1..0.9, or a list of choices, not {values}.")
    low, high = (
        number(end, f"each end of the range of {name}", -math.inf) for end in values[0].split("..", 1)
    )
    if low >= high:
        raise ValueError(f"the range {values[0]} of {name} must go from low to high.")
    return Range(
        low,
        high,
        not isinstance(default, float) and re.fullmatch(r"[-\d ]+\.\.[-\d ]+", values[0]) is not None,
    )


def values_at(space: Space, point: np.ndarray) -> dict[str, Any]:
    return {name: one.at(place) for (name, one), place in zip(space.items(), point.tolist(), strict=True)}


def grid_of(space: Space, most: int) -> np.ndarray | None:
    """Every point of a space of choices alone, unless there are more than `most`."""
    sizes = [len(one.values) if isinstance(one, Choices) else most + 1 for one in space.values()]
    return None if math.prod(sizes) > most else (np.indices(sizes).reshape(len(sizes), -1).T + 0.5) / sizes
