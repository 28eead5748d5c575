"""New interpreters, from their start to their exit."""

from collections.abc import Iterator
from functools import partial

from benchmarks.lab import python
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
