"""Worker processes on this machine, or a Dask cluster. It imports little, so a worker starts at once."""

import importlib.util
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import joblib
from joblib.externals.loky import get_reusable_executor
from joblib.externals.loky.process_executor import TerminatedWorkerError
lazy from distributed import Client, KilledWorker
lazy from distributed.comm.core import CommClosedError

from ctrl_lab.running.options import RunOptions

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
PATIENCE = 60  # seconds for which a cluster may have no worker


class Pool(NamedTuple):
    size: int
    executor: Callable[[int], Any] | None = None
    """Takes the number of workers that are needed. None runs the jobs in this process."""
    death: type[Exception] = TerminatedWorkerError
    wait_for_workers: Callable[[], object] = lambda: None


@contextmanager
def open_pool(options: RunOptions) -> Iterator[Pool]:
    if options.scheduler:
        if not importlib.util.find_spec("distributed"):
            raise ValueError('--scheduler needs Dask. Install the extra: pip install ".[dask]"')
        with Client(options.scheduler, timeout=10) as client:
            client.wait_for_workers(1, PATIENCE)
            size, executor = sum(client.nthreads().values()), client.get_executor(pure=False)
            try:
                yield Pool(
                    size, lambda _: executor, KilledWorker, lambda: client.wait_for_workers(1, PATIENCE)
                )
            except Exception as error:
                if client.status == "running" and not isinstance(error, CommClosedError):
                    raise
                raise ConnectionError(
                    f"the Dask scheduler at {options.scheduler} has gone away. "
                    "Finished runs are kept, and the same command goes on from them."
                ) from error
    elif options.jobs == 1 and not options.isolate:
        yield Pool(1)
    else:
        size = options.jobs or joblib.cpu_count()
        try:
            with warnings.catch_warnings():
                # loky takes loading PyTorch for a leak, and replaces the worker.
                warnings.filterwarnings("ignore", "A worker stopped while some jobs")
                yield Pool(size, _executor)
        finally:  # idle workers would hold memory, and old versions of a user's modules
            _executor(None).shutdown(wait=True, kill_workers=True)


def _executor(size: int | None) -> Any:
    """A death ends the whole pool, and this then makes a new one."""
    return get_reusable_executor(
        size, timeout=300, initializer=_start_worker, env=ONE_THREAD, reuse=True if size is None else "auto"
    )


def _start_worker() -> None:
    """A worker whose command was killed would otherwise stay, with its memory and its output pipes."""

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, args=[os.getppid()], daemon=True).start()
