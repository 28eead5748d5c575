"""Seeded batches for supervised learning."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from ctrl_envs.checks import CHUNK_STEPS, MAX_VALUES, whole_number
from ctrl_envs.env import plain
from ctrl_envs.stream import Steps, Stream
from ctrl_envs.task import UNSCORED

MAX_BATCH_TRIALS = 1_000_000


def batches(env_id: str, trials: int, *, seed: int | None = None, **arguments: Any) -> Iterator[Steps]:
    """Endless batches of `trials` trials each, with the unscored steps among them, in order.

    They are the steps that `gym.make(env_id, **arguments)` shows after `reset(seed=seed)` to a learner that
    is always right. A phase that ends on performance therefore ends as early as it can. The targets are
    those of `info["target"]`, so they mislead where feedback does, and are -1 where there is none.
    """
    made = gym.make(env_id, **arguments, disable_env_checker=True)
    if (env := plain(made.env if type(made) is gym.wrappers.OrderEnforcing else made)) is None:
        raise ValueError(
            f"batches need an environment of this suite with no wrapper or subclass, not {made}."
        )
    stream = Stream(env.paradigm, seed, env.split)
    scored = max(0.01, float(np.mean(stream.chunk.targets != UNSCORED)))
    most = min(MAX_BATCH_TRIALS, int(MAX_VALUES * scored / len(env.layout.channels)))
    return _cut(stream, whole_number(trials, "trials", 1, most))


def _cut(stream: Stream, trials: int) -> Iterator[Steps]:
    while True:
        steps, endorsed = answered_right(stream, trials * max(1, 2 * CHUNK_STEPS // trials))
        observations, true_targets, contexts, phases, starts = steps
        targets, contexts, phases = endorsed.astype(int), contexts.astype(int), phases.astype(int)
        starts, begin = starts.copy(), 0
        for end in (1 + np.flatnonzero(true_targets != UNSCORED)[trials - 1 :: trials]).tolist():
            span, begin = slice(begin, end), end
            yield Steps(observations[span], targets[span], contexts[span], phases[span], starts[span])


def answered_right(stream: Stream, trials: int) -> tuple[Steps, np.ndarray]:
    """The stream's next trials, each answered correctly, and the targets that their feedback endorses."""
    pieces, endorsed = [], []
    while trials:
        count = min(trials, stream.clock.certain())
        steps, told = stream.take(count)
        stream.answer(steps, steps.targets[steps.targets != UNSCORED])
        pieces.append(steps)
        endorsed.append(told)
        trials -= count
    return Steps.join(pieces), np.concatenate(endorsed)


def always_right(stream: Stream, trials: int) -> Steps:
    return answered_right(stream, trials)[0]
