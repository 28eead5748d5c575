"""Differences between conditions. The intervals of a table hold together with 95% confidence (Bonferroni)."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ctrl_envs.checks import one_of
from ctrl_lab.analysis.labels import Records, same_code
from ctrl_lab.analysis.leaderboard import best_first, mastery
from ctrl_lab.analysis.measures import MASTERIES, MEASURES
from ctrl_lab.analysis.stats import TABLE_ERROR, compared, differ, difference, seeds_needed

SPEEDS = {f"log2_{name}": name for name in MASTERIES}
"""A run that never got there counts as its budget. A difference of d means 2^d times as many trials."""
TWINS = {
    "reward": {"ppo": "mlp", "a2c": "mlp", "dqn": "mlp", "ppo-pfc": "pfc", "recurrent-ppo": "lstm"},
    "gating": {"pfc": "mlp", "xdg": "mlp", "ppo-pfc": "ppo"},
}
COMPARED = {
    "reward": (*SPEEDS, "balanced_accuracy"),
    "gating": ("forgetting", "balanced_accuracy"),
    "blocking advantage": ("balanced_accuracy", "area_under_curve"),
    "agents": ("balanced_accuracy", *SPEEDS, "area_under_curve", "forgetting"),
    "curriculum": tuple(SPEEDS),
}
COLUMNS = [
    *("comparison", "env", "agent", "other_env", "other_agent", "measure", "mean", "other_mean"),
    *("difference", "low", "high", "seeds", "verdict", "unmastered", "other_unmastered"),
    *("condition", "other_condition"),
]
Pair = tuple[str, str, str]  # the kind of comparison, and two conditions


def standard(scores: pd.DataFrame, conditions: pd.DataFrame, records: Records) -> pd.DataFrame:
    """One row a pair and measure: the first condition's mean minus the second's."""
    ordered, schedules = {key: records[key] for key in conditions.index}, conditions["schedule"]
    blocking = [
        ("blocking advantage", first, second)
        for group in _differing_in_curriculum(ordered)
        for first, second in product(group, group)
        if (schedules[first], schedules[second]) == ("blocked", "interleaved")
        and records[first].family != "reference"
    ]
    pairs = [*_twins(ordered), *blocking]
    return _table([p for p in pairs if same_code(records[p[1]].sources, records[p[2]].sources)], scores)


def between(first: str, second: str, scores: pd.DataFrame, conditions: pd.DataFrame) -> pd.DataFrame:
    """Each is a label, or the name or class of an agent that has only one label."""
    agents = conditions.drop_duplicates("label")
    by_class = agents.assign(agent=agents["agent"].str.rpartition(":")[2])
    names = pd.concat([agents, by_class])[["agent", "label"]]
    unique = names.drop_duplicates().drop_duplicates("agent", keep=False)
    labels = dict(unique.to_numpy()) | {label: label for label in agents["label"]}
    sides = [
        conditions[conditions["label"] == labels[one_of(name, labels, "agent")]] for name in (first, second)
    ]
    both = pd.merge(*(side[["env_label", "condition"]] for side in sides), on="env_label")
    if both.empty:
        raise ValueError(f"{first} and {second} have no environment in common.")
    return _table([("agents", one, other) for _, one, other in both.itertuples(index=False)], scores)


def curricula(scores: pd.DataFrame, board: pd.DataFrame, records: Records) -> pd.DataFrame:
    """`ratio` is a curriculum's trials to mastery over those of interleaving, as geometric means."""
    board = board[mastery(board).notna()].set_index("condition", drop=False).rename_axis(None)
    groups = [g for g in _differing_in_curriculum({key: records[key] for key in board.index}) if len(g) > 1]
    rankings = {key: number for number, group in enumerate(groups) for key in group}
    pairs = [
        ("curriculum", key, plain)
        for group in groups
        for plain in [key for key in group if board.at[key, "schedule"] == "interleaved"][:1]
        for key in group
        if key != plain and same_code(records[key].sources, records[plain].sources)
    ]
    against = _table(pairs, scores).set_index("condition")
    ratios = np.exp2(against[["difference", "low", "high"]].astype(float))
    ratios = ratios.set_axis(["ratio", "ratio_low", "ratio_high"], axis=1)
    ratios["verdict"] = against["verdict"].replace({"higher": "slower", "lower": "faster"})
    table = best_first(board.loc[list(rankings)].assign(ranking=list(rankings.values())), "ranking")
    table["rank"] = table.groupby("ranking").cumcount() + 1
    shown = ["ranking", "rank", "label", "env_label", "seeds", "reached_mastery"]
    shown += [*table.filter(like="trials_to_mastery"), "balanced_accuracy", "condition"]
    return table[shown].join(ratios, on="condition")


