"""What people did beside what the models do on the same trials."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ctrl_envs import UNSCORED, Task
from ctrl_lab.analysis.measures import MIN_SWITCH_TRIALS
from ctrl_lab.analysis.stats import difference, interval
from ctrl_lab.fitting.model import INSTRUCTED
from ctrl_lab.fitting.people import Person
from ctrl_lab.fitting.table import MISSED, is_judged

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


def _with_intervals(*names: str) -> list[str]:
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
        rows, columns=["group", "source", "people", *_with_intervals("test_accuracy", "switch_cost")]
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
    return pd.DataFrame(rows, columns=["source", "type", "people", *_with_intervals("accuracy", "rt")])


def model_table(fits: pd.DataFrame) -> pd.DataFrame:
    """Each agent's mean held-out loss, best first, and its paired excess over the best and the baseline.

    The intervals of the excesses hold together for all pairs of agents, since the data chose the best.
    """
    losses = fits.pivot(index="participant", columns="agent", values="held_out_loss")
    order, pairs = losses.mean().sort_values().index, max(1, losses.shape[1] * (losses.shape[1] - 1) // 2)
    rows, winners, level = [], losses.idxmin(axis=1), 1 - 0.05 / pairs
    for agent in order:
        excess, above = (difference(losses[agent], losses[other], level) for other in (order[0], INSTRUCTED))
        rows.append(
            [agent, *map(float, (*interval(losses[agent]), *excess, (winners == agent).mean(), *above))]
        )
    columns = "held_out_loss", "low", "high", *_with_intervals("excess"), "best_for"
    table = pd.DataFrame(rows, columns=["agent", *columns, *_with_intervals("above_instructed")])
    if "held_out_joint_loss" in fits:
        joint = fits.pivot(index="participant", columns="agent", values="held_out_joint_loss").dropna()
        each = [(*interval(joint[one]), *difference(joint[one], joint[INSTRUCTED], level)) for one in order]
        table[_with_intervals("held_out_joint_loss", "joint_above_instructed")] = np.array(each, float)
    return table


def verdict(models: pd.DataFrame) -> str:
    """Whether any agent predicts people better than knowing the answer does."""
    sentences = []
    for column, what in (
        ("above_instructed", "choices"),
        ("joint_above_instructed", "choices with their times"),
    ):
        if column not in models:
            continue
        ahead, clear = (models.loc[models[name] < 0, "agent"] for name in (column, f"{column}_high"))
        if len(clear):
            sentences.append(f"On {what}, the {INSTRUCTED} baseline is beaten by {', '.join(clear)}.")
        elif len(ahead):
            sentences.append(f"On {what}, no agent clearly beats the {INSTRUCTED} baseline.")
        else:
            sentences.append(f"On {what}, no agent beats the {INSTRUCTED} baseline.")
    return " ".join(sentences)
