"""Each feature at two sizes, one ten times the other. Memory is what Python and numpy allocate."""

import io
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd

import agents
import ctrl_envs
import ctrl_lab
from benchmarks import lab
from benchmarks.rows import Row
from benchmarks.timing import SEED, seconds
from ctrl_lab.report.page import write_report

STROOP, TREES = "Stroop-interleaved-v0", "Trees-interleaved-v0"
Call = Callable[[], object]


def features() -> Iterator[Row]:
    with TemporaryDirectory() as folder, redirect_stderr(io.StringIO()):
        cases: dict[str, tuple[Callable[[int], Call], int]] = {
            **{
                f"`{name}`, trials": (partial(_learning, name, STROOP), 4000)
                for name in ("ewc", "replay", "xdg", "gated-delta")
            },
            "`dopamine` on CardSorting, trials": (
                partial(_learning, "dopamine", "CardSorting-blocked-v0"),
                1000,
            ),
            "`evaluate` of `lstm` on AXCPT, steps a sequence": (_evaluating, 10),
            **{
                f"`activity` of `{name}`, steps": (partial(_activity, name), 2000)
                for name in ("pfc", "dopamine")
            },
            "`fit` of `gated-delta`, people": (partial(_fitting, 300), 3),
            "`fit` of `gated-delta`, trials a person": (lambda trials: _fitting(trials, 3), 300),
            "`tune` of `pfc`, runs": (_tuning, 8),
            "The report, conditions": (partial(_reporting, Path(folder)), 10),
        }
        rows = [row for name, (make, size) in cases.items() for row in _tenfold(name, make, size)]
    yield from rows


def experiments() -> Iterator[Row]:
    """The published models, and the paths from a design to its fit."""
    cases: dict[str, tuple[Callable[[int], Call], int]] = {
        **{
            f"`{name}`, trials": (partial(_learning, name, id), 2000)
            for name, id in (("her", lab.ONE_TWO_AX), ("hebbian", STROOP), ("rlwm", STROOP))
        },
        "`dopamine` without feedback, trials": (_without_feedback, 1000),
        "`export`, trials": (lambda trials: partial(ctrl_lab.export, STROOP, trials, SEED), 5000),
        "`fit` with practice, trials of it": (lambda trials: _timed_fit(200, trials), 200),
        "`fit` with times, trials a person": (lambda trials: _timed_fit(trials, 0), 200),
    }
    with redirect_stderr(io.StringIO()):
        rows = [row for name, (make, size) in cases.items() for row in _tenfold(name, make, size)]
    yield from rows


def commands() -> Iterator[Row]:
    """The same work through the command line, which adds the start of its processes."""
    with TemporaryDirectory() as folder, redirect_stderr(io.StringIO()):
        _people(300, 30).to_csv(data := f"{folder}/data.csv")
        cases: dict[str, tuple[Call, list[str]]] = {
            "`ctrl-train fit`, 30 people": (
                _fitting(300, 30),
                ["fit", data, f"--env={TREES}", "--agent=gated-delta", "--jobs=1"],
            ),
            "`ctrl-train export`, 50,000 trials": (
                partial(ctrl_lab.export, STROOP, 50_000),
                ["export", STROOP, "--trials=50000"],
            ),
            "`ctrl-train tune`, 80 runs": (
                _tuning(80),
                [
                    "tune",
                    f"--env={STROOP}",
                    "--agent=pfc",
                    "--runs=80",
                    "--trials=512",
                    "--seeds=2",
                    "--jobs=1",
                ],
            ),
        }
        rows = [
            Row(
                name,
                seconds(partial(lab.python, "train.py", *words, f"--out={folder}/{words[0]}")),
                "",
                "from Python",
                seconds(call),
            )
            for name, (call, words) in cases.items()
        ]
    yield from rows


def _tenfold(name: str, make: Callable[[int], Call], size: int) -> Iterator[Row]:
    small, large = make(size), make(10 * size)
    small()  # a warm-up
    path, against = f"{name}: {10 * size:,}", f"{size:,}"
    yield Row(
        path, min(seconds(large) for _ in "ab"), "", against, min(seconds(small) for _ in "ab"), within=10
    )
    yield Row(path, _peak(large), "bytes", against, _peak(small), within=10)


def _peak(call: Call) -> int:
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _in_a_new_folder(command: Callable[..., object], *arguments: Any, **keys: Any) -> None:
    with TemporaryDirectory() as out:
        command(*arguments, out=out, jobs=1, **keys)


def _learning(name: str, env: str, trials: int) -> Call:
    return lambda: agents.make(name, gym.make(env), SEED).learn(trials)


def _without_feedback(trials: int) -> Call:
    curriculum = ctrl_envs.Curriculum([ctrl_envs.Phase(feedback=False)])
    return lambda: agents.make("dopamine", gym.make(STROOP, curriculum=curriculum), SEED).learn(trials)


def _timed_fit(trials: int, practice: int) -> Call:
    data = ctrl_lab.simulate(ctrl_lab.export(STROOP, trials, SEED), STROOP, "gated-delta", SEED, race_gain=3)
    return partial(_in_a_new_folder, ctrl_lab.fit, data, env=STROOP, agent="gated-delta", practice=practice)


def _evaluating(steps: int) -> Call:
    test = gym.make("AXCPT-interleaved-v0", split="test", distractors=steps - 2)
    return partial(ctrl_lab.evaluate, agents.make("lstm", test, SEED), test)


def _activity(name: str, steps: int) -> Call:
    agent = agents.make(name, gym.make(STROOP), SEED).learn(500)
    return partial(agent.activity, next(ctrl_envs.batches(STROOP, steps, seed=SEED)).observations)


def _people(trials: int, people: int) -> pd.DataFrame:
    rng, size = np.random.default_rng(SEED), trials * people
    table = {
        "participant": np.arange(size) // trials,
        "trial": np.arange(size) % trials,
        "context": "north",
        "response": 0,
    }
    table |= {name: rng.integers(1, 6, size) for name in ("leafiness", "branchiness")}
    design = pd.DataFrame(table).assign(target=lambda own: (own["leafiness"] > 2) * 1)
    return ctrl_lab.simulate(design, TREES, "gated-delta", SEED, lapse=0.1)


def _fitting(trials: int, people: int) -> Call:
    return partial(_in_a_new_folder, ctrl_lab.fit, _people(trials, people), env=TREES, agent="gated-delta")


def _tuning(runs: int) -> Call:
    return partial(_in_a_new_folder, ctrl_lab.tune, env=STROOP, agent="pfc", runs=runs, trials=512, seeds=2)


def _reporting(folder: Path, conditions: int) -> Call:
    out = folder / str(conditions)
    lab.run(out, env=STROOP, seeds=3, trials=512, set={"maintenance": np.linspace(0, 1, conditions).tolist()})
    return partial(write_report, out)