def _table(pairs: Iterable[Pair], scores: pd.DataFrame) -> pd.DataFrame:
    def logarithm(trials: pd.Series) -> Any:
        return np.log2(trials.astype(float).clip(1, scores["budget"].astype(float)))

    speeds = {speed: logarithm(scores[name]) for speed, name in SPEEDS.items() if name in scores}
    rounding = logarithm(mastery(scores)) - logarithm(scores["earliest_mastery"])
    unmastered = np.isinf(mastery(scores))
    by_seed = scores.assign(**speeds, rounding=rounding, unmastered=unmastered).set_index("seed")
    rows_of, found = scores.groupby("condition").indices, []
    for kind, *keys in (pair for pair in pairs if pair[1] in rows_of and pair[2] in rows_of):
        runs = [by_seed.iloc[rows_of[key]] for key in keys]
        names = [own[name].iloc[0] for own in runs for name in ("env_label", "label")]
        never, roundings = (compared(*(own[name] for own in runs)) for name in ("unmastered", "rounding"))
        for measure in (name for name in COMPARED[kind] if name in by_seed):
            sides = compared(*(own[measure] for own in runs))
            if all(side.notna().all() for side in sides) and not (measure in SPEEDS and all(map(all, never))):
                slack = [side.mean() if measure in SPEEDS else 0 for side in roundings]
                found.append(([kind, *names, measure], sides, slack, [*map(sum, never), *keys]))
    rows = [[*about, *judged(*sides, len(found), slack), *rest] for about, sides, slack, rest in found]
    table = pd.DataFrame(rows, columns=COLUMNS)
    widest = np.array(
        [np.ptp(MEASURES[name].bounds) if name in MEASURES else np.inf for name in table["measure"]]
    )
    return table.assign(low=table["low"].clip(lower=-widest), high=table["high"].clip(upper=widest))


def judged(
    first: pd.Series, second: pd.Series, comparisons: int, rounding: Sequence[float] = (0, 0)
) -> list[float | str]:
    """The two means, their difference with its interval, the number of seeds, and the verdict.

    Args:
        rounding: By how much each side's mean may have been rounded up.
    """
    value, low, high = map(float, difference(first, second, 1 - TABLE_ERROR / comparisons))
    low, high = low - rounding[0], high + rounding[1]
    # A t interval is too narrow for scores that pile up at a few values.
    if (low > 0 or high < 0) and not differ(first, second, TABLE_ERROR / comparisons):
        low, high = min(low, 0), max(high, 0)
    verdict = "higher" if low > 1e-9 else "lower" if high < -1e-9 else "no clear difference"
    if (seeds := min(len(first), len(second))) < seeds_needed(comparisons):
        low, high, verdict = np.nan, np.nan, f"no verdict: needs {seeds_needed(comparisons)} seeds"
    return [first.mean(), second.mean(), value, low, high, seeds, verdict]


def _differing_in_curriculum(records: Records) -> list[list[str]]:
    """Groups of conditions with all else alike. Tests in the order of training would differ."""
    groups = defaultdict(list)
    for key, record in records.items():
        if record.test_order == "shuffled":
            alike = record.before_search.digest("env", "phases", "repeat", "role", "sources")
            groups[alike, record.phases[-1].options["variant"]].append(key)
    return list(groups.values())


def _twins(records: Records) -> Iterator[Pair]:
    """Agents on the same kind of network, with the environment and the given settings alike."""
    groups: dict[tuple, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for key, record in records.items():
        alike = record.digest("agent", "settings", "role", "sources"), bool(record.tuned), record.search_runs
        groups[alike][record.agent].append(key)
    for (kind, twins), group in product(TWINS.items(), groups.values()):
        for a, b in (pair for one, other in twins.items() for pair in product(group[one], group[other])):
            first, second = records[a].before_search, records[b].before_search
            given = {*first.given, *second.given} & first.settings.keys() & second.settings.keys()
            if all(first.settings[name] == second.settings[name] for name in given):
                yield kind, a, b
