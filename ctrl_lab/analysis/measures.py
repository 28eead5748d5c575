"""Measures of one run, from its stored counts. Tables and reports show all that are defined."""

import inspect
from collections.abc import Callable
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from ctrl_envs.phases import MAX_PHASES
from ctrl_lab.storage.records import RunRecord, probe_schedule

MIN_SWITCH_TRIALS = 10
MASTERY, MASTERY_OF_EACH = 0.95, 0.9
SHARE, CHANGE = (0, 1), (-1, 1)  # the bounds of an accuracy, and of a difference between two
MASTERIES = ("trials_to_mastery", "old_trials_to_mastery")  # a run has at most one of them
Function = Callable[[RunRecord], float]


class Measure(NamedTuple):
    function: Function
    label: str
    description: str
    better: Literal["higher", "lower"] | None
    counts_trials: bool
    bounds: tuple[float, float]


MEASURES: dict[str, Measure] = {}


def measure(
    label: str,
    better: Literal["higher", "lower"] | None = "higher",
    counts_trials: bool = False,
    bounds: tuple[float, float] = (-np.inf, np.inf),
) -> Callable[[Function], Function]:
    """Make a function of a `RunRecord` a measure. Its name is the column; its docstring explains it.

    Args:
        label: The heading in reports.
        counts_trials: Whether it counts trials until an event, and is infinite if that never came. Seeds
            are then summarised by their median, and otherwise by their mean.
        bounds: The least and the most that it can be. Its intervals stay within them.
    """

    def register(function: Function) -> Function:
        name, text = function.__name__, inspect.getdoc(function) or ""
        if name in OTHER_COLUMNS or (name in MEASURES and MEASURES[name].function.__module__ == __name__):
            raise ValueError(f"the tables already have a column {name!r}. Give the measure another name.")
        MEASURES[name] = Measure(function, label, text, better, counts_trials, bounds)
        return function

    return register


CONDITION_COLUMNS = (
    *("env", "agent", "condition", "env_label", "label"),
    *("family", "schedule", "budget", "role"),
)
OTHER_COLUMNS = (
    *CONDITION_COLUMNS,
    *("seed", "trials", "trial", "context", "accuracy", "distance", "error", "phase", "start", "last_error"),
    *("last_phase", "reached_last_phase", "seeds", "seed_list", "given", "failed", "note", "changed"),
    *("type", "block", "trained", "earliest_mastery"),
)


def share_right(counts: np.ndarray) -> np.ndarray:
    """Along the last axis, of (wrong, right). NaN where there were no trials."""
    return _ratio(counts[..., 1], counts.sum(axis=-1))


def scores(counts: np.ndarray) -> dict[str, np.ndarray]:
    """From counts with the axes (..., correct action, 2). Hits and false alarms need two buttons."""
    recalls = share_right(counts)
    of_two = recalls if counts.shape[-2] == 2 else np.full((*counts.shape[:-2], 2), np.nan)
    return {
        "accuracy": share_right(counts.sum(axis=-2)),
        "balanced_accuracy": _ratio(np.nansum(recalls, axis=-1), np.isfinite(recalls).sum(axis=-1)),
        "hit_rate": of_two[..., 1],
        "false_alarm_rate": 1 - of_two[..., 0],
    }


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, np.nan)


def _final(counts: np.ndarray, score: str) -> float:
    return float(scores(counts[-1].sum(axis=0))[score])


@measure("Balanced accuracy", bounds=SHARE)
def balanced_accuracy(run: RunRecord) -> float:
    """The mean of the accuracies for each correct action. Always pressing one button scores chance."""
    return _final(run.counts, "balanced_accuracy")


@measure("Trials to mastery", "lower", counts_trials=True)
def trials_to_mastery(run: RunRecord) -> float:
    """Training trials before the first test from which the agent passes all tests.

    To pass, it needs a balanced accuracy of 0.95, and an accuracy of 0.9 in each context and on each type of
    trial. Tests are greedy, so exploration costs nothing. The extra tests at the ends of phases do not count,
    as they would favour short phases. A median counts a run that never got there as longer than all others.
    """
    return np.nan if run.type_counts is None else mastery_bounds(run)[1]


@measure("Trials to mastery (old rule)", "lower", counts_trials=True)
def old_trials_to_mastery(run: RunRecord) -> float:
    """For runs from before release 0.5.0: trials before balanced accuracy stayed at 0.95 or more.

    Those runs had fewer tests, and stored too little to show whether a whole type of trial was failing.
    """
    return mastery_bounds(run)[1] if run.type_counts is None else np.nan


def mastery_bounds(run: RunRecord) -> tuple[float, float]:
    """The earliest and latest that mastery can have come: after the last failed test, and by the next."""
    condition = run.condition
    if not condition.probes:
        return np.nan, np.nan
    old = run.type_counts is None
    regular = probe_schedule(condition.trials, condition.probes, 1) if old else condition.regular_probes
    passed = _passed(run)
    tests = run.probe_trials.searchsorted(regular).clip(max=len(passed) - 1)
    trials, failed = run.probe_trials[tests], np.flatnonzero(~passed[tests])
    if not len(failed):
        return trials[0], trials[0]
    if failed[-1] == len(tests) - 1:
        return np.inf, np.inf
    return trials[failed[-1]] + 1, trials[failed[-1] + 1]


def _passed(run: RunRecord) -> np.ndarray:
    """For each test, whether it shows mastery."""
    passed = scores(run.counts.sum(axis=1))["balanced_accuracy"] >= MASTERY - 1e-9
    if run.type_counts is None:
        return passed
    parts = np.hstack([run.counts.sum(axis=2), run.type_counts])
    return passed & ~(share_right(parts) < MASTERY_OF_EACH - 1e-9).any(axis=1)


