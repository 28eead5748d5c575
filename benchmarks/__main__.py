"""The command line. Its exit status is 1 if a target is missed or a figure could not be measured."""

import argparse
import math
import os
import pkgutil
import sys
import traceback
from collections.abc import Iterator

from benchmarks import table
from benchmarks.rows import Row

BENCHMARKS = {
    "env": "environments:single",
    "vector": "environments:vector",
    "sb3-vector": "environments:sb3_vector",
    "batches": "environments:batches",
    "sweep": "sweeps:batch_32",
    "sweep-batch-1": "sweeps:batch_1",
    "sweep-lstm": "sweeps:lstm",
    "single-run": "sweeps:single_run",
    "basal-ganglia": "learners:basal_ganglia",
    "compile": "learners:first_compile",
    "dopamine": "learners:dopamine",
    "ppo": "learners:ppo",
    "rivals": "models:rivals",
    "fit": "models:fit",
    "startup": "startup:startup",
    "features": "features:features",
    "experiments": "features:experiments",
    "commands": "features:commands",
    "growth": "scaling:growth",
    "large-sweep": "scaling:large_sweep",
    "long-runs": "scaling:long_runs",
    "two-cores": "scaling:two_cores",
    "trained": "untuned:trained_agents",
    "folders": "untuned:folders",
    "copies": "untuned:copies",
    "large-designs": "untuned:large_designs",
}
THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")


def measure(name: str) -> Iterator[Row]:
    """A benchmark that breaks gives a failed row, and the others go on."""
    try:
        yield from pkgutil.resolve_name(f"benchmarks.paths.{BENCHMARKS[name]}")()
    except Exception:
        traceback.print_exc()
        yield Row(name, math.nan)


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Time each path beside its peer.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"Default: all of {', '.join(BENCHMARKS)}")
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := [name for name in names if name not in BENCHMARKS]:
        parser.error(f"unknown benchmark {unknown[0]!r}. Choose from {', '.join(BENCHMARKS)}.")
    os.environ.update(dict.fromkeys(THREADS, "1"))  # before numpy and torch load, here and in every child
    rows = []
    for name in names:
        for row in measure(name):
            print(table.line(row), file=sys.stderr)
            rows.append(row)
    failing = sum(not row.passes for row in rows)
    print(f"\n{table.markdown(rows)}\n\n{table.hardware()}\n")
    print(f"{sum(row.verdict == 'met' for row in rows)} targets met; {failing} rows missed or failed.")
    return int(failing > 0)


if __name__ == "__main__":
    sys.exit(main())
