"""Intervals and tests over seeds. One seed gives no interval: its ends are NaN."""

import math
import warnings
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import scipy  # which loads scipy.stats on first use, so that one seed does not wait for it

LEVEL = 0.95
TABLE_ERROR = 0.04  # a margin under the 5% that the manual promises
MOST_EXACT = 128  # runs of both sides together. Beyond that, a rank sum is close to normal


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
    error = values.std(axis=0, ddof=1) / len(values) ** 0.5
    margin = scipy.special.stdtrit(len(values) - 1, (1 + level) / 2) * error
    return Interval(mean, mean - margin, mean + margin)


def median_interval(values: Any, earliest: Any = None) -> Interval:
    """The median between two of the values, which may be infinite. It takes 6 seeds to reach 95%.

    Values that were rounded up come with the `earliest` that each can have been, for the lower end.
    """
    values = np.asarray(values, float)
    if not len(values) or np.isnan(values).any():
        return Interval(np.nan, np.nan, np.nan)
    if len(values) == 1:
        return Interval(values[0], np.nan, np.nan)
    lower, upper = (
        scipy.stats.quantile_test(np.asarray(ends, float)).confidence_interval(LEVEL)
        for ends in (values if earliest is None else earliest, values)
    )
    return Interval(np.median(values), lower.low, upper.high)


def compared(first: Any, second: Any) -> tuple[Any, Any]:
    """Of two pandas Series indexed by seed, the common seeds. If those are few, all seeds, unpaired."""
    if first.index.equals(second.index):
        return first, second
    common = first.index.intersection(second.index)
    if 2 * len(common) <= min(len(first), len(second)):
        return first, second
    return first[common], second[common]


def difference(first: Any, second: Any, level: float = LEVEL) -> Interval:
    """The difference of two means, with the interval of a paired t test, or else of Welch's."""
    first, second = compared(first, second)
    if set(first.index) == set(second.index):
        return interval(first - second, level)
    with warnings.catch_warnings(action="ignore"):  # scores that are all equal, or a single seed
        test = scipy.stats.ttest_ind(first.to_numpy(), second.to_numpy(), equal_var=False)
        return Interval(first.to_numpy().mean() - second.to_numpy().mean(), *test.confidence_interval(level))


def differ(first: Any, second: Any, error: float) -> bool:
    """Whether an exact test tells two Series apart. Its error rate holds for scores of any shape.

    The sign test needs more seeds than the rank-sum test. Where it has enough, the two share the error.
    """
    if first.index.equals(second.index) and 2 * 0.5 ** len(first) <= error / 2:
        error /= 2
        ahead, behind = int((first - second > 1e-9).sum()), int((second - first > 1e-9).sum())
        if ahead + behind and scipy.stats.binomtest(ahead, ahead + behind).pvalue <= error:
            return True
    return rank_sum_p(first.to_numpy(float).round(9), second.to_numpy(float).round(9)) <= error


def rank_sum_p(first: np.ndarray, second: np.ndarray) -> float:
    """Wilcoxon's two-sided test. scipy's exact version ignores ties, and most scores here have many."""
    if len(first) + len(second) > MOST_EXACT:
        return scipy.stats.mannwhitneyu(first, second, method="asymptotic").pvalue
    size = min(len(first), len(second))
    pooled = np.concatenate(sorted([first, second], key=len))
    ranks = (2 * scipy.stats.rankdata(pooled)).astype(int)  # doubled, since ties get half ranks
    sums, observed = _rank_sums(tuple(np.sort(ranks).tolist()), size), ranks[:size].sum()
    return min(1, 2 * sums[: observed + 1].sum(), 2 * sums[observed:].sum())


@lru_cache(256)
def _rank_sums(ranks: tuple[int, ...], size: int) -> np.ndarray:
    """The probability of each sum, when so many of the ranks are drawn at random."""
    ways = np.zeros((size + 1, sum(ranks[-size:]) + 1))  # to draw this many runs, with this sum of ranks
    ways[0, 0] = 1
    for rank in ranks:
        ways[1:, rank:] += ways[:-1, :-rank]
    return ways[size] / ways[size].sum()


def seeds_needed(comparisons: int) -> int:
    """The fewest seeds a side with which a test can give a verdict, in a table of that many comparisons."""
    return next(n for n in count(2) if 2 / math.comb(2 * n, n) <= TABLE_ERROR / comparisons)
