"""From the table of trials to the steps that each person saw."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import islice
from os import PathLike
from typing import NamedTuple

import numpy as np
import pandas as pd

from ctrl_envs import UNSCORED, Curriculum, Phase, Steps, Task
from ctrl_envs.batches import always_right
from ctrl_envs.checks import MAX_VALUES, located, number
from ctrl_envs.paradigm import Paradigm
from ctrl_envs.stream import SPLITS, Stream
from ctrl_lab.fitting.table import FEW_TRIALS, MISSED, plain_text, read_column, read_table
from ctrl_lab.storage.trial_log import BLANK, CHANNELS, NEW_EPISODE, STEPS

SAMPLE, MOST_SAMPLES = 4096, 200  # trials drawn at a time, to find the stimuli that a table describes
Shown = list[tuple[np.ndarray, bool]]  # the steps of one row, each with whether it starts an episode


class Person(NamedTuple):
    name: str
    table: pd.DataFrame
    steps: Steps
    """Where there was no feedback, there is no target."""
    rows: np.ndarray
    """The step on which each row of the table was answered."""

    @property
    def choices(self) -> np.ndarray:
        return self.table["response"].to_numpy()

    def answered(self, parity: int) -> np.ndarray:
        """Which rows have a response and an odd (1) or even (0) trial number."""
        return (self.choices != MISSED) & (self.table["trial"].to_numpy() % 2 == parity)


def read_people(data: str | PathLike | pd.DataFrame, task: Task) -> list[Person]:
    features = list(
        task.stimulus_features(Stream(Paradigm.build(task, "interleaved"), 0).take(1)[0].observations)
    )
    with nullcontext() if isinstance(data, pd.DataFrame) else located(data):
        table = read_table(data, task, features)
        if len(table) * len(task.layout.channels) > MAX_VALUES:
            raise ValueError(f"the trials have over {MAX_VALUES:,} observation values. Split the people.")
        if "shown" in table:
            shown = read_column(table["shown"], lambda text: _from_text(text, task))
        else:
            shown = _from_features(table, task, features)
        return [
            _person(name, own, shown[own.index].tolist())
            for name, own in table.groupby("participant", sort=False)
        ]


def one_sided(people: list[Person]) -> bool:
    """Whether most choices are on stimuli that come on odd trials alone, or on even ones alone."""
    counts: dict[bytes, list[int]] = defaultdict(lambda: [0, 0])
    for person in people:
        for parity in (0, 1):
            for observation in person.steps.observations[person.rows[person.answered(parity)]]:
                counts[observation.tobytes()][parity] += 1
    lopsided = [sum(own) for own in counts.values() if min(own) == 0 and sum(own) > FEW_TRIALS]
    return 2 * sum(lopsided) > sum(map(sum, counts.values()))


def _person(name: str, table: pd.DataFrame, shown: list[Shown]) -> Person:
    observations, starts = map(np.array, zip(*(step for row in shown for step in row), strict=True))
    lengths = np.array(list(map(len, shown)))
    rows, targets = lengths.cumsum() - 1, np.full(len(starts), UNSCORED)
    targets[rows] = table["target"].where(table["feedback"], UNSCORED)
    starts[(rows - lengths + 1)[table["episode"] != table["episode"].shift()]] = True
    phases = (table["phase"] != table["phase"].shift()).cumsum() - 1
    contexts, phases = (column.to_numpy().repeat(lengths) for column in (table["context"], phases))
    return Person(name, table, Steps(observations, targets, contexts, phases, starts), rows)


def _from_text(text: str, task: Task) -> Shown:
    """The inverse of the trial log's column `shown`."""
    steps, starts = [], False
    for step in map(str.strip, text.split(STEPS)):
        if step.casefold() != NEW_EPISODE:
            observation = np.zeros(len(task.layout.channels), np.float32)
            for lit in step.split(CHANNELS) if step.casefold() != BLANK else ():
                name, value = (
                    lit.rsplit("=", 1) if "=" in lit and lit not in task.layout.channels else (lit, 1)
                )
                observation[task.layout.indices([name])] = number(value, f"the value of {name}", 0, 1)
            steps.append((observation, starts))
        starts = step.casefold() == NEW_EPISODE
    if starts:
        raise ValueError("shown must end with the step that was answered.")
    return steps


def _from_features(table: pd.DataFrame, task: Task, features: list[str]) -> pd.Series:
    """Each row is one step. Its observation is found among trials that the task itself draws."""
    keys = pd.Series(_keys(table["context"], [table[name] for name in features]), table.index)
    found: dict[tuple, np.ndarray] = {}
    for steps in islice(_samples(task), MOST_SAMPLES):
        known, values = len(found), task.stimulus_features(steps.observations)
        for key, observation in zip(
            _keys(steps.contexts, [values[name] for name in features]), steps.observations, strict=True
        ):
            if not np.array_equal(found.setdefault(key, observation), observation):
                raise _needs_shown(task, "shows more than its features say")
        if len(found) == known or found.keys() >= set(keys):
            break
    for row, (context, *values) in keys[[key not in found for key in keys]].head(1).items():
        described = ", ".join(f"{name} {value!r}" for name, value in zip(features, values, strict=True))
        raise ValueError(f"row {row}: the task has no stimulus with {described} in {task.contexts[context]}.")
    return pd.Series([[(found[key], False)] for key in keys], table.index)


def _needs_shown(task: Task, reason: str) -> ValueError:
    return ValueError(
        f"{type(task).__name__} {reason}. Add the column shown, with the lit channels of each step, as in "
        "the trial log of an agent that trains on a single copy of the environment."
    )


def _keys(contexts: np.ndarray, features: list) -> list[tuple]:
    texts = [
        pd.Series(values).map({value: plain_text(value).casefold() for value in set(values)}).tolist()
        for values in features
    ]
    return list(zip(contexts.tolist(), *texts, strict=True))


def _samples(task: Task) -> Iterator[Steps]:
    """Again and again, trials of every variant and of the test."""
    paradigms = [Paradigm.build(task, Curriculum([Phase(variant=variant)])) for variant in task.variants]
    streams = [
        *(Stream(paradigm, 0, SPLITS[0]) for paradigm in paradigms),
        Stream(paradigms[0], 0, SPLITS[1]),
    ]
    if task.reacts or not all(stream.chunk.sequence_starts.all() for stream in streams):
        raise _needs_shown(task, "has trials that depend on earlier steps")
    while True:
        yield Steps.join([always_right(stream, SAMPLE) for stream in streams])
