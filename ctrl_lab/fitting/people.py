"""From the table of trials to the steps that each person saw."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctrl_envs import UNSCORED, Curriculum, Phase, Steps, Task
from ctrl_envs.batches import always_right
from ctrl_envs.checks import MAX_VALUES, located, number
from ctrl_envs.paradigm import Paradigm
from ctrl_envs.stream import SPLITS, Stream
from ctrl_lab.fitting.files import from_frame, read_file
from ctrl_lab.fitting.table import MISSED, as_text, known_columns, plain_text, read_column, read_table
from ctrl_lab.storage.trial_log import BLANK, CHANNELS, NEW_EPISODE, STEPS

type Source = str | PathLike | pd.DataFrame
SAMPLE, MOST_SAMPLES = 4096, 200  # trials drawn at a time, to find the stimuli that a table describes
FIRST_TRIALS = 40  # of a person, on which the rule is checked
Shown = list[tuple[np.ndarray, bool]]  # the steps of one row, each with whether it starts an episode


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
            shown = read_column(table["shown"], lambda text: _from_text(text, task))
        else:
            shown = _from_features(table, task, features)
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
        _check_features(table, task.stimulus_features(observations), rows)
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


def _check_features(table: pd.DataFrame, features: dict[str, np.ndarray], rows: np.ndarray) -> None:
    for name in features.keys() & set(table.columns):
        implied = as_text(pd.Series(features[name][rows], table.index))
        given = table[name].str.casefold()
        if (wrong := (given != implied.str.casefold()) & (given != "") & (implied != "")).any():
            row = wrong.idxmax()
            raise ValueError(
                f"row {row}: {name} is {table[name][row]!r}, but the column shown says {implied[row]!r}. "
                "Remove one of the two columns."
            )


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
