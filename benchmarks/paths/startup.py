"""New interpreters, from their start to their exit."""

from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks.lab import python, run_command
from benchmarks.rows import Row
from benchmarks.timing import best, calls

PEER = "`import gymnasium`"
COMMANDS = {
    PEER: ["-c", "import gymnasium"],
    "`import ctrl_envs`": ["-c", "import ctrl_envs"],
    "`train.py --help`": ["train.py", "--help"],
    "`train.py list`": ["train.py", "list"],
}


def startup() -> Iterator[Row]:
    times = best({name: calls(partial(python, *arguments)) for name, arguments in COMMANDS.items()}, 7)
    for name, within in zip(list(COMMANDS)[1:], (1.5, 4, 4), strict=True):
        yield Row(name, times[name], "", PEER, times[PEER], within=within)


def one_command() -> Iterator[Row]:
    def wall_seconds(*arguments: str) -> float:
        began = perf_counter()
        python(*arguments)
        return perf_counter() - began

    def command() -> float:
        with TemporaryDirectory() as out:
            return wall_seconds(*run_command(out, seeds=1))

    imports = "import torch, pandas, matplotlib.pyplot"
    times = best({"ours": command, "imports": partial(wall_seconds, "-c", imports)}, 4)
    yield Row(
        "One `pfc` run with its report: wall time",
        times["ours"],
        "",
        f"`{imports}`",
        times["imports"],
        within=1.5,
    )