@measure("Trials to recover", "lower", counts_trials=True)
def trials_to_recover(run: RunRecord) -> float:
    """Trials from the last reversal to the first test from which all are passed, as for mastery."""
    phases, visits = run.condition.curriculum.phases, run.visits
    reversals = [
        visit.start
        for before, visit in pairwise(visits)
        if phases[before.phase].reverse != phases[visit.phase].reverse and visit.start < run.probe_trials[-1]
    ]
    if not (reversals and run.condition.probes) or len(visits) == MAX_PHASES:  # later visits are not stored
        return np.nan
    since = run.probe_trials - reversals[-1]
    lasting = np.logical_and.accumulate((_passed(run) & (since > 0))[::-1])
    return since[::-1][lasting][-1] if lasting.any() else np.inf


@measure("Accuracy", bounds=SHARE)
def test_accuracy(run: RunRecord) -> float:
    """The share of the test trials that are answered correctly at the end of training."""
    return _final(run.counts, "accuracy")


@measure("Trials to criterion", "lower", counts_trials=True)
def trials_to_criterion(run: RunRecord) -> float:
    """Training trials up to the last error before 150 correct in a row in the final phase.

    Training responses include an agent's exploration, so an agent can pass every test and never get here.
    """
    return np.inf if run.trials_to_criterion is None else run.trials_to_criterion


@measure("Area under curve", bounds=SHARE)
def area_under_curve(run: RunRecord) -> float:
    """Balanced test accuracy, averaged over the budget. A run that stopped early keeps its last score."""
    trials, budget = run.probe_trials, run.condition.trials
    curve = scores(run.counts.sum(axis=1))["balanced_accuracy"]
    area = (np.diff(trials) * (curve[1:] + curve[:-1]) / 2).sum() + (budget - trials[-1]) * curve[-1]
    return area / budget if len(trials) > 1 else np.nan


@measure("Forgetting", "lower", bounds=CHANGE)
def forgetting(run: RunRecord) -> float:
    """How much balanced accuracy a context has lost since training turned away from it.

    It is the mean over the contexts whose share of training has fallen and not risen again.
    """
    pairs = [(then, run.counts[-1, context]) for context, then in run.when_left.items()]
    if not pairs:
        return np.nan
    then, now = scores(np.array(pairs))["balanced_accuracy"].T
    return (then - now).mean()


def accuracy_matrix(run: RunRecord, score: str = "accuracy") -> np.ndarray | None:
    """Test accuracy in each context (columns) after each block (rows), if every phase has one context."""
    one_each = all(len(phase.weights) == 1 for phase in run.condition.curriculum.phases)
    if run.last_phase == 0 or len(run.after_phases) < run.last_phase or not one_each or run.condition.repeat:
        return None
    return scores(np.array([*run.after_phases[: run.last_phase], run.counts[-1]]))[score]


def _in_order_of_blocks(run: RunRecord) -> np.ndarray | None:
    """The test before training, and then the matrix, for a run that had one block of each context."""
    matrix, contexts = accuracy_matrix(run, "balanced_accuracy"), run.condition.contexts
    if matrix is None or len(matrix) != len(run.condition.phases) or run.probe_trials[0] > 0:
        return None
    order = [contexts.index(name) for phase in run.condition.curriculum.phases for name in phase.weights]
    return (
        np.vstack([scores(run.counts[0])["balanced_accuracy"], matrix])[:, order]
        if len(set(order)) == len(order)
        else None
    )


@measure("Backward transfer", bounds=CHANGE)
def backward_transfer(run: RunRecord) -> float:
    """A context's final balanced accuracy minus that at the end of its own block.

    It is the mean over all contexts but the last (Lopez-Paz and Ranzato 2017), and needs one block of each.
    """
    tests = _in_order_of_blocks(run)
    return np.nan if tests is None else (tests[-1] - tests[1:].diagonal())[:-1].mean()


@measure("Forward transfer", bounds=CHANGE)
def forward_transfer(run: RunRecord) -> float:
    """A context's balanced accuracy just before its block minus that before any training.

    It is the mean over all contexts but the first, and needs one block of each.
    """
    tests = _in_order_of_blocks(run)
    return np.nan if tests is None else (tests.diagonal() - tests[0])[1:].mean()


@measure("Switch cost", "lower", bounds=CHANGE)
def switch_cost(run: RunRecord) -> float:
    """Test accuracy when the context repeats, minus accuracy just after it changes.

    It needs 10 trials of each kind.
    """
    repeat, switch = share_right(run.by_switch)
    return repeat - switch if run.by_switch.sum(axis=1).min() >= MIN_SWITCH_TRIALS else np.nan


@measure("Settled accuracy", bounds=SHARE)
def settled_accuracy(run: RunRecord) -> float:
    """Test accuracy when each trial gets the clean control signal of its cue.

    All other scores carry the agent's state from trial to trial.
    """
    return np.nan if run.settled_counts is None else _final(run.settled_counts, "accuracy")


@measure("Hits", bounds=SHARE)
def hit_rate(run: RunRecord) -> float:
    """How often the second of two buttons (right, in 1-2-AX) is pressed when it is correct."""
    return _final(run.counts, "hit_rate")


@measure("False alarms", "lower", bounds=SHARE)
def false_alarm_rate(run: RunRecord) -> float:
    """How often the second of two buttons is pressed when it is wrong."""
    return _final(run.counts, "false_alarm_rate")


@measure("Seconds", "lower", bounds=(0, np.inf))
def seconds(run: RunRecord) -> float:
    """The training time of a run, without its tests. Stacked runs share theirs equally."""
    return run.seconds
