"""Single environments, vectors and supervised batches. Where every id is timed, the slowest one counts."""

from collections.abc import Callable, Iterator
from functools import partial

import gymnasium as gym
from stable_baselines3.common.vec_env import DummyVecEnv

import ctrl_envs
from agents.sb3 import make_vec_env
from benchmarks import loops
from benchmarks.loops import COPIES
from benchmarks.peers.remote import remote
from benchmarks.rows import Row
from benchmarks.timing import SEED, Timer, Work, best, timer
from ctrl_envs.checks import CHUNK_STEPS

VECTOR_STEPS = 2 * CHUNK_STEPS  # so that every slice pays for the drawing of new trials
BATCH = 1600  # NeuroGym's batches hold 16 sequences of 100 steps
NEUROGYM = "NeuroGym 2.3.1"
MISLEADING = ctrl_envs.Curriculum([ctrl_envs.Phase(reverse=True, validity=0.8)])


def single() -> Iterator[Row]:
    with (
        remote("neurogym", "neurogym_tasks:single") as gonogo,
        remote("popgym", "popgym_tasks:single") as pop,
    ):
        cartpole = timer(loops.single(gym.make("CartPole-v1")))
        peers = {f"{NEUROGYM} GoNogo": gonogo, "POPGym RepeatPreviousEasy": pop, "CartPole": cartpole}
        yield from _slowest("`gym.make`", lambda id: loops.single(gym.make(id)), peers, 2)
        first = dict([next(iter(peers.items()))])
        path = "`gym.make`, reversed and misleading"
        yield from _slowest(path, lambda id: loops.single(gym.make(id, curriculum=MISLEADING)), first, 2)


def vector() -> Iterator[Row]:
    with (
        remote("neurogym", "neurogym_tasks:vector") as gonogo,
        remote("popgym", "popgym_tasks:vector") as pop,
    ):
        cartpole = timer(loops.vector(gym.make_vec("CartPole-v1", COPIES, "sync"), 150))
        peers = {f"{NEUROGYM}, sync": gonogo, "POPGym, sync": pop, "CartPole, sync": cartpole}
        path = f"`gym.make_vec`, {COPIES} copies"
        yield from _slowest(path, lambda id: loops.vector(gym.make_vec(id, COPIES), VECTOR_STEPS), peers, 20)


def sb3_vector() -> Iterator[Row]:
    def compare(id: str) -> Row:
        ours = loops.vector(make_vec_env(id, COPIES, SEED), VECTOR_STEPS)
        dummy = loops.vector(DummyVecEnv([partial(gym.make, id)] * COPIES), 200)
        times = best({"ours": timer(ours), "dummy": timer(dummy)})
        path = f"SB3 `VecEnv`, {COPIES} copies (least gain: {id})"
        return Row(path, times["ours"], "a step", "`DummyVecEnv` on the same id", times["dummy"], faster=5)

    yield min(map(compare, ctrl_envs.ids()), key=lambda row: row.speedup)


def batches() -> Iterator[Row]:
    def reading(id: str) -> Work:
        source = ctrl_envs.batches(id, BATCH, seed=SEED)
        return lambda: sum(len(next(source).targets) for _ in range(200))

    with remote("neurogym", "neurogym_tasks:dataset") as dataset:
        yield from _slowest(f"Batches of {BATCH:,}", reading, {f"{NEUROGYM} `Dataset`": dataset}, 10)


def _slowest(path: str, work: Callable[[str], Work], peers: dict[str, Timer], faster: float) -> Iterator[Row]:
    """The target is set against the first peer."""
    times = best({id: timer(work(id)) for id in ctrl_envs.ids()} | peers)
    slowest = max(ctrl_envs.ids(), key=times.__getitem__)
    for place, peer in enumerate(peers):
        target = None if place else faster
        yield Row(f"{path} (slowest: {slowest})", times[slowest], "a step", peer, times[peer], faster=target)
