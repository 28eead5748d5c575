"""`fit`, and an agent's likelihoods and simulated choices at given settings."""

import hashlib
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from ctrl_envs.checks import MAX_SEED, whole_number
from ctrl_lab.fitting import optimise
from ctrl_lab.fitting.behaviour import as_data
from ctrl_lab.fitting.model import Model, chances, models
from ctrl_lab.fitting.options import FitOptions
from ctrl_lab.fitting.people import Person, one_sided, read_people
from ctrl_lab.fitting.report import WRITTEN, Fits, write_report
from ctrl_lab.fitting.table import MISSED
from ctrl_lab.planning.sources import sources
from ctrl_lab.running.options import RunOptions
from ctrl_lab.running.pool import Pool, open_pool
from ctrl_lab.running.runner import Failure
from ctrl_lab.running.workers import outcomes
from ctrl_lab.storage.folder import is_whole, read_record, write_record

type Data = str | PathLike | pd.DataFrame
ONE_SIDED = (
    "Odd and even trials show different stimuli, so settings are fitted on one kind of trial and scored on "
    "another. Trial numbers may skip, so number the trials in a way that puts each kind in both halves."
)


def fit(data: Data, *, out: str | PathLike = "results/fit", **keys: Any) -> Fits:
    """Fit each agent on the odd-numbered trials, and score it on the even ones. The keys are `FitOptions`.

    Each person's fit is stored as it ends, and a second call finds it.
    """
    options, folder = FitOptions.checked(keys), Path(out).expanduser()
    candidates = models(options.env, options.agent, options.set)
    people = read_people(data, candidates[0].env.paradigm.task)
    for person in people:
        if not (person.answered(0).any() and person.answered(1).any()):
            raise ValueError(f"participant {person.name} needs responses on odd and on even trials.")
    if warning := ONE_SIDED if one_sided(people) else "":
        warnings.warn(warning, stacklevel=2)
    if twice := [name for name, count in Counter(model.name for model in candidates).items() if count > 1]:
        raise ValueError(f"two agents are called {twice[0]}. Give their classes different names.")
    seeds = {model: _seeds(model, people[0], options) for model in candidates}  # which tries each agent
    _claim(folder, data)
    with open_pool(RunOptions(jobs=options.jobs)) as pool:
        records = {
            m.name: _fit_model(m, seeds[m], people, options, folder / "fits", pool) for m in candidates
        }
    return write_report(folder, candidates, people, records, options, warning)


def likelihoods(
    data: Data, env: str, agent: Any, seeds: Sequence[int] = range(4), **settings: Any
) -> pd.DataFrame:
    """The trials, with the probability of each response under an agent that is held to the earlier ones.

    The settings may include `lapse` (0) and `temperature` (1). Each seed gives one set of initial weights.
    """
    model, people, values = _at_settings(data, env, agent, settings)
    if not (np.ndim(seeds) == 1 and len(seeds)):
        raise ValueError(f"seeds must list at least one seed, as range(4) does, not {seeds!r}.")
    runs, rule = [(values, seed) for seed in seeds], (values["lapse"], values["temperature"])
    each = [pd.Series(chances(model.logits(p, runs), p.choices, *rule), p.table.index) for p in people]
    table = as_data(people, [p.choices for p in people], model.env.paradigm.task)
    return _indexed_like(data, table.assign(likelihood=pd.concat(each)))


def simulate(data: Data, env: str, agent: Any, seed: int = 0, **settings: Any) -> pd.DataFrame:
    """The same trials with the agent's own responses. The settings are those of `likelihoods`.

    A trial that a participant missed stays missed, unless that participant has no responses at all.
    """
    model, people, values = _at_settings(data, env, agent, settings)
    if (task := model.env.paradigm.task).reacts:
        raise ValueError(
            f"the stimuli of {type(task).__name__} follow from the responses, so these trials fit no other "
            "responses. Run the agent with log_trials in place of this."
        )
    rng = np.random.default_rng(whole_number(seed, "seed", 0, MAX_SEED))
    people = [p._replace(table=p.table.assign(response=0)) if all(p.choices == MISSED) else p for p in people]
    responses = [model.simulate(person, values, [int(rng.integers(2**32))], rng)[0] for person in people]
    return _indexed_like(data, as_data(people, responses, task))


def _indexed_like(data: Data, table: pd.DataFrame) -> pd.DataFrame:
    """So that a column of the result can be assigned to the user's own table."""
    if not isinstance(data, pd.DataFrame):
        return table.reset_index(drop=True)
    return table.set_axis(data.index[table.index].set_names([None] * data.index.nlevels))


