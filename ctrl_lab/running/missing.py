"""Training the runs that a folder lacks."""

import time
from collections.abc import Sequence
from functools import partial

from tqdm import tqdm

from agents.base import Agent, check_savable
from ctrl_lab.planning.conditions import Run
from ctrl_lab.running.jobs import make_jobs
from ctrl_lab.running.options import RunOptions
from ctrl_lab.running.pool import Pool
from ctrl_lab.running.runner import Finished, attempt
from ctrl_lab.running.workers import outcomes
from ctrl_lab.storage.folder import AGENT_FILE, TRIALS_FILE, Folder


def train_missing(
    runs: Sequence[Run], folder: Folder, options: RunOptions, pool: Pool, title: str = "Runs"
) -> list[str]:
    """Store each run as it ends. Returns a line for each that failed."""
    failed, now = [], time.time()
    for key, condition in {run.condition.key: run.condition for run in runs}.items():
        folder.add_condition(key, condition.record, now)
    files = [
        name for name, kept in ((TRIALS_FILE, options.log_trials), (AGENT_FILE, options.save_agents)) if kept
    ]
    missing = [run for run in runs if not folder.has(run.condition.key, run.seed, files)]
    finishing = outcomes(
        partial(attempt, options=options), make_jobs(missing, pool.size), pool, lambda run: run.condition
    )
    progress = {"total": len(runs), "initial": len(runs) - len(missing), "unit": "run", "smoothing": 0}
    for (condition, seed), outcome in tqdm(finishing, title, mininterval=0.5, miniters=1, **progress):
        if isinstance(outcome, Finished):
            folder.add_run(condition.key, outcome.record, outcome.files)
        else:
            folder.add_failure(condition.key, seed, outcome.error)
            name = f"{condition.record.agent} on {condition.env.name}, seed {seed}"
            failed.append(f"{name}: {outcome.error.strip().splitlines()[-1]}")
    return failed


def check_options(runs: Sequence[Run], options: RunOptions) -> None:
    for kind in {run.condition.agent for run in runs if options.save_agents}:
        if issubclass(kind, Agent):
            check_savable(kind)
        elif not hasattr(kind, "save"):
            raise ValueError(f"{kind.__name__} cannot be saved: it needs a method save(path).")
