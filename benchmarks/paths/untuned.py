"""Paths without a peer. Where one has a usual case, that stands beside it."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium as gym

import agents
import ctrl_lab
from benchmarks import lab, loops
from benchmarks.lab import ONE_TWO_AX, SOCIAL
from benchmarks.paths.environments import VECTOR_STEPS
from benchmarks.rows import Row
from benchmarks.timing import SEED, Timer, best, calls, timer
from ctrl_envs import Curriculum, Phase
from ctrl_lab.report.page import write_report
from ctrl_lab.running.evaluation import TestPass

ONE_OF_EACH_KIND = ("pfc", "lstm", "pfc-learned", "ppo", "dopamine", "basal-ganglia")


def trained_agents() -> Iterator[Row]:
    for name in ONE_OF_EACH_KIND:
        env = gym.make(ONE_TWO_AX)
        agent = agents.make(name, env, seed=SEED).learn(256)
        observation, _ = gym.make(ONE_TWO_AX).reset(seed=SEED)
        state = agent.predict(observation)[1]
        probe = TestPass(gym.make(ONE_TWO_AX, split="test"), SEED)
        with TemporaryDirectory() as folder:
            agent.save(file := Path(folder) / "agent")
            timers = {
                "`predict` on one observation": calls(partial(agent.predict, observation, state), 100),
                "A probe on 1-2-AX": calls(partial(probe.answers, agent)),
                "`agents.load`": calls(partial(agents.load, file)),
            }
            yield from (Row(f"{path}, `{name}`", time) for path, time in best(timers).items())


def folders(seeds: int = 100) -> Iterator[Row]:
    with TemporaryDirectory() as out:
        lab.run(out, seeds=seeds)
        timers = {
            "Tables and report": calls(lambda: write_report(out)),
            "`ctrl_lab.load` and `summary`": calls(lambda: ctrl_lab.load(out).summary),
            "Resuming with nothing left to train, and the report": calls(lambda: lab.run(out, seeds=seeds)),
        }
        yield from (Row(f"{path}, {seeds} runs", time) for path, time in best(timers, 2).items())


def copies() -> Iterator[Row]:
    def stepping(count: int) -> Timer:
        return timer(loops.vector(gym.make_vec(SOCIAL, count), VECTOR_STEPS))

    for count in (1, 4096):
        path, usual = f"`gym.make_vec`, `num_envs={count}`", loops.COPIES
        yield _beside(path, "a step", f"{usual} copies", stepping(count), stepping(usual))


def large_designs() -> Iterator[Row]:
    axes = ["popularity", "competence"]
    phases = Curriculum([Phase([axes[phase % 2]], trials=16) for phase in range(1000)])
    designs: dict[str, dict[str, Any]] = {
        "A 10 × 10 grid": {"grid_size": 10},
        "1,000 phases of 16 trials": {"curriculum": phases},
    }

    def made_and_stepped(**options: Any) -> Timer:
        return calls(lambda: loops.single(gym.make(SOCIAL, **options), 16_000)(), units=16_000)

    for name, options in designs.items():
        timers = made_and_stepped(**options), made_and_stepped()
        yield _beside(f"{name}, `gym.make`", "a step", "4 × 4 in 2 phases", *timers)
        keys = options if "curriculum" in options else {"set": options}
        timers = partial(lab.run_seconds, seeds=5, **keys), partial(lab.run_seconds, seeds=5)
        yield _beside(f"{name}, 5 `pfc` runs and the report", "", "4 × 4 in 2 phases", *timers, repeats=2)


def _beside(path: str, unit: str, against: str, ours: Timer, usual: Timer, repeats: int = 3) -> Row:
    times = best({"ours": ours, "usual": usual}, repeats)
    return Row(path, times["ours"], unit, against, times["usual"])
