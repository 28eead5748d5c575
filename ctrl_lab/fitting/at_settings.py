"""An agent's likelihoods and simulated responses at given settings, in the user's own table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ctrl_envs.checks import MAX_SEED, MAX_TRIALS, matching, whole_number
from ctrl_lab.fitting.candidates import models
from ctrl_lab.fitting.cells import MISSED, NOTHING
from ctrl_lab.fitting.estimates import predictions
from ctrl_lab.fitting.model import RACE, Model
from ctrl_lab.fitting.people import Data, Source, check_rule, read_data
from ctrl_lab.fitting.race import Race, log_density


def likelihoods(
    data: Source,
    env: str,
    agent: Any,
    seeds: Sequence[int] = range(4),
    *,
    practice: int = 0,
    no_key: Any = None,
    **settings: Any,
) -> pd.DataFrame:
    """The trials, with the `likelihood` of each response under an agent that is held to the earlier ones.

    The settings may include `lapse` (0) and `temperature` (1). With one of the race, `joint_likelihood` is
    the density of the response at its time. Each seed gives one set of initial weights.
    """
    model, read = _prepared(data, env, agent, practice, no_key, settings)
    if not (np.ndim(seeds) == 1 and len(seeds)):
        raise ValueError(f"seeds must list at least one seed, as range(4) does, not {seeds!r}.")
    if _has_race(settings) and "rt" not in read.columns:
        raise ValueError("a setting of the race needs times, and the data have no column 'rt'.")
    parts = []
    for person in read.people:
        probabilities, errors = predictions(model, seeds, person, {})
        own = probabilities[np.arange(len(errors)), person.choices]
        columns = {"likelihood": np.where(person.choices == MISSED, np.nan, own), "prediction_error": errors}
        if _has_race(settings):
            with np.errstate(invalid="ignore"):  # trials without a time
                density = log_density(Race.among(model.held), probabilities, person.choices, person.times)
            columns["joint_likelihood"] = np.exp(density)
        parts.append(pd.DataFrame(columns, person.table.index))
    return _as_given(data, read, pd.concat(parts))


def simulate(
    data: Source,
    env: str,
    agent: Any,
    seed: int = 0,
    *,
    practice: int = 0,
    no_key: Any = None,
    **settings: Any,
) -> pd.DataFrame:
    """The same table with the agent's own responses. The settings are those of `likelihoods`.

    If the data have `rt` or a setting of the race is given, the race gives the responses and their times.
    A trial that a participant missed stays missed, unless that participant has no responses at all.
    """
    model, read = _prepared(data, env, agent, practice, no_key, settings)
    if model.task.reacts:
        raise ValueError(
            f"the stimuli of {type(model.task).__name__} follow from the responses, so these trials fit no "
            "other responses. Run the agent with log_trials in place of this."
        )
    rng, parts = np.random.default_rng(whole_number(seed, "seed", 0, MAX_SEED)), []
    timed, spelling = "rt" in read.columns or _has_race(settings), np.array([*read.actions, None], object)
    for person in read.people:
        if (person.choices == MISSED).all():
            person = person._replace(choices=np.zeros_like(person.choices))
        choices, times = model.simulate(person, {}, int(rng.integers(2**32)), timed)
        columns, endorsed = {"response": spelling[choices]}, person.table["endorsed"].to_numpy()
        if timed:
            columns["rt"] = times
        if "reward" in read.columns:
            columns["reward"] = np.where((choices >= 0) & (endorsed >= 0), choices == endorsed, np.nan)
        parts.append(pd.DataFrame(columns, person.table.index))
    return _as_given(data, read, pd.concat(parts).infer_objects().rename(columns=read.columns))


def _has_race(settings: dict[str, Any]) -> bool:
    return any(matching(name, RACE) for name in settings)


def _prepared(
    data: Source, env: str, agent: Any, practice: int, no_key: Any, settings: dict[str, Any]
) -> tuple[Model, Data]:
    usual = {"lapse": 0} | dict(zip(RACE, Race(), strict=True))
    [model] = models(env, [agent], usual | settings, whole_number(practice, "practice", 0, MAX_TRIALS))
    if model.race_space or any(matching(name.rpartition(".")[2], model.space) for name in settings):
        raise ValueError("every setting needs a single value here. Ranges are for fit.")
    read = read_data(data, model.task, no_key)
    if model.practice:
        check_rule(read.people, model.env.paradigm)
    return model, read


def _as_given(data: Source, read: Data, columns: pd.DataFrame) -> pd.DataFrame:
    """The user's table with these columns, so that one of them can be assigned to the original."""
    if isinstance(data, pd.DataFrame):
        index = data.index.set_names([None] * data.index.nlevels)
        return read.raw.assign(**columns).set_axis(index)
    return read.raw.apply(_typed).assign(**columns).reset_index(drop=True)


def _typed(column: pd.Series) -> pd.Series:
    """Numbers become numbers, unless that would drop the zeros of an id such as 001."""
    cells = column.str.strip().mask(lambda own: own.str.casefold().isin(NOTHING[:2]))
    numbers = pd.to_numeric(cells, errors="coerce")
    return numbers if numbers.notna().equals(cells.notna()) and not cells.str.match(r"0\d").any() else cells
