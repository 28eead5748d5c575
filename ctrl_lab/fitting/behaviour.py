"""What people did beside what the models do on the same trials. For both, a missed trial is an error."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ctrl_envs import UNSCORED, Task
from ctrl_lab.analysis.stats import difference, interval
from ctrl_lab.fitting.people import Person
from ctrl_lab.fitting.table import is_judged

PEOPLE = "people"


def as_data(people: Sequence[Person], responses: Sequence[np.ndarray], task: Task) -> pd.DataFrame:
    """The table as a user would write it, with these responses, in the user's order of rows."""
    table = pd.concat([person.table for person in people])
    actions = np.array([*(range(len(task.actions)) if "shown" in table else task.actions), None], object)
    named = {"target": actions[table["target"]], "response": actions[np.concatenate(responses)]}
    return table.assign(
        context=np.array(task.contexts)[table["context"]], feedback=table["feedback"] * 1, **named
    ).sort_index()


def trial_table(
    people: Sequence[Person], simulated: Mapping[str, Sequence[np.ndarray]], task: Task
) -> pd.DataFrame:
    """A row for each source and trial, with the share of its responses that was correct or each action."""
    parts = []
    for at, person in enumerate(people):
        own = person.table.reset_index(drop=True)
        features = task.stimulus_features(person.steps.observations)
        parts.append(
            own[["participant", "group", "trial", "context", "target"]].assign(
                person=at,
                test=_in_test(own),
                switch=own["context"].diff().ne(0).astype(float).mask(own.index == 0),
                **{f"feature {name}": values[person.rows] for name, values in features.items()},
            )
        )
    table, tables = pd.concat(parts, ignore_index=True), []
    for source, each in {PEOPLE: [person.choices[None] for person in people], **simulated}.items():
        responses, targets = np.hstack(list(each)), table["target"].to_numpy()
        shares = {action: (responses == action).mean(axis=0) for action in range(len(task.actions))}
        correct = np.where(targets == UNSCORED, np.nan, (responses == targets).mean(axis=0))
        tables.append(pd.concat([table.assign(source=source, correct=correct), pd.DataFrame(shares)], axis=1))
    return pd.concat(tables, ignore_index=True)


def _in_test(table: pd.DataFrame) -> pd.Series:
    """The trials without feedback, or the last third if all had it.

    A missed or unscored trial may lack feedback in training too, so it counts only beside a test trial.
    """
    withheld = ~table["feedback"]
    telling = withheld.astype(float).where(is_judged(table))
    test = withheld & ((telling.ffill() == 1) | (telling.bfill() == 1))
    return test if test.any() else pd.Series(table.index >= len(table) * 2 / 3)


def summary(trials: pd.DataFrame) -> pd.DataFrame:
    """For each group and source, test accuracy and switch cost, with 95% intervals over people."""
    rows = []
    for (group, source), own in trials[trials["test"]].groupby(["group", "source"], sort=False):
        by_switch = own.groupby(["person", "switch"])["correct"].mean().unstack().reindex(columns=[0, 1])
        accuracies, costs = own.groupby("person")["correct"].mean(), by_switch[0] - by_switch[1]
        intervals = *interval(accuracies.dropna()).within(0, 1), *interval(costs.dropna()).within(-1, 1)
        rows.append([group, source, len(accuracies), *map(float, intervals)])
    names = [name + end for name in ("test_accuracy", "switch_cost") for end in ("", "_low", "_high")]
    return pd.DataFrame(rows, columns=["group", "source", "people", *names])


def model_table(fits: pd.DataFrame) -> pd.DataFrame:
    """Each agent's mean held-out loss, best first, and its paired excess over the best agent's.

    The intervals of the excesses hold together for all pairs of agents, since the data chose the best.
    """
    losses = fits.pivot(index="participant", columns="agent", values="held_out_loss")
    order, pairs = losses.mean().sort_values().index, max(1, losses.shape[1] * (losses.shape[1] - 1) // 2)
    rows, winners = [], losses.idxmin(axis=1)
    for agent in order:
        excess = difference(losses[agent], losses[order[0]], 1 - 0.05 / pairs)
        rows.append([agent, *map(float, (*interval(losses[agent]), *excess)), (winners == agent).mean()])
    columns = ["agent", "held_out_loss", "low", "high", "excess", "excess_low", "excess_high", "best_for"]
    return pd.DataFrame(rows, columns=columns)
