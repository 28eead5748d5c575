"""Numbers as the report and the terminal show them."""

import math
from typing import Any

import pandas as pd

from ctrl_lab.analysis.comparisons import SPEEDS
from ctrl_lab.analysis.measures import MEASURES


def number(value: Any, measure: str = "") -> str:
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return "–"
    if math.isinf(value):
        return "not reached"
    if (measure in MEASURES and MEASURES[measure].counts_trials) or abs(value) >= 20:
        return f"{value:,.1f}".removesuffix(".0")
    return f"{round(value, 3) + 0:.3f}".replace("-", "−")


def trials(count: float) -> str:
    return f"{count:,.0f}"


def share(value: float) -> str:
    return "–" if math.isnan(value) else f"{round(value, 2) + 0:.2f}".replace("-", "−")


def outcome(to_mastery: float, accuracy: float) -> str:
    """A cell of the first picture, and of the terminal's table."""
    return trials(to_mastery) if math.isfinite(to_mastery) else share(accuracy)


def span(low: float, high: float, measure: str = "") -> str:
    if math.isnan(low) or math.isinf(low):
        return ""
    if low == high:  # which is no proof that another seed would be alike
        return "no spread in these runs"
    return f"{number(low, measure)} to {number(high, measure)}"


def text(value: Any) -> str:
    """A setting's value."""
    return "none" if pd.isna(value) else f"{value:g}" if isinstance(value, float) else str(value)


def times(ratio: float) -> str:
    return "–" if math.isnan(ratio) else f"{float(f'{ratio:.2g}'):,g}×"


def heading(measure: str) -> str:
    """The leaderboard has medians of trials, so the other average says what it is."""
    return (
        f"{MEASURES[SPEEDS[measure]].label}, geometric mean" if measure in SPEEDS else MEASURES[measure].label
    )


def contrast(measure: str) -> str:
    return "Ratio" if measure in SPEEDS else "Difference"


def comparison(row: Any) -> list[str]:
    """The two means, their difference or ratio, and its interval. Without mastery, a mean is a bound."""
    if row.measure not in SPEEDS:
        return [*map(number, (row.mean, row.other_mean, row.difference)), span(row.low, row.high)]
    sides = (row.mean, row.unmastered), (row.other_mean, row.other_unmastered)
    means = [f"over {2**mean:,.0f}" if never else f"{2**mean:,.0f}" for mean, never in sides]
    bound = ""
    if bool(row.unmastered) != bool(row.other_unmastered):
        bound = "over " if row.unmastered else "under "
    return [*means, bound + times(2**row.difference), _ratios(2**row.low, 2**row.high)]


def against_interleaving(row: Any) -> list[str]:
    return [
        times(row.ratio),
        _ratios(row.ratio_low, row.ratio_high),
        row.verdict if isinstance(row.verdict, str) else "",
    ]


def _ratios(low: float, high: float) -> str:
    return "" if math.isnan(low) else f"{times(low)} to {times(high)}"


def settings(values: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items()) or "none"
