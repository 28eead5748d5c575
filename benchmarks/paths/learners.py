"""`basal-ganglia`, `dopamine` and `ppo`, through `learn`."""

import math
import os
import platform
from collections.abc import Callable, Iterator
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO

import agents
import ctrl_envs
from benchmarks import loops
from benchmarks.lab import ONE_TWO_AX, python
from benchmarks.peers.remote import remote
from benchmarks.rows import Row
from benchmarks.timing import SEED, Timer, best, calls, cpu_seconds, seconds, timer

DELAYED, SOCIAL = "DelayedResponse-interleaved-v0", "SocialHierarchy-interleaved-v0"
FIRST_TRIAL = f"""
import time, gymnasium, agents
env, kind = gymnasium.make("ctrl_envs:{DELAYED}"), agents.find("basal-ganglia")
began = time.process_time()
kind(env).learn(1)
print(time.process_time() - began)
"""
WARM_TRIALS = f"""
import gymnasium
from benchmarks.paths.learners import learning
timer = learning("basal-ganglia", gymnasium.make("{DELAYED}"), 200)
print(min(timer() for _ in range(5)))
"""
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
SCORE, MOST_TRIALS = 0.98, 200_000


def learning(name: str, env: gym.Env, trials: int, **settings: Any) -> Timer:
    """The seconds a trial."""
    agent = agents.make(name, env, seed=SEED, **settings)
    return calls(lambda: agent.learn(trials), units=trials)


def basal_ganglia() -> Iterator[Row]:
    timing = gym.make(DELAYED).get_wrapper_attr("task").timing
    milliseconds = timing.stimulus + timing.delay + timing.outcome
    ours = {str(count): learning("basal-ganglia", gym.make(DELAYED), 200, loops=count) for count in (2, 8)}
    with remote("annarchy", "annarchy_network:milliseconds") as annarchy:
        times = best(ours | {"annarchy": annarchy}, 5)
    two, eight, unit = times["2"] / milliseconds, times["8"] / milliseconds, "a simulated ms"
    yield Row("`basal-ganglia`", two, unit, "ANNarchy 5.0.4.1, double precision", times["annarchy"], faster=9)
    if platform.machine() == "x86_64":
        narrow = float(python("-c", WARM_TRIALS, env=os.environ | AVX2)) / milliseconds
        yield Row(
            "`basal-ganglia`, compiled for AVX2",
            narrow,
            unit,
            "the same ANNarchy",
            times["annarchy"],
            faster=9,
        )
    yield Row("`basal-ganglia` with 8 loops", eight, unit, "2 loops", two)


def first_compile() -> Iterator[Row]:
    with TemporaryDirectory() as cache:
        cold = float(python("-c", FIRST_TRIAL, env=os.environ | {"NUMBA_CACHE_DIR": cache}))
    yield Row("First compile of `basal-ganglia`", cold, "", "the limit", 20, within=1)


def dopamine() -> Iterator[Row]:
    bare = timer(loops.single(gym.make(ONE_TWO_AX)))
    times = best({"ours": learning("dopamine", gym.make(ONE_TWO_AX), 50_000), "bare": bare}, 5)
    # Every step of 1-2-AX is a trial.
    yield Row("`dopamine` on 1-2-AX", times["ours"], "a step", "the bare loop", times["bare"], within=25)


def ppo(seeds: int = 3) -> Iterator[Row]:
    def ours(seed: int) -> float:
        return _until_score(lambda: agents.make("ppo", gym.make(SOCIAL), seed=seed), 256)

    def defaults(seed: int) -> float:
        return _until_score(lambda: _defaults(seed), 2048, reset_num_timesteps=False)

    ours(SEED)  # warm-ups
    _defaults(SEED).learn(1)
    times = [(ours(seed), defaults(seed)) for seed in range(SEED, SEED + seeds)]
    our_time, their_time = map(median, zip(*times, strict=True))
    path = f"`ppo` until {SCORE} on unseen SocialHierarchy pairs (median of {seeds} seeds)"
    # A peer that never gets there gives no ratio.
    yield Row(
        path, our_time, "", "SB3's defaults", their_time if their_time < math.inf else math.nan, faster=20
    )


def _defaults(seed: int) -> PPO:
    return PPO("MlpPolicy", gym.make(SOCIAL), seed=seed, device="cpu")


def _until_score(build: Callable[[], Any], rollout: int, **arguments: Any) -> float:
    """The time to build and train, tested after each rollout with the clock stopped."""
    test = next(ctrl_envs.batches(SOCIAL, 4096, seed=SEED, split="test"))
    began = cpu_seconds()
    model = build()
    spent = cpu_seconds() - began
    for _ in range(MOST_TRIALS // rollout):
        spent += seconds(lambda: model.learn(rollout, **arguments))
        if np.mean(model.predict(test.observations, deterministic=True)[0] == test.targets) >= SCORE:
            return spent
    return math.inf
