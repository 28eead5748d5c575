"""Searches for a whole experiment, with their runs in the subfolder `search`."""

import warnings
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from agents.registry import name_of
from ctrl_envs.checks import one_of
from ctrl_envs.curricula import LIBRARY, reversal
from ctrl_envs.paradigm import curriculum_defaults
from ctrl_lab.analysis.measures import MEASURES
from ctrl_lab.planning.conditions import default_settings
from ctrl_lab.planning.experiment import MAX_RUNS, Experiment, listed
from ctrl_lab.planning.grid import Cell, cells, combinations, conditions
from ctrl_lab.running.missing import train_missing
from ctrl_lab.running.options import RunOptions
from ctrl_lab.running.pool import open_pool
from ctrl_lab.storage.folder import Folder
from ctrl_lab.storage.records import apart, qualified
from ctrl_lab.tuning.files import as_toml, record_search
from ctrl_lab.tuning.options import SearchOptions
from ctrl_lab.tuning.space import Choices, Space, is_open, space_of
from ctrl_lab.tuning.study import ROUNDS, Study, winner

CURRICULUM_RANGES = {
    "block_trials": "16..4096",
    "blocks": "3..64",
    "run_length": "1..512",
    "switch_probability": "0.002..0.5",
    "share": "0.02..0.5",
    "streak": "5..200",
    "stages": "1..8",
    "accuracy": "0.6..0.99",
    "window": "20..400",
    "floor": "0.01..1.0",
}


def usual_ranges(curriculum: Any) -> dict[str, str]:
    """Those of a curriculum of the library. The options of a reversal make the task easier or harder."""
    return (
        {}
        if curriculum is reversal
        else {name: CURRICULUM_RANGES[name] for name in curriculum_defaults(curriculum)}
    )


def find_winners(
    experiments: Sequence[Experiment], search: SearchOptions, out: str | PathLike, options: RunOptions
) -> list[Experiment]:
    """An experiment for each agent and environment, with the settings that won there."""
    measure = one_of(search.measure, [name for name, one in MEASURES.items() if one.better], "measure")
    parts = [part for cell in cells(list(map(_by_name, experiments))) for part in _parts(cell, search.over)]
    if len(parts) * search.runs > MAX_RUNS:
        raise ValueError(f"the search has over {MAX_RUNS:,} runs. Split it between commands.")
    if not any(cell.experiment.probes for cell, _ in parts) and measure == "trials_to_mastery":
        raise ValueError("trials_to_mastery needs tests during training. Raise probes, or choose a measure.")
    studies = {
        at: Study(cell, space, search.runs, measure) for at, (cell, space) in enumerate(parts) if space
    }
    for cell, space in parts:
        next(conditions(cell))
        _check_writable(cell, space)
    idle = {name_of(cell.agent) for cell, space in parts if not space and default_settings(cell.agent)}
    if idle and search.over != "curriculum":
        warnings.warn(f"nothing was searched for {', '.join(sorted(idle))}. Give it a range.", stacklevel=3)
    Folder(out).create()
    if studies:
        _search(list(studies.values()), Folder(out).path, options)
    best = {at: study.best.values for at, study in studies.items()}
    return [winner(cell, best.get(at, {}), search.runs) for at, (cell, _) in enumerate(parts)]


def _check_writable(cell: Cell, space: Space) -> None:
    values = {name: one.values if isinstance(one, Choices) else one.low for name, one in space.items()}
    try:
        as_toml([winner(cell, values)])
    except TypeError as error:
        raise ValueError(f"a setting does not fit the experiment file of the winners: {error}.") from None


def _by_name(experiment: Experiment) -> Experiment:
    """The winners' file may lie anywhere, so it has the whole path of a curriculum's file."""
    if odd := [one for one in experiment.curriculum if not isinstance(one, str | PathLike)]:
        raise ValueError(
            f"tune needs each curriculum as a name or a file, or under an id, not as {odd[0]!r}."
        )
    names = [
        str(path.resolve()) if (path := Path(one).expanduser()).is_file() and one not in LIBRARY else str(one)
        for one in experiment.curriculum
    ]
    return experiment.model_copy(update={"curriculum": names})


def _parts(cell: Cell, over: str) -> Iterator[tuple[Cell, Space]]:
    """A task's options are never searched, as the easiest would win. Each value gets a search of its own."""
    curriculum, defaults = cell.env.arguments.get("curriculum"), default_settings(cell.agent)
    of_curriculum = {} if curriculum is reversal else curriculum_defaults(curriculum)
    options, settings = apart(cell.sweeps)
    own = {name: values for name, values in options.items() if name in of_curriculum}
    asked_for = bool(cell.experiment.curriculum) and curriculum in LIBRARY.values()  # an id keeps its own
    usual = usual_ranges(curriculum) if asked_for and over != "agent" else {}
    declared = {
        k: v for k, v in getattr(cell.agent, "search", {}).items() if k in defaults and over != "curriculum"
    }
    searched = qualified(_to_search(own, usual), _to_search(settings, declared))
    options, settings = apart({name: values for name, values in cell.sweeps.items() if name not in searched})
    for chosen in combinations(options):
        sweeps = qualified({name: [value] for name, value in chosen.items()}, settings)
        yield cell._replace(sweeps=sweeps), space_of(searched, cell.defaults)


def _to_search(given: dict[str, list[Any]], usual: dict[str, Any]) -> dict[str, list[Any]]:
    """What the user leaves open. If that is nothing, the usual ranges of what the user has not fixed."""
    left_open = {name: values for name, values in given.items() if is_open(values)}
    return left_open or {name: listed(values) for name, values in usual.items() if name not in given}


def _search(studies: list[Study], out: Path, options: RunOptions) -> None:
    options = options.model_copy(update={"log_trials": False, "save_agents": False})
    (folder := Folder(out / "search")).create()
    with open_pool(options) as pool:
        for number, rounds in enumerate(zip(*(study.rounds() for study in studies), strict=True), 1):
            runs = {(run.condition.key, run.seed): run for asked in rounds for _, run in asked}
            failed = train_missing(
                list(runs.values()), folder, options, pool, f"Search, round {number} of {ROUNDS}"
            )
            for study, asked in zip(studies, rounds, strict=True):
                for candidate, (condition, seed) in asked:
                    done = folder.has(condition.key, seed, [])
                    study.note(
                        candidate, seed, folder.run(condition.key, seed, condition.record) if done else None
                    )
            if len(failed) == len(runs):
                raise ValueError(f"every run of the search failed. The first: {failed[0]}")
    record_search(studies, out)
