"""From the table of trials to the steps that each person saw."""

from collections import defaultdict
from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctrl_envs import UNSCORED, Curriculum, Phase, Steps, Task
from ctrl_envs.batches import always_right
from ctrl_envs.checks import MAX_VALUES, located
from ctrl_envs.paradigm import Paradigm
from ctrl_envs.stream import Stream
from ctrl_lab.fitting.cells import MISSED, read_column
from ctrl_lab.fitting.files import from_frame, read_file
from ctrl_lab.fitting.stimuli import SAMPLE, Shown, check_features, from_features, from_text
from ctrl_lab.fitting.table import known_columns, read_table

type Source = str | PathLike | pd.DataFrame
FIRST_TRIALS = 40  # of a person, on which the rule is checked


class Person(NamedTuple):
    name: str
    table: pd.DataFrame
    steps: Steps
    """Their targets are what feedback endorsed, and there are none without it."""
    rows: np.ndarray
    """The step on which each row of the table was answered."""
    choices: np.ndarray
    fitted: np.ndarray
    held_out: np.ndarray
    """Which rows have a response that is fitted, and which have one that is only scored."""

    @property
    def times(self) -> np.ndarray:
        return self.table["rt"].to_numpy(float) if "rt" in self.table else np.full(len(self.rows), np.nan)


class Data(NamedTuple):
    people: list[Person]
    raw: pd.DataFrame
    """The table as the user gave it."""
    columns: dict[str, Any]
    """For each of our names, the user's."""
    actions: list[Any]
    """As the data spell them."""

    @property
    def unused(self) -> list[str]:
        return [str(name) for name in self.raw.columns if name not in self.columns.values() and str(name)]


def read_data(source: Source, task: Task, no_key: Any = None) -> Data:
    sample, _ = Stream(Paradigm.build(task, "interleaved"), 0).take(1)
    features = list(task.stimulus_features(sample.observations))
    with nullcontext() if isinstance(source, pd.DataFrame) else located(source):
        raw = from_frame(source) if isinstance(source, pd.DataFrame) else read_file(Path(source).expanduser())
        if len(raw) * len(task.layout.channels) > MAX_VALUES:
            raise ValueError(f"the trials have over {MAX_VALUES:,} observation values. Split the people.")
        table = read_table(raw, task, features, no_key)
        actions = table.attrs.pop("actions")
        if "shown" in table:
            shown = read_column(table["shown"], lambda text: from_text(text, task))
        else:
            shown = from_features(table, task, features)
        groups = table.groupby("participant", sort=False)
        people = [_person(name, own, shown[own.index].tolist(), task) for name, own in groups]
        return Data(people, raw, known_columns(raw, features), actions)


def check_rule(people: list[Person], paradigm: Paradigm) -> None:
    """Practice teaches the task's own rule, so the data have to start under it, with the same buttons."""
    last = Phase(reverse=paradigm.curriculum.phases[-1].reverse)
    steps = always_right(Stream(Paradigm.build(paradigm.task, Curriculum([last])), 0), SAMPLE)
    possible = defaultdict(set)
    for observation, target in zip(steps.observations, steps.targets.tolist(), strict=True):
        possible[observation.tobytes()].add(target)
    for person in people:
        rows = zip(
            person.steps.observations[person.rows[:FIRST_TRIALS]], person.table["target"], strict=False
        )
        agree = [
            target in possible[key]
            for seen, target in rows
            if target >= 0 and (key := seen.tobytes()) in possible
        ]
        if agree.count(False) > len(agree) / 4:
            raise ValueError(
                f"the targets of participant {person.name} contradict the task's rule, which practice would "
                f"teach. Code the actions as the task does, in the order {', '.join(paradigm.task.actions)}."
            )


def _person(name: str, table: pd.DataFrame, shown: list[Shown], task: Task) -> Person:
    observations, starts = map(np.array, zip(*(*row for row in shown), strict=True))
    lengths = np.array(list(map(len, shown)))
    rows, targets = lengths.cumsum() - 1, np.full(len(starts), UNSCORED)
    targets[rows] = table["endorsed"]
    starts[(rows - lengths + 1)[_changes(table["episode"].to_numpy())]] = True
    phases = _changes(table["phase"].to_numpy()).cumsum() - 1
    contexts, choices = table["context"].to_numpy(), table["response"].to_numpy()
    steps = Steps(observations, targets, contexts.repeat(lengths), phases.repeat(lengths), starts)
    if "shown" in table:
        check_features(table, task.stimulus_features(observations), rows)
    first_of_episode = np.diff(starts.cumsum()[rows], prepend=0) > 0
    types = np.asarray(task.trial_types(observations, steps.contexts), str)[rows]
    table = table.assign(
        type=types if any(types) else np.array(task.contexts)[contexts],
        switch=np.where(first_of_episode, np.nan, _changes(contexts)),
    )
    answered = choices != MISSED
    held_out = table["held_out"].to_numpy() if "held_out" in table else _one_half(table, observations[rows])
    return Person(name, table, steps, rows, choices, answered & ~held_out, answered & held_out)


def _changes(values: np.ndarray) -> np.ndarray:
    return np.append(True, values[1:] != values[:-1])


def _one_half(table: pd.DataFrame, observations: np.ndarray) -> np.ndarray:
    """Every other response among trials of one kind, so that both halves hold all kinds, early and late."""
    stimuli = pd.factorize(np.array([one.tobytes() for one in observations], object))[0]
    kinds = [table[name].factorize()[0] for name in ("target", "type", "switch", "context", "feedback")]
    order = np.lexsort([stimuli, *kinds, table["response"] == MISSED])
    return order.argsort() % 2 == 1
