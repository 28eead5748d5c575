"""Intervals over seeds. One seed gives none: its ends are NaN."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
import scipy  # which loads scipy.stats on first use, so that one seed does not wait for it

LEVEL = 0.95
TABLE_ERROR = 0.04  # and not 0.05, because t intervals are too narrow for scores that pile up at a few values


class Interval(NamedTuple):
    value: Any
    low: Any
    high: Any

    def within(self, least: Any, most: Any) -> Interval:
        """Cut to the values that the measure can have. It still covers the truth as often."""
        return Interval(self.value, np.clip(self.low, least, most), np.clip(self.high, least, most))


def interval(values: Any, level: float = LEVEL) -> Interval:
    """The mean over the first axis, with Student's t interval."""
    values = np.asarray(values, float)
    if len(values) < 2:
        mean = values.sum(axis=0) / (len(values) or np.nan)
        return Interval(mean, mean * np.nan, mean * np.nan)
    mean = values.mean(axis=0)
    low, high = np.multiply.outer(scipy.stats.t.interval(level, len(values) - 1), values.std(axis=0, ddof=1))
    return Interval(mean, mean + low / len(values) ** 0.5, mean + high / len(values) ** 0.5)


def median_interval(values: Any) -> Interval:
    """The median between two of the values, which may be infinite. It takes 6 seeds to reach 95%."""
    values = np.asarray(values, float)
    if not len(values) or np.isnan(values).any():
        return Interval(np.nan, np.nan, np.nan)
    if len(values) == 1:
        return Interval(values[0], np.nan, np.nan)
    return Interval(np.median(values), *scipy.stats.quantile_test(values).confidence_interval(LEVEL))


def compared(first: Any, second: Any) -> tuple[Any, Any]:
    """Of two pandas Series indexed by seed, the common seeds. If those are few, all seeds, unpaired."""
    common = first.index.intersection(second.index)
    return (
        (first[common], second[common]) if 2 * len(common) > min(len(first), len(second)) else (first, second)
    )


def difference(first: Any, second: Any, level: float = LEVEL) -> Interval:
    """The difference of two means, with the interval of a paired t test, or else of Welch's."""
    first, second = compared(first, second)
    if set(first.index) == set(second.index):
        return interval(first - second, level)
    with warnings.catch_warnings(action="ignore"):  # scores that are all equal, or a single seed
        test = scipy.stats.ttest_ind(first.to_numpy(), second.to_numpy(), equal_var=False)
        return Interval(first.to_numpy().mean() - second.to_numpy().mean(), *test.confidence_interval(level))


def seeds_needed(comparisons: int) -> int:
    """The fewest seeds that can support a verdict in a table of that many comparisons.

    A run often either solves its task or fails. By luck alone, n seeds then put one condition ahead every
    time with a probability of up to 2 / 4ⁿ, and no test on the scores can tell that from a true difference.
    """
    return math.ceil(math.log(2 * comparisons / (1 - LEVEL), 4))
