"""How work is timed. Peers' interpreters import this too, so it needs the standard library alone."""

import math
import resource
import time
from collections.abc import Callable, Mapping

Work = Callable[[], float]
"""Does a slice of work, and returns how many units (steps, updates) that was."""
Timer = Callable[[], float]
"""Measures once more, and returns the seconds a unit."""

SEED = 1000


def cpu_seconds() -> float:
    """CPU time, with that of finished child processes. Other load on the machine changes it little."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def seconds(call: Callable[[], object]) -> float:
    began = cpu_seconds()
    call()
    return cpu_seconds() - began


def timer(work: Work) -> Timer:
    """The first slice is a warm-up, and is done here."""

    def measure() -> float:
        began = cpu_seconds()
        units = work()
        return (cpu_seconds() - began) / units

    work()
    return measure


def calls(call: Callable[[], object], count: int = 1, units: float = 1) -> Timer:
    """A timer whose slice is `count` calls, of `units` each."""

    def work() -> float:
        for _ in range(count):
            call()
        return count * units

    return timer(work)


def best[Key](timers: Mapping[Key, Timer], repeats: int = 3) -> dict[Key, float]:
    """Each timer's least time. They take turns, so that a slow spell of the machine meets them all."""
    rounds = [{key: measure() for key, measure in timers.items()} for _ in range(repeats)]
    times = {key: [one[key] for one in rounds] for key in timers}
    return {key: math.nan if any(map(math.isnan, own)) else min(own) for key, own in times.items()}
