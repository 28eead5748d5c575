"""The table of a run's training trials."""

import csv
import io
from collections import defaultdict
from functools import cache
from typing import Any

import numpy as np
lazy import pandas as pd

from ctrl_envs import UNSCORED
from ctrl_envs.audit import LOG_COLUMNS
from ctrl_envs.clock import Clock
from ctrl_lab.storage.folder import as_cell

STEPS, CHANNELS, NEW_EPISODE, BLANK = " | ", " + ", "(new episode)", "(blank)"
"""How the column `shown` is written."""


def trial_log(clock: Clock, answered: bool = True) -> bytes:
    """A CSV file with a row for each trial, which ends with the features of its stimulus and its steps."""
    task, (phases, contexts, targets, responses) = clock.paradigm.task, np.hstack(clock.log or []).tolist()
    responses = responses if answered else [""] * len(responses)
    columns = range(1, len(phases) + 1), phases, [task.contexts[c] for c in contexts], targets, responses
    table: dict[str, Any] = dict(zip(LOG_COLUMNS, columns, strict=False))
    if not all(phase.reliable for phase in clock.paradigm.curriculum.phases):
        table |= _feedback(clock)
    table |= _stimuli(clock)
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(map(as_cell, table))
    writer.writerows(zip(*(map(as_cell, column) for column in table.values()), strict=True))
    return text.getvalue().encode()


def read_log(content: bytes) -> pd.DataFrame:
    empty = {"response": [""], "endorsed": [""]}
    log = pd.read_csv(io.BytesIO(content), dtype={"context": str}, keep_default_na=False, na_values=empty)
    for name in log.select_dtypes(exclude=["number", "bool"]):
        log[name] = log[name].str.replace(r"^'(?=[=+@\t\r-])", "", regex=True)  # a guard for spreadsheets
    return log


def _feedback(clock: Clock) -> dict[str, list[Any]]:
    parts = [
        chunk.endorsed[versions, at][chunk.targets[0, at] != UNSCORED]
        for chunk, versions, at, _ in clock.shown
    ]
    endorsed = np.concatenate(parts).tolist()
    return {
        "feedback": [int(action != UNSCORED) for action in endorsed],
        "endorsed": ["" if action == UNSCORED else action for action in endorsed],
    }


def _stimuli(clock: Clock) -> dict[str, list[Any]]:
    task, of_chunks, columns = clock.paradigm.task, {}, defaultdict[str, list[Any]](list)
    shown, waiting = list[str](), list[str]()

    @cache
    def written(observation: bytes) -> str:
        values = np.frombuffer(observation, np.float32)
        names, places = task.layout.channels, values.nonzero()[0].tolist()
        lit = [names[at] if values[at] == 1 else f"{names[at]}={values[at]!s}" for at in places]
        return CHANNELS.join(lit) or BLANK

    for chunk, versions, positions, starts in clock.shown:
        if id(chunk) not in of_chunks:
            each = [task.stimulus_features(task.observe(stimuli)) for stimuli in chunk.stimuli]
            of_chunks[id(chunk)] = {name: np.array([one[name] for one in each]) for name in each[0]}
        scored = chunk.targets[0, positions] != UNSCORED
        for name, values in of_chunks[id(chunk)].items():
            columns[name] += values[versions, positions][scored].tolist()
        if not clock.copies:  # the steps of several copies are no one sequence
            seen = task.observe(chunk.stimuli[versions, positions])
            for observation, start, is_trial in zip(seen, starts.tolist(), scored.tolist(), strict=True):
                if start:
                    waiting.append(NEW_EPISODE)
                waiting.append(written(observation.tobytes()))
                if is_trial:
                    shown.append(STEPS.join(waiting))
                    waiting = []
    return columns | ({"shown": shown} if shown else {})
