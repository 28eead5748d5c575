"""What people did beside what the models do on the same trials."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ctrl_envs import UNSCORED, Task
from ctrl_lab.analysis.measures import MIN_SWITCH_TRIALS
from ctrl_lab.analysis.stats import interval
from ctrl_lab.fitting.cells import MISSED
from ctrl_lab.fitting.people import Person
from ctrl_lab.fitting.table import is_judged

PEOPLE = "people"
Responses = tuple[np.ndarray, np.ndarray]  # choices and times, as [simulation, row]


def trial_table(
    people: Sequence[Person], simulated: Mapping[str, Sequence[Responses]], task: Task
) -> pd.DataFrame:
    """A row for each source and trial, with the share of its responses that was correct or each action."""
    parts = []
    for at, person in enumerate(people):
        features = task.stimulus_features(person.steps.observations)
        parts.append(
            person.table[["group", "context", "target", "type", "switch"]].assign(
                person=at,
                trial=np.arange(1, len(person.rows) + 1),
                answered=person.choices != MISSED,
                test=_without_feedback(person.table),
                **{f"feature {name}": values[person.rows] for name, values in features.items()},
            )
        )
    table, tables = _with_tests(pd.concat(parts, ignore_index=True)), []
    for source, each in {PEOPLE: [(p.choices[None], p.times[None]) for p in people], **simulated}.items():
        (responses, times), targets = map(np.hstack, zip(*each, strict=True)), table["target"].to_numpy()
        shares = {action: (responses == action).mean(axis=0) for action in range(len(task.actions))}
        timed = (responses == targets) & ~np.isnan(times)
        own = table.assign(
            source=source,
            correct=np.where(targets == UNSCORED, np.nan, (responses == targets).mean(axis=0)),
            timed=timed.sum(axis=0),
            seconds=np.where(timed, times, 0).sum(axis=0),
        )
        tables.append(pd.concat([own, pd.DataFrame(shares)], axis=1))
    return pd.concat(tables, ignore_index=True)


def _without_feedback(table: pd.DataFrame) -> pd.Series:
    """The trials without feedback, but for practice before the first that had it.

    A missed or unscored trial may lack feedback in training too, so it counts only beside a test trial.
    """
    withheld = ~table["feedback"]
    telling = withheld.astype(float).where(is_judged(table))
    test = withheld & ((telling.ffill() == 1) | (telling.bfill() == 1))
    return test if withheld.all() else test & table["feedback"].cummax()


def _with_tests(table: pd.DataFrame) -> pd.DataFrame:
    """In a group where most people have no such trials, the test is the last third of the usual session."""
    people = table.groupby(["group", "person"]).agg(tested=("test", "any"), trials=("trial", "max"))
    usual = people.groupby("group").median().loc[table["group"]].set_axis(table.index)
    return table.assign(
        test=table["test"].where(usual["tested"] > 0, table["trial"] > usual["trials"] * 2 / 3)
    )


def with_intervals(*names: str) -> list[str]:
    return [name + end for name in names for end in ("", "_low", "_high")]


def summary(trials: pd.DataFrame) -> pd.DataFrame:
    """For each group and source, test accuracy and switch cost. A missed trial is an error."""
    rows = []
    for (group, source), own in trials[trials["test"]].groupby(["group", "source"], sort=False):
        by_switch = own.groupby(["person", "switch"])["correct"]
        means, counts = (
            table.unstack().reindex(columns=[0, 1]) for table in (by_switch.mean(), by_switch.count())
        )
        costs = (means[0] - means[1])[(counts >= MIN_SWITCH_TRIALS).all(axis=1)]
        accuracies = own.groupby("person")["correct"].mean().dropna()
        intervals = *interval(accuracies).within(0, 1), *interval(costs).within(-1, 1)
        rows.append([group, source, len(accuracies), *map(float, intervals)])
    return pd.DataFrame(
        rows, columns=["group", "source", "people", *with_intervals("test_accuracy", "switch_cost")]
    )


def effects(trials: pd.DataFrame) -> pd.DataFrame:
    """For each source and type, accuracy without missed trials, and the mean time of correct responses."""
    judged, rows = trials[trials["answered"] & trials["correct"].notna() & (trials["type"] != "")], []
    for source, table in judged.groupby("source", sort=False):
        for kind, own in table.groupby("type"):
            each = own.groupby("person")[["correct", "seconds", "timed"]].mean()
            times = (each["seconds"] / each["timed"]).dropna()
            intervals = *interval(each["correct"]).within(0, 1), *interval(times).within(0, np.inf)
            rows.append([source, kind, len(each), *map(float, intervals)])
    return pd.DataFrame(rows, columns=["source", "type", "people", *with_intervals("accuracy", "rt")])
