"""Each condition's measures over its seeds."""

from collections import Counter
from itertools import groupby

import numpy as np
import pandas as pd

from ctrl_lab.analysis.labels import Records
from ctrl_lab.analysis.measures import MASTERIES, MEASURES
from ctrl_lab.analysis.stats import interval, median_interval


def mastery(table: pd.DataFrame, suffix: str = "") -> pd.Series:
    """Each row's trials to mastery, by the rule that its runs can be scored with."""
    return table.filter([name + suffix for name in MASTERIES]).astype(float).max(axis=1)


def leaderboard(
    scores: pd.DataFrame, conditions: pd.DataFrame, failures: pd.DataFrame, records: Records
) -> pd.DataFrame:
    """Each measure's mean. One that counts trials gets its median, in which never counts as infinite."""
    medians = [name for name, measure in MEASURES.items() if measure.counts_trials and name in scores]
    means = [name for name, measure in MEASURES.items() if not measure.counts_trials]
    earliest = ["earliest_mastery" if name in MASTERIES else name for name in medians]
    values, counts, earliests = (scores[names].to_numpy(float) for names in (means, medians, earliest))
    ends = np.transpose([mastery(scores), scores["trials_to_criterion"].astype(float)])
    bounds = np.transpose([MEASURES[name].bounds for name in means])
    rows_of, failed = scores.groupby("condition").indices, failures["condition"].value_counts().to_dict()
    seeds, last_phases, rows = scores["seed"].to_numpy(), scores["last_phase"].to_numpy(), []
    for key in conditions.index:
        own, record = rows_of.get(key, []), records[key]
        intervals = [
            *np.transpose(interval(values[own]).within(*bounds)),
            *map(median_interval, counts[own].T, earliests[own].T, strict=True),
        ]
        tally = len(own), failed.get(key, 0), *np.isfinite(ends[own]).sum(axis=0).tolist()
        note = _unfinished(last_phases[own].tolist(), len(record.phases))
        given = ", ".join([record.feedback, *record.advantages])
        rows.append([given, *tally, *np.ravel(intervals), _ranges(seeds[own].tolist()), note])
    names = [name + end for name in (*means, *medians) for end in ("", "_low", "_high")]
    tallies = "seeds", "failed", "reached_mastery", "reached_criterion"
    table = pd.DataFrame(rows, conditions.index, ["given", *tallies, *names, "seed_list", "note"])
    return best_first(pd.concat([conditions.iloc[:, :2], table, conditions.iloc[:, 2:]], axis=1), "env_label")


def best_first(board: pd.DataFrame, *groups: str) -> pd.DataFrame:
    """By trials to mastery. Those that never got there go by their final accuracy, and ties by area."""
    keys = {
        "_reference": board["family"] == "reference",
        "_speed": mastery(board),
        "_final": -board["balanced_accuracy"].mask(np.isfinite(mastery(board)), 1),
        "_area": -board["area_under_curve"],
    }
    ranked = board.assign(**keys).sort_values([*groups, *keys], kind="stable")
    return ranked.drop(columns=list(keys)).reset_index(drop=True)


def _ranges(seeds: list[int]) -> str:
    runs = [[seed for _, seed in run] for _, run in groupby(enumerate(seeds), lambda pair: pair[1] - pair[0])]
    return ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _unfinished(last_phases: list[int], phases: int) -> str:
    ends = sorted(Counter(phase + 1 for phase in last_phases if phase + 1 < phases).items())
    return "; ".join(f"{n} of {len(last_phases)} runs ended in phase {end} of {phases}" for end, n in ends)
