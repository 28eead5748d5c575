"""Runs through `ctrl_lab.run`, with one worker, beside JAX and a plain PyTorch loop."""

from collections.abc import Iterator
from functools import partial
from unittest import mock

import torch

import ctrl_envs
from benchmarks.lab import ONE_TWO_AX, PROBES, SOCIAL, TRIALS, run_seconds
from benchmarks.peers import plain_torch
from benchmarks.peers.remote import remote
from benchmarks.rows import Row
from benchmarks.timing import SEED, Timer, best, timer

PLAIN = "a plain PyTorch loop"
MAINTENANCES = [0.0, 0.5, 0.9, 1.0]


def batch_32() -> Iterator[Row]:
    yield from _one_more_run(32, (24, 72), 2, faster=4)


def batch_1() -> Iterator[Row]:
    yield from _one_more_run(1, (16, 32), 1, faster=15)


def lstm(seeds: tuple[int, int] = (2, 12)) -> Iterator[Row]:
    steps = next(ctrl_envs.batches(ONE_TWO_AX, TRIALS, seed=SEED))
    plain = timer(plain_torch.lstm_run(torch.tensor(steps.observations), torch.tensor(steps.targets)))
    few, many = (partial(run_seconds, env=ONE_TWO_AX, agent="lstm", seeds=count) for count in seeds)
    times = best({"few": few, "plain": plain, "many": many}, 2)
    ours = (times["many"] - times["few"]) / (seeds[1] - seeds[0])
    yield Row("One more `lstm` run on 1-2-AX", ours, "a run", PLAIN, times["plain"], faster=3)


def single_run() -> Iterator[Row]:
    """The report, which the plain loop lacks and a sweep draws only once, has a row of its own."""
    for batch_size, trials in (32, TRIALS), (1, TRIALS // 8):
        keys = {"seeds": 1, "trials": trials, "probes": _probes(trials), "set": {"batch_size": batch_size}}
        plain, updates = _plain(batch_size, trials), trials / batch_size
        with mock.patch("ctrl_lab.commands.write_report"):
            times = best({"ours": lambda keys=keys: run_seconds(**keys), "plain": plain}, 5)  # type: ignore[misc]
        path = f"A single `pfc` run at batch {batch_size}, probed and stored, without the report"
        yield Row(path, times["ours"] / updates, "an update", PLAIN, times["plain"], faster=1)


def _one_more_run(batch_size: int, seeds: tuple[int, int], repeats: int, faster: float) -> Iterator[Row]:
    """The difference between two sweeps, each with its probes, storage, tables and report."""
    settings = {"batch_size": batch_size, "maintenance": MAINTENANCES}
    few, many = (partial(run_seconds, seeds=count, set=settings) for count in seeds)
    run_seconds(seeds=2, trials=batch_size, set=settings)  # a warm-up
    with remote("jax", f"jax_sweep:batch_{batch_size}") as jax:
        times = best(
            {"few": few, "plain": _plain(batch_size, TRIALS // 8), "jax": jax, "many": many}, repeats
        )
    ours = (times["many"] - times["few"]) / (seeds[1] - seeds[0]) / len(MAINTENANCES)
    path = f"One more `pfc` run at batch {batch_size}"
    yield Row(path, ours, "a run", "JAX 0.12.2", times["jax"], faster=0.6)
    yield Row(path, ours, "a run", PLAIN, times["plain"] * TRIALS / batch_size, faster=faster)


def _probes(trials: int) -> int:
    """As many for each trial as by default."""
    return PROBES * trials // TRIALS


def _plain(batch_size: int, trials: int) -> Timer:
    steps = next(ctrl_envs.batches(SOCIAL, trials, seed=SEED))
    return timer(
        plain_torch.updates(torch.tensor(steps.observations), torch.tensor(steps.targets), batch_size)
    )
