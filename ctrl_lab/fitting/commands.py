"""`fit`: who is fitted by what, in which process, and where it is stored."""

import hashlib
import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import batched
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from ctrl_lab.fitting import estimates
from ctrl_lab.fitting.candidates import instructed, models
from ctrl_lab.fitting.model import INSTRUCTED, Model
from ctrl_lab.fitting.optimise import Estimate, Values, best_estimate
from ctrl_lab.fitting.options import FitOptions
from ctrl_lab.fitting.people import Person, Source, check_rule, read_data
from ctrl_lab.fitting.report import WRITTEN, Fits, write_report
from ctrl_lab.planning.sources import sources
from ctrl_lab.running.options import RunOptions
from ctrl_lab.running.pool import Pool, open_pool
from ctrl_lab.running.runner import Failure
from ctrl_lab.running.workers import outcomes
from ctrl_lab.storage.folder import is_whole, read_record, write_record

MAX_GROUPS = 48
TOO_FEW = 0.2  # of the median person's responses


class DataWarning(UserWarning):
    """A part of the data that the fit leaves out."""


def fit(data: Source, *, out: str | PathLike = "results/fit", **keys: Any) -> Fits:
    """Fit each agent on half of each person's trials, and score it on the rest. The keys are `FitOptions`.

    Each person's fit is stored as it ends, and a second call finds it.
    """
    options, folder = FitOptions.checked(keys), Path(out).expanduser()
    candidates = models(options.env, options.agent, options.set, options.practice)
    if candidates[0].name != INSTRUCTED:
        candidates.append(instructed(candidates[0]))
    if twice := [name for name, count in Counter(model.name for model in candidates).items() if count > 1]:
        raise ValueError(f"two agents are called {twice[0]}. Give their classes different names.")
    read = read_data(data, candidates[0].task, options.no_key)
    if options.practice:
        check_rule(read.people, candidates[0].env.paradigm)
    people, notes = _with_enough_responses(read.people)
    if len({person.table["group"].iloc[0] for person in people}) > MAX_GROUPS:
        raise ValueError(
            f"a report can show up to {MAX_GROUPS} groups. Rename the column group to pool them."
        )
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=2)
    if read.unused:
        notes.append(f"These columns were not used: {', '.join(read.unused)}.")
    if options.no_key is not None and "rt" in read.columns:
        notes.append("Times were not fitted, because a response without a key has none.")
    seeds = {model: _seeds(model, people[0], options) for model in candidates}  # which tries each agent
    _claim(folder, data)
    with open_pool(RunOptions(jobs=options.jobs)) as pool:
        records = {
            m.name: _fit_model(m, seeds[m], people, options, folder / "fits", pool) for m in candidates
        }
    return write_report(folder, candidates, read._replace(people=people), records, options, notes)


def _with_enough_responses(people: list[Person]) -> tuple[list[Person], list[str]]:
    """A few choices of someone who quit would weigh as much as a whole session."""
    counts = np.array([[person.fitted.sum(), person.held_out.sum()] for person in people])
    if not (usable := counts.all(axis=1)).any():
        raise ValueError("nobody has both responses to fit and responses to hold out.")
    totals = counts.sum(axis=1)
    usable &= totals >= TOO_FEW * np.median(totals[usable])
    left = [f"{p.name} ({total})" for p, total, kept in zip(people, totals, usable, strict=True) if not kept]
    notes = [f"These participants are left out, with too few responses: {', '.join(left)}."] if left else []
    return [person for person, kept in zip(people, usable, strict=True) if kept], notes


def _claim(folder: Path, data: Source) -> None:
    """Nothing but an earlier fit's own files may be replaced."""
    taken = [folder / name for name in (*WRITTEN, "folder.json") if (folder / name).exists()]
    if taken and not (folder / "fits").is_dir():
        raise ValueError(f"{folder} holds {taken[0].name}, which is from no fit. Choose another folder.")
    if not isinstance(data, pd.DataFrame) and any(path.samefile(Path(data).expanduser()) for path in taken):
        raise ValueError(f"the fit would replace {data}. Choose another folder.")
    (folder / "fits").mkdir(parents=True, exist_ok=True)


def _seeds(model: Model, person: Person, options: FitOptions) -> list[int]:
    """One is enough for an agent whose seed makes no difference."""
    middle = {name: one.at(0.5) for name, one in model.space.items()}
    first, second = model.held_to(person, [(middle, options.seed), (middle, options.seed + 1)]).logits
    count = 1 if np.array_equal(first, second) else options.initial_weights
    return list(range(options.seed, options.seed + count))


def _fit_model(
    model: Model, seeds: list[int], people: list[Person], options: FitOptions, store: Path, pool: Pool
) -> list[dict[str, Any]]:
    about = [model.name, model.condition.key, sources({}, [estimates.__name__]), model.practice, seeds]
    about += [model.space, model.race_space, model.held, options.effort]
    fingerprints, shared = list(map(_fingerprint, people)), []
    if options.shared:
        if not is_whole(path := store / f"{_digest(about, fingerprints)}.json"):
            write_record(path, {"estimates": _fit_shared(model, people, seeds, options.effort, pool)})
        shared = [Estimate(*one) for one in read_record(path)["estimates"]]
    about += [shared, options.simulations, options.seed]
    paths = [store / f"{_digest(about, own)}.json" for own in fingerprints]
    missing = {path: person for path, person in zip(paths, people, strict=True) if not is_whole(path)}
    finished = _spread(partial(estimates.fit_person, model, seeds, shared, options), missing, model, pool)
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


def _fit_shared(
    model: Model, people: list[Person], seeds: list[int], effort: int, pool: Pool
) -> list[Estimate]:
    parts = dict(enumerate(batched(people, math.ceil(len(people) / pool.size), strict=False)))

    def of_all(nats: Callable[..., np.ndarray], candidates: list[Values]) -> np.ndarray:
        def work(part: list[Person]) -> np.ndarray:
            return np.hstack([nats(model, seeds, person, candidates) for person in part])

        each = dict(_spread(work, parts, model, pool))
        progress.update()
        return np.hstack([each[place] for place in parts])

    with tqdm(desc=f"{model.name}, for all", unit=" rounds") as progress:
        found = [best_estimate(model.space, partial(of_all, estimates.choice_nats), effort)]
        if any(estimates.timed(person, person.fitted).any() for person in people):
            found.append(
                estimates.joint_estimate(
                    model, partial(of_all, estimates.joint_nats), found[0].values, effort
                )
            )
    return found


def _fingerprint(person: Person) -> str:
    arrays = *person.steps, person.rows, person.choices, person.times, person.fitted, person.table["target"]
    return _digest(person.name, *(np.asarray(part).tobytes() for part in arrays))


def _digest(*parts: Any) -> str:
    return hashlib.sha256(
        b"".join(p if isinstance(p, bytes) else repr(p).encode() for p in parts)
    ).hexdigest()[:16]
