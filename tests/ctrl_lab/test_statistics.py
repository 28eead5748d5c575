"""Intervals and verdicts, in seeded simulations where the truth is known."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ctrl_lab.analysis.comparisons import judged
from ctrl_lab.analysis.stats import difference, interval, median_interval, rank_sum_p

SEEDS = [2, 3, 5, 20]
SCORES = {
    "normal": lambda rng, size: rng.normal(0.8, 0.05, size),
    "counts": lambda rng, size: rng.binomial(192, 0.8, size) / 192,
    "at the ceiling": lambda rng, size: rng.binomial(192, 0.997, size) / 192,
    "solved or failed": lambda rng, size: rng.choice([0.5, 1], size),
    "rare failure": lambda rng, size: rng.normal(0.98, 0.002, size) - 0.5 * (rng.random(size) < 0.15),
}


@pytest.mark.parametrize("seeds", SEEDS)
@pytest.mark.parametrize("scores", ["normal", "counts"])
def test_intervals_for_means_cover_the_truth(seeds, scores):
    _, low, high = interval(SCORES[scores](np.random.default_rng(seeds), (seeds, 20_000)))
    assert 0.93 <= np.mean((low <= 0.8) & (high >= 0.8)) <= 0.96


def test_an_interval_is_that_of_the_t_test():
    values = np.random.default_rng(0).normal(size=(5, 3))
    np.testing.assert_allclose(interval(values)[1:], stats.ttest_1samp(values, 0).confidence_interval())


def has_verdict(first, second, comparisons, paired):
    seeds = np.arange(len(second)) + (0 if paired else 100)
    return judged(pd.Series(first), pd.Series(second, seeds), comparisons)[-1] in ("higher", "lower")


@pytest.mark.parametrize("scores", ["normal", "solved or failed", "rare failure"])
@pytest.mark.parametrize(
    ("sizes", "paired"),
    [((3, 3), True), ((7, 7), True), ((40, 40), True), ((3, 40), False), ((5, 10), False), ((7, 20), False)],
)
@pytest.mark.parametrize("comparisons", [1, 4])
def test_at_most_one_table_in_twenty_calls_equal_agents_different(scores, sizes, paired, comparisons):
    rng, tables = np.random.default_rng(sizes), 2000
    first, second = (SCORES[scores](rng, (tables, comparisons, size)) for size in sizes)
    if paired:  # some seeds are as easy for the one agent as for the other
        second = np.where(rng.random(second.shape) < 0.3, first, second)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        t_test = stats.ttest_rel if paired else partial(stats.ttest_ind, equal_var=False)
        suspects = np.argwhere(
            t_test(first, second, axis=-1).pvalue < 0.05 / comparisons
        )  # a verdict needs this
    false = {
        table
        for table, row in suspects
        if has_verdict(first[table, row], second[table, row], comparisons, paired)
    }
    assert len(false) / tables <= 0.05


@pytest.mark.parametrize(("sizes", "comparisons"), [((5, 10), 4), ((5, 20), 4), ((6, 20), 10), ((4, 40), 1)])
def test_the_exact_error_rate_for_runs_that_solve_or_fail(sizes, comparisons):
    scores = [[1.0 * (np.arange(size) < solved) for solved in range(size + 1)] for size in sizes]
    false = np.array([[has_verdict(a, b, comparisons, False) for b in scores[1]] for a in scores[0]])
    assert false.any()
    for share in np.linspace(0.05, 0.95, 19):
        first, second = (stats.binom.pmf(np.arange(size + 1), size, share) for size in sizes)
        assert first @ false @ second * comparisons <= 0.05


def test_five_of_five_is_not_clearly_more_than_fourteen_of_twenty():
    *_, low, high, _, verdict = judged(
        pd.Series(np.ones(5)), pd.Series([1.0] * 14 + [0] * 6, range(9, 29)), 1
    )
    assert verdict == "no clear difference"
    assert low <= 0 < high


@pytest.mark.parametrize("seed", range(4))
def test_the_rank_sum_test_agrees_with_going_through_all_permutations(seed):
    rng = np.random.default_rng(seed)
    first, second = rng.integers(4, size=6), rng.integers(1, 5, size=4 + seed)
    ranks = stats.rankdata([*first, *second])
    expected = stats.permutation_test((ranks[:6], ranks[6:]), lambda a, _: a.sum(), n_resamples=np.inf)
    assert rank_sum_p(first, second) == pytest.approx(expected.pvalue)


def test_a_true_difference_gets_a_verdict_from_enough_seeds():
    first, second = (
        pd.Series(np.random.default_rng(n).normal(mean, 0.03, 200)) for n, mean in enumerate((0.9, 0.5))
    )
    assert judged(first[:7], second[:7], 68)[-1] == judged(first, second, 10_000)[-1] == "higher"
    assert judged(second[:5], first[:5], 5)[-1] == "lower"
    assert judged(first[:5], second[:5], 6)[-1] == "no verdict: needs 6 seeds"
    assert judged(first[:3], second[:3], 1)[-1] == "no verdict: needs 4 seeds"


def test_pairing_finds_a_small_lead_on_seeds_that_vary_widely():
    seeds, noise = np.random.default_rng(0).normal(size=(2, 12))
    assert has_verdict(seeds + 0.1 + 0.01 * noise, seeds, 4, paired=True)
    assert not has_verdict(seeds + 0.1 + 0.01 * noise, seeds, 4, paired=False)


@pytest.mark.parametrize("seeds", [6, 9, 20])
def test_intervals_for_censored_medians_cover_the_truth(seeds):
    trials = np.random.default_rng(seeds).lognormal(np.log(500), 1, (600, seeds))
    intervals = [median_interval(run) for run in np.where(trials > 700, np.inf, trials)]
    assert np.mean([low <= 500 <= high for _, low, high in intervals]) >= 0.94


def test_five_seeds_give_a_median_no_interval():
    assert np.isnan(median_interval([1, 2, 3, 4, 5])[1:]).all()


def test_common_seeds_stay_paired():
    values = pd.Series(np.arange(20.0))
    assert difference(values + 1, values[::-1]) == difference(values + 1, values[:19]) == (1, 1, 1)
    _, low, high = difference(values + 1, values.set_axis(range(20, 40)))
    assert low < 0 < 2 < high