def _at_settings(
    data: Data, env: str, agent: Any, settings: dict[str, Any]
) -> tuple[Model, list[Person], dict[str, Any]]:
    [model] = models(env, [agent], {"lapse": 0} | settings)
    values = {name: low for name, (low, high) in model.choice.items() if low == high}
    if len(values) < len(model.choice) or model.space.keys() & settings.keys():
        raise ValueError("every setting needs a single value here. Ranges are for fit.")
    return model, read_people(data, model.env.paradigm.task), values


def _claim(folder: Path, data: Data) -> None:
    """Nothing but an earlier fit's own files may be replaced."""
    taken = [folder / name for name in (*WRITTEN, "folder.json") if (folder / name).exists()]
    if taken and not (folder / "fits").is_dir():
        raise ValueError(f"{folder} holds {taken[0].name}, which is from no fit. Choose another folder.")
    if not isinstance(data, pd.DataFrame) and any(path.samefile(Path(data).expanduser()) for path in taken):
        raise ValueError(f"the fit would replace {data}. Choose another folder.")
    (folder / "fits").mkdir(parents=True, exist_ok=True)


def _fit_model(
    model: Model, seeds: list[int], people: list[Person], options: FitOptions, store: Path, pool: Pool
) -> list[dict[str, Any]]:
    about = [model.condition.key, sources({}, [optimise.__name__]), model.space, model.choice, seeds]
    fingerprints = [
        _digest(*(part.tobytes() for part in (*p.steps, p.rows, p.choices, p.answered(1)))) for p in people
    ]
    shared = (
        _fit_shared(model, people, seeds, store / _digest(about, fingerprints), pool)
        if options.shared
        else None
    )
    paths = [store / f"{_digest(about, shared, options.simulations, own)}.json" for own in fingerprints]
    missing = {path: person for path, person in zip(paths, people, strict=True) if not is_whole(path)}
    finished = _spread(partial(_record, model, seeds, shared, options), missing, model, pool)
    progress = {"total": len(people), "initial": len(people) - len(missing), "unit": "person", "smoothing": 0}
    for path, record in tqdm(finished, model.name, mininterval=0.5, **progress):
        write_record(path, record)
    return list(map(read_record, paths))


def _spread(work: Callable, given: dict[Any, Any], model: Model, pool: Pool) -> Iterator[tuple[Any, Any]]:
    """Each key with the result for its value, as soon as it is ready. A failure is raised at the end."""
    jobs, errors = [[item] for item in given.items()], []
    for (key, _), result in outcomes(lambda job: [work(job[0][1])], jobs, pool, lambda _: model.condition):
        if isinstance(result, Failure):
            errors.append(result.error.strip().splitlines()[-1])
        else:
            yield key, result
    if errors:
        raise ChildProcessError(
            f"{len(errors)} fit(s) of {model.name} failed, and the rest are stored. {errors[0]}"
        )


def _seeds(model: Model, person: Person, options: FitOptions) -> list[int]:
    """One is enough for an agent whose seed makes no difference."""
    first, second = model.logits(person, [({}, options.seed), ({}, options.seed + 1)])
    return list(
        range(options.seed, options.seed + (1 if np.array_equal(first, second) else options.initial_weights))
    )


def _fit_shared(
    model: Model, people: list[Person], seeds: list[int], stem: Path, pool: Pool
) -> dict[str, Any]:
    """Each generation's scores are stored, and a second call draws the same generations."""

    def each(work: Callable, given: Any) -> list[Any]:
        results = dict(_spread(work, dict(enumerate(given)), model, pool))
        return [results[place] for place in range(len(given))]

    def score(candidates: list[dict[str, Any]]) -> Any:
        if not is_whole(path := stem.with_name(f"{stem.name}-{_digest(candidates)}.json")):
            margins = np.concatenate(
                each(partial(optimise.training_logits, model, seeds, candidates), people), 2
            )
            write_record(path, {"scores": each(partial(optimise.best_choice_rule, model), margins)})
        progress.update()
        return read_record(path)["scores"]

    with tqdm(
        desc=f"{model.name}, for all", total=optimise.generations(model), unit="generation"
    ) as progress:
        return optimise.best_values(model, score, seeds[0])


def _record(
    model: Model, seeds: list[int], shared: dict[str, Any] | None, options: FitOptions, person: Person
) -> dict[str, Any]:
    values = shared or optimise.fit_person(model, seeds, person)
    rng = np.random.default_rng([options.seed, zlib.crc32(person.steps.observations.tobytes())])
    simulated = model.simulate(person, values, rng.integers(2**32, size=options.simulations).tolist(), rng)
    return {
        "values": values,
        "losses": optimise.losses_of(model, seeds, person, values),
        "simulated": simulated.tolist(),
    }


def _digest(*parts: Any) -> str:
    return hashlib.sha256(
        b"".join(p if isinstance(p, bytes) else repr(p).encode() for p in parts)
    ).hexdigest()[:16]
