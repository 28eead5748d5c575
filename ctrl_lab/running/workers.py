"""Spreading jobs over cores or over a Dask cluster. Only the calling process touches the results folder."""

import os
import pickle
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import cloudpickle
import joblib
from joblib.externals.loky import get_reusable_executor
from joblib.externals.loky.process_executor import TerminatedWorkerError

from ctrl_lab.planning.conditions import Run
from ctrl_lab.planning.modules import is_users_own
from ctrl_lab.planning.sources import differs_here
from ctrl_lab.running.options import RunOptions
from ctrl_lab.running.runner import Outcome, attempt

WORKER_DIED = "WorkerDied: the worker process was killed, ran out of memory or crashed during this run."
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
PATIENCE = 60  # seconds for which a cluster may have no worker


class Pool(NamedTuple):
    size: int
    executor: Callable[[], Any] | None = None
    """None runs the jobs in this process."""
    death: type[Exception] = TerminatedWorkerError
    wait_for_workers: Callable[[], object] = lambda: None


@contextmanager
def open_pool(options: RunOptions) -> Iterator[Pool]:
    if options.scheduler:
        try:
            from distributed import Client, KilledWorker
        except ImportError:
            raise ValueError('--scheduler needs Dask. Install the extra: pip install ".[dask]"') from None
        with Client(options.scheduler, timeout=10) as client:
            client.wait_for_workers(1, PATIENCE)
            size, executor = sum(client.nthreads().values()), client.get_executor(pure=False)
            yield Pool(size, lambda: executor, KilledWorker, lambda: client.wait_for_workers(1, PATIENCE))
    elif options.jobs == 1 and not options.isolate:
        yield Pool(1)
    else:
        size = options.jobs or joblib.cpu_count()

        def executor() -> Any:  # a death ends the whole pool, and this makes a new one
            return get_reusable_executor(size, timeout=300, initializer=_end_with_parent, env=ONE_THREAD)

        try:
            with warnings.catch_warnings():  # loky takes loading PyTorch for a leak, and replaces the worker
                warnings.filterwarnings("ignore", "A worker stopped while some jobs")
                yield Pool(size, executor)
        finally:  # idle workers would hold memory, and old versions of a user's modules
            executor().shutdown(wait=True, kill_workers=True)


def outcomes(jobs: list[list[Run]], options: RunOptions, pool: Pool) -> Iterator[tuple[Run, Outcome]]:
    """Each run with its outcome, as soon as its job ends. After a death, each run that was hit goes alone."""
    if pool.executor is None:
        yield from (pair for job in jobs for pair in zip(job, attempt(job, options), strict=True))
        return
    queue, suspects, running, alone = deque(jobs), deque[list[Run]](), dict[Future, list[Run]](), None
    while queue or suspects or running:
        if suspects and not running:
            alone = pool.executor().submit(_work, _packed(suspects[0]), options)
            running[alone] = suspects.popleft()
        while queue and not suspects and alone not in running and len(running) < 2 * pool.size + 2:
            running[pool.executor().submit(_work, _packed(queue[0]), options)] = queue[0]
            queue.popleft()
        if not (done := wait(running, 1, FIRST_COMPLETED).done):
            pool.wait_for_workers()
        for future in done:
            job = running.pop(future)
            if not isinstance(future.exception(), pool.death):
                yield from zip(job, future.result(), strict=True)
            elif future is alone:
                yield job[0], Outcome(error=WORKER_DIED)
            else:
                suspects.extend([run] for run in job)


def _work(packed: bytes, options: RunOptions) -> list[Outcome]:
    job = pickle.loads(packed)
    if module := differs_here(job[0].condition.record.sources):
        return [Outcome(error=f"The worker has another version of {module} than the command.")] * len(job)
    return attempt(job, options)


def _packed(job: list[Run]) -> bytes:
    """A user's own modules travel with the job, so that workers need no shared disk."""
    kinds = [kind for condition in {run.condition for run in job} for kind in condition.code.values()]
    modules = {getattr(base, "__module__", "") for kind in kinds for base in getattr(kind, "__mro__", [kind])}
    with ExitStack() as cleanup:
        for module in (sys.modules[name] for name in modules & sys.modules.keys() if is_users_own(name)):
            cloudpickle.register_pickle_by_value(module)
            cleanup.callback(cloudpickle.unregister_pickle_by_value, module)
        return cloudpickle.dumps(job)


def _end_with_parent() -> None:
    """A worker whose command was killed would otherwise stay, with its memory and its output pipes."""

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, args=[os.getppid()], daemon=True).start()
