"""Spreading jobs over cores or over a Dask cluster. Only the calling process touches the results folder."""

import pickle
import traceback
from collections import deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait

from ctrl_lab.planning.conditions import Run
from ctrl_lab.planning.sources import differs_here
from ctrl_lab.running.options import RunOptions
from ctrl_lab.running.packing import packed
from ctrl_lab.running.pool import Pool
from ctrl_lab.running.runner import ONE_AT_A_TIME, Outcome, attempt

WORKER_DIED = "WorkerDied: the worker process was killed, ran out of memory or crashed during this run."


def outcomes(jobs: list[list[Run]], options: RunOptions, pool: Pool) -> Iterator[tuple[Run, Outcome]]:
    """Each run with its outcome, as soon as its job ends. The runs of a job that fails each go alone."""
    if pool.executor is None:
        yield from (pair for job in jobs for pair in zip(job, attempt(job, options), strict=True))
        return
    size = min(pool.size, len(jobs))
    queue, suspects, running, alone = deque(jobs), deque[list[Run]](), dict[Future, list[Run]](), None
    while queue or suspects or running:
        if suspects and not running:
            alone = pool.executor(size).submit(_work, _packed(suspects[0]), options)
            running[alone] = suspects.popleft()
        while queue and not suspects and alone not in running and len(running) < 2 * pool.size + 2:
            running[pool.executor(size).submit(_work, _packed(queue[0]), options)] = queue[0]
            queue.popleft()
        if not (done := wait(running, 1, FIRST_COMPLETED).done):
            pool.wait_for_workers()
        for future in done:
            job = running.pop(future)
            result = WORKER_DIED if isinstance(future.exception(), pool.death) else future.result()
            if isinstance(result, list):
                yield from zip(job, result, strict=True)
            elif future is alone:
                yield job[0], Outcome(error=result)
            else:
                suspects.extend([run] for run in job)


def _work(parcel: bytes, options: RunOptions) -> list[Outcome] | str:
    """The job's outcomes, or why the worker could not load it."""
    # Unpickling imports modules, which may draw from a generator that another thread's run is using.
    with ONE_AT_A_TIME:
        try:
            job = pickle.loads(parcel)
        except Exception, SystemExit:
            return traceback.format_exc()
        if module := differs_here(job[0].condition.record.sources):
            return [Outcome(error=f"The worker has another version of {module} than the command.")] * len(job)
        return attempt(job, options)


def _packed(job: list[Run]) -> bytes:
    return packed(job, [*condition.code.values() for condition in {run.condition for run in job}])
