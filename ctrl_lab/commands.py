"""Running an experiment, a search, the battery or a paper's replication into a results folder."""

import warnings
from collections.abc import Sequence
from itertools import islice, product
from os import PathLike
from pathlib import Path
from typing import Any

from agents.settings import Settings
from ctrl_envs.checks import MAX_SEED, located, one_of, whole_number
from ctrl_lab import papers
from ctrl_lab.analysis.results import Results
from ctrl_lab.planning.chart import Chart
from ctrl_lab.planning.conditions import Run
from ctrl_lab.planning.experiment import Experiment, listed, read_experiments
from ctrl_lab.planning.grid import find_agent, plan
from ctrl_lab.report.charts import check_columns
from ctrl_lab.report.page import write_report
from ctrl_lab.running.missing import check_options, train_missing
from ctrl_lab.running.options import RunOptions
from ctrl_lab.running.pool import open_pool
from ctrl_lab.storage.folder import Folder
from ctrl_lab.tuning.files import record_winners
from ctrl_lab.tuning.options import SearchOptions
from ctrl_lab.tuning.search import find_winners

MAX_SEEDS, MAX_WARNINGS = 10_000, 20
TUNING_SEEDS, UNTUNED_SEED = 100, 1000  # all tuning used the seeds below the first
AFTER_A_SEARCH = {"first_seed": UNTUNED_SEED, "seeds": 10}
BATTERY, BATTERY_SEARCH = Path(__file__).with_name("battery"), SearchOptions(runs=16)


class ResultsWarning(UserWarning):
    """A line of `Results.warnings`."""


class RunsFailed(RuntimeError):
    """Some runs failed. The others are stored and reported, and are in `results`."""

    def __init__(self, results: Results, failed: list[str]) -> None:
        more = [f"and {len(failed) - 10} more"] if len(failed) > 10 else []
        lines = [f"{len(failed)} run(s) failed; see {results.folder / 'failures.csv'}", *failed[:10], *more]
        super().__init__("\n  ".join(lines))
        self.results = results


def run(file: str | PathLike | None = None, *, out: str | PathLike = "results", **keys: Any) -> Results:
    """Run an experiment file, or the `Experiment` that the keys describe. Keys override the file's.

    It also takes the keys of `RunOptions`. Runs that the folder already holds are not repeated.
    """
    options = _taken(keys, RunOptions)
    experiments, chart = _experiments(file, keys)
    runs, requests = plan(experiments), {}
    if chart and file:
        with located(f"{file}: figure"):
            requests[f"chart:{Path(file).stem}"] = check_columns(chart, runs).model_dump()
    return execute(runs, out, requests, **options)


def tune(file: str | PathLike | None = None, *, out: str | PathLike = "results", **keys: Any) -> Results:
    """Search for the best settings of each agent on each environment, and run the winners on other seeds.

    It takes the keys of `run` and of `SearchOptions`. The folder also gets winners.toml and search.csv.
    """
    options, search = _taken(keys, RunOptions), SearchOptions.checked(_taken(keys, SearchOptions))
    experiments = [
        one.model_copy(update={k: v for k, v in AFTER_A_SEARCH.items() if k not in one.model_fields_set})
        for one in _experiments(file, keys)[0]
    ]
    return _run_winners(find_winners(experiments, search, out, RunOptions.checked(options)), out, options)


def benchmark(
    *, out: str | PathLike = "results/benchmark", env: Any = (), agent: Any = (), **keys: Any
) -> Results:
    """Run the battery, with each agent at the settings that an equal search found for it on each task.

    Args:
        env: The ids of the battery to run. By default, all.
        agent: More agents. Each first gets the search that the built-in ones had.
    """
    options, grids = _taken(keys, RunOptions), read_experiments(BATTERY / "search.toml", keys)[0]
    if grids[0].first_seed < TUNING_SEEDS:
        raise ValueError(
            f"the battery's settings were chosen on seeds below {TUNING_SEEDS}. Raise first_seed."
        )
    protocols = {name: grid for grid in reversed(grids) for name in grid.env}
    envs = [one_of(name, protocols, "environment of the battery") for name in listed(env)] or list(protocols)
    winners = [one for one in read_experiments(BATTERY / "winners.toml", keys)[0] if one.env[0] in envs]
    known = {(one.env[0], find_agent(one.agent[0])) for one in winners}
    added = [
        protocols[name].model_copy(update={"env": [name], "agent": [one]})
        for name, one in product(envs, listed(agent))
        if (name, find_agent(one)) not in known
    ]
    if added:
        winners += find_winners(added, BATTERY_SEARCH, out, RunOptions.checked(options))
    return _run_winners(winners, out, options)


def _run_winners(winners: list[Experiment], out: str | PathLike, options: dict[str, Any]) -> Results:
    runs = plan(winners)
    (folder := Folder(out)).create()
    record_winners(winners, folder)
    return execute(runs, out, **options)


def _taken(keys: dict[str, Any], model: type[Settings]) -> dict[str, Any]:
    return {key: keys.pop(key) for key in model.model_fields if key in keys}


def _experiments(file: str | PathLike | None, keys: dict[str, Any]) -> tuple[list[Experiment], Chart | None]:
    return read_experiments(Path(file).expanduser(), keys) if file else ([Experiment.checked(keys)], None)


def reproduce(
    paper: str,
    *,
    out: str | PathLike | None = None,
    seeds: int | None = None,
    first_seed: int = UNTUNED_SEED,
    **options: Any,
) -> Results:
    """Run a paper's conditions, draw its figures and test its claims, by default in results/PAPER."""
    paper = one_of(paper, papers.PAPERS, "paper")
    replication, first = papers.find(paper), whole_number(first_seed, "first_seed", 0, MAX_SEED - MAX_SEEDS)
    count = whole_number(replication.SEEDS if seeds is None else seeds, "seeds", 1, MAX_SEEDS)
    return execute(
        replication.runs(range(first, first + count)), out or f"results/{paper}", {"paper": paper}, **options
    )


def execute(
    runs: Sequence[Run], out: str | PathLike, requests: dict[str, Any] | None = None, **keys: Any
) -> Results:
    """Train the runs that the folder lacks, storing each as it ends, then write the tables and the report."""
    options = RunOptions.checked(keys)
    check_options(runs, options)
    with open_pool(options) as pool:
        (folder := Folder(out)).create(**requests or {})
        failed = train_missing(runs, folder, options, pool)
    results = write_report(folder.path)
    for line in islice(results.warnings, MAX_WARNINGS):
        warnings.warn(line, ResultsWarning, stacklevel=3)
    if failed:
        raise RunsFailed(results, failed)
    return results
