"""Spreading jobs over cores or over a Dask cluster. Only the calling process touches the results folder."""

import pickle
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from ctrl_lab.planning.conditions import Condition
from ctrl_lab.planning.sources import differs_here
from ctrl_lab.running.packing import packed
from ctrl_lab.running.pool import Pool
from ctrl_lab.running.runner import ONE_AT_A_TIME, Failure

WORKER_DIED = "WorkerDied: the worker process was killed, ran out of memory or crashed during this run."


def outcomes[Item, Result](
    work: Callable[[list[Item]], Sequence[Result]],
    jobs: list[list[Item]],
    pool: Pool,
    condition_of: Callable[[Item], Condition],
) -> Iterator[tuple[Item, Result | Failure]]:
    """Each run or fit with its result, as soon as its job ends. Those of a job that fails each go alone."""
    if (executor := pool.executor) is None:
        yield from (*zip(job, work(job), strict=True) for job in jobs)
        return

    def submit(job: list[Item]) -> Future:
        conditions = set(map(condition_of, job))
        parcel = packed(
            (work, job, condition_of(job[0]).record.sources), [*c.code.values() for c in conditions]
        )
        running[future := executor(min(pool.size, len(jobs))).submit(_work, parcel)] = job
        return future

    queue, suspects, running, alone = deque(jobs), deque[list[Item]](), dict[Future, list[Item]](), None
    while queue or suspects or running:
        if suspects and not running:
            alone = submit(suspects.popleft())
        while queue and not suspects and alone not in running and len(running) < 2 * pool.size + 2:
            submit(queue.popleft())
        if not (done := wait(running, 1, FIRST_COMPLETED).done):
            pool.wait_for_workers()
        for future in done:
            job = running.pop(future)
            result = WORKER_DIED if isinstance(future.exception(), pool.death) else future.result()
            if isinstance(result, list):
                yield from zip(job, result, strict=True)
            elif future is alone:
                yield job[0], Failure(result)
            else:
                suspects.extend([item] for item in job)


def _work(parcel: bytes) -> list[Any] | str:
    """The job's results, or why the worker could not load it."""
    # Unpickling imports modules, which may draw from a generator that another thread's run is using.
    with ONE_AT_A_TIME:
        try:
            work, job, sources = pickle.loads(parcel)
        except Exception, SystemExit:
            return traceback.format_exc()
        if module := differs_here(sources):
            return [Failure(f"The worker has another version of {module} than the command.")] * len(job)
        return work(job)
