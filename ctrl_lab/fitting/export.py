"""The trials of a curriculum as a table, to run on people."""

import warnings
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from ctrl_envs.batches import always_right
from ctrl_envs.checks import MAX_VALUES, whole_number
from ctrl_envs.clock import Clock
from ctrl_envs.stream import Stream
from ctrl_lab.fitting.files import MAX_ROWS
from ctrl_lab.planning.environments import EnvFactory
from ctrl_lab.storage.folder import write_bytes
from ctrl_lab.storage.trial_log import read_log, trial_log

AT_ONCE = 4096  # trials


def export(
    env: str,
    trials: int,
    seed: int = 0,
    *,
    out: str | PathLike | None = None,
    curriculum: Any = None,
    **options: Any,
) -> pd.DataFrame:
    """The trials that this seed shows, in the form that `fit` reads, with an empty `response`.

    Args:
        env: An id.
        out: A new CSV file to write them to.
        curriculum: A curriculum in place of the id's own.
        options: Options of the task or the curriculum.
    """
    factory = replace(EnvFactory.find(env, curriculum), given=options)
    paradigm, path = factory.paradigm, Path(out).expanduser() if out else None
    if factory.customised:
        raise ValueError(f"{factory.name} has wrappers or a subclass, which a table of trials cannot hold.")
    if paradigm.task.reacts:
        raise ValueError(
            f"the stimuli of {factory.name} follow from the responses, so no table can list them."
        )
    if path and path.exists():
        raise ValueError(f"{path} exists, and may hold responses. Remove it, or choose another name.")
    trials = whole_number(
        trials, "trials", 1, min(MAX_ROWS, MAX_VALUES // len(paradigm.task.layout.channels))
    )
    if any(phase.streak or phase.window for phase in paradigm.curriculum.phases):
        warnings.warn(
            f"{factory.name} depends on performance. These are the trials of someone who makes no error.",
            stacklevel=2,
        )
    stream = Stream(paradigm, seed, clock=Clock(paradigm, log=True))
    for done in range(0, trials, AT_ONCE):
        always_right(stream, min(AT_ONCE, trials - done))
    content = trial_log(stream.clock, answered=False)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(path, content)
    return read_log(content)
