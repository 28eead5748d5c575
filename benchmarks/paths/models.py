"""The published models and their fits, beside plain loops."""

import io
from collections.abc import Iterator
from contextlib import redirect_stderr
from tempfile import TemporaryDirectory

import gymnasium as gym
import pandas as pd

import ctrl_envs
import ctrl_lab
from benchmarks.lab import ONE_TWO_AX
from benchmarks.paths.learners import learning
from benchmarks.peers import plain_models
from benchmarks.rows import Row
from benchmarks.timing import SEED, best, seconds, timer

TREES, SET_SIZE, PLAIN = "Trees-interleaved-v0", "SetSize-interleaved-v0", "a plain numpy loop"


def rivals(trials: int = 10_000) -> Iterator[Row]:
    steps = next(ctrl_envs.batches(TREES, trials, seed=SEED))
    for name, id, plain in (
        ("her", ONE_TWO_AX, plain_models.her(gym.make(ONE_TWO_AX), trials)),
        ("hebbian", TREES, plain_models.hebbian(steps.observations, steps.targets)),
    ):
        times = best({"ours": learning(name, gym.make(id), trials), "plain": timer(plain)})
        yield Row(f"`{name}`", times["ours"], "a trial", PLAIN, times["plain"], faster=2)


def fit(people: int = 30) -> Iterator[Row]:
    """Ours includes reading, the baseline, intervals, simulations, storage and the report."""
    data, losses = set_size_study(people), {}

    def ours(table: pd.DataFrame) -> None:
        with TemporaryDirectory() as out, redirect_stderr(io.StringIO()):
            fits = ctrl_lab.fit(table, env=SET_SIZE, agent=["q-learning", "rlwm"], out=out, jobs=1)
        losses["ours"] = fits.models.set_index("agent")["held_out_loss"]["rlwm"]

    def plain(table: pd.DataFrame) -> None:
        losses["plain"] = plain_models.fit_rlwm(table)

    for warm_up in ours, plain:
        warm_up(data[data["participant"] == 0])
    times = seconds(lambda: ours(data)), seconds(lambda: plain(data))
    path = f"`fit` of `q-learning` and `rlwm` to {people} people (held-out loss {losses['ours']:.3f})"
    yield Row(path, times[0], "", f"numba and L-BFGS ({losses['plain']:.3f})", times[1], faster=2)


def set_size_study(people: int, trials: int = 720) -> pd.DataFrame:
    """Simulated people, who get new pictures in every block."""
    tables = []
    for person in range(people):
        table = ctrl_lab.export(SET_SIZE, trials, SEED + person)
        blocks = table["shown"].str.startswith("(new").cumsum()
        table = table[["set_size", "stimulus", "target", "response"]].assign(participant=person, block=blocks)
        tables.append(table.assign(trial=table.groupby("block").cumcount() + 1, held_out=blocks % 2 == 0))
    settings = {"learning_rate": 0.02, "error_weight": 0.4, "lapse": 0.05}
    return ctrl_lab.simulate(pd.concat(tables, ignore_index=True), SET_SIZE, "rlwm", SEED, **settings)  # type: ignore[arg-type]
