"""The observations that a row of people's data describes, by its column `shown` or by the task's features."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd

from ctrl_envs import Curriculum, Phase, Steps, Task
from ctrl_envs.batches import always_right
from ctrl_envs.checks import number
from ctrl_envs.paradigm import Paradigm
from ctrl_envs.stream import SPLITS, Stream
from ctrl_lab.fitting.cells import as_text, plain_text
from ctrl_lab.storage.trial_log import BLANK, CHANNELS, NEW_EPISODE, STEPS

SAMPLE, MOST_SAMPLES = 4096, 200  # trials drawn at a time, to find the stimuli that a table describes
Shown = list[tuple[np.ndarray, bool]]  # the steps of one row, each with whether it starts an episode


def from_text(text: str, task: Task) -> Shown:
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


def from_features(table: pd.DataFrame, task: Task, features: list[str]) -> pd.Series:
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
    if len(unknown := keys[[key not in found for key in keys]]):
        row, (context, *values) = unknown.index[0], unknown.iloc[0]
        described = ", ".join(f"{name} {value!r}" for name, value in zip(features, values, strict=True))
        raise ValueError(f"row {row}: the task has no stimulus with {described} in {task.contexts[context]}.")
    return pd.Series([[(found[key], False)] for key in keys], table.index)


def check_features(table: pd.DataFrame, features: dict[str, np.ndarray], rows: np.ndarray) -> None:
    for name in features.keys() & set(table.columns):
        implied = as_text(pd.Series(features[name][rows], table.index))
        given = table[name].str.casefold()
        if (wrong := (given != implied.str.casefold()) & (given != "") & (implied != "")).any():
            row = wrong.idxmax()
            raise ValueError(
                f"row {row}: {name} is {table[name][row]!r}, but the column shown says {implied[row]!r}. "
                "Remove one of the two columns."
            )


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
