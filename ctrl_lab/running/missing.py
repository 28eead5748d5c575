"""Training the runs that a folder lacks."""

import time
from collections.abc import Sequence

from tqdm import tqdm

from agents.base import Agent, constructor_arguments
from ctrl_lab.planning.conditions import Run
from ctrl_lab.running.jobs import make_jobs
from ctrl_lab.running.options import RunOptions
from ctrl_lab.running.pool import Pool
from ctrl_lab.running.workers import outcomes
from ctrl_lab.storage.folder import AGENT_FILE, TRIALS_FILE, Folder


def train_missing(
    runs: Sequence[Run], folder: Folder, options: RunOptions, pool: Pool, title: str = "Runs"
) -> list[str]:
    """Store each run as it ends. Returns a line for each that failed."""
    failed, now = [], time.time()
    for key, condition in {run.condition.key: run.condition for run in runs}.items():
        folder.add_condition(key, condition.record, now)
    files = [TRIALS_FILE] * options.log_trials + [AGENT_FILE] * options.save_agents
    missing = [run for run in runs if not folder.has(run.condition.key, run.seed, files)]
    finishing = outcomes(make_jobs(missing, pool.size, options.device), options, pool)
    progress = {"total": len(runs), "initial": len(runs) - len(missing), "unit": "run", "smoothing": 0}
    for (condition, seed), outcome in tqdm(finishing, title, mininterval=0.5, miniters=1, **progress):
        if outcome.record:
            folder.add_run(condition.key, outcome.record, outcome.files or {})
        else:
            folder.add_failure(condition.key, seed, error := str(outcome.error))
            name = f"{condition.record.agent} on {condition.env.name}, seed {seed}"
            failed.append(f"{name}: {error.strip().splitlines()[-1]}")
    return failed


def check_savable(runs: Sequence[Run], options: RunOptions) -> None:
    for condition in {run.condition for run in runs}:
        if options.save_agents and not _can_save(condition.agent):
            name = condition.record.agent
            raise ValueError(
                f"{name} cannot be saved: it needs state_dict, and all its settings in Settings."
            )


def _can_save(agent: type) -> bool:
    if issubclass(agent, Agent) and agent.save is Agent.save:
        return agent.state_dict is not Agent.state_dict and not constructor_arguments(agent)
    return hasattr(agent, "save")
