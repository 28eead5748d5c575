"""The training loop of an agent that learns from `info["target"]`."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, cast, override

import gymnasium as gym
import numpy as np

from agents.base import Agent, intact
from agents.wrappers import Taught
from ctrl_envs import UNSCORED, Steps, TaskEnv
from ctrl_envs.env import plain

BULK_TRIALS = 512  # read at once


class Supervised(Agent):
    """Gives its preferred response to each step, and then learns from the target with `update`."""

    feedback = "targets"
    explores = False
    update_responds: ClassVar[bool] = False
    """Whether this very class's `update` returns the preferences that each step had before its target.

    Steps are then read in bulk, unless a wrapper or a subclass would be bypassed.
    """

    def __init__(self, env: gym.Env, seed: int = 0, **settings: Any) -> None:
        super().__init__(env, seed, **settings)
        if not self.cursor.in_suite:
            raise ValueError(
                f"a supervised agent needs the correct actions of a task of this suite, not {env}."
            )
        if self.cursor.watched:
            self.cursor.env = Taught(self.cursor.env)

    def update(self, steps: Steps) -> Any:
        """Learn from consecutive steps. The result must not depend on how they are divided between calls."""
        raise NotImplementedError

    @override
    def choose(self, observation: np.ndarray) -> int:
        if intact(self).responses:
            return int(self._weigh(observation).argmax())
        actions, self.cursor.memory = self.policy(
            np.array([observation], np.float32), self.cursor.memory, True
        )
        return int(actions[0])

    @override
    def _learn_outcome(self, reward: float, scored: bool, info: dict[str, Any]) -> None:
        about = info["target"], info.get("context", -1), info.get("phase", -1), self.cursor.episode_start
        self.update(Steps(np.array([self.decision.observation], np.float32), *(np.array([a]) for a in about)))

    @override
    def train(self, trials: int) -> None:
        if intact(self).bulk and plain(self.env):
            train_in_bulk([self], trials, lambda steps: self.update(steps)[None, steps.targets != UNSCORED])
        else:
            super().train(trials)

    @override
    def lead(self, steps: Steps, nudges: np.ndarray) -> np.ndarray:
        """Feedback gives the correct action, so choices change nothing."""
        if intact(self).bulk:
            return np.concatenate([self.update(phase) for phase in by_phase(steps)])
        return super().lead(steps, nudges)


def by_phase(steps: Steps) -> list[Steps]:
    """In training, too, no call of `update` spans two phases."""
    ends = 1 + np.flatnonzero(np.diff(steps.phases))
    return [Steps(*piece) for piece in zip(*(np.split(part, ends) for part in steps), strict=True)]


def train_in_bulk(agents: Sequence[Agent], trials: int, update: Callable[..., np.ndarray]) -> None:
    """`update` takes the next steps of each agent, and gives preferences as (agents, trials, actions)."""
    streams = [cast(TaskEnv, agent.env).sync() for agent in agents]
    while trials:
        certain = (1 if stream.task.reacts else stream.clock.certain() for stream in streams)
        count = min(trials, BULK_TRIALS, *certain)
        taken = [stream.take(count) for stream in streams]
        responses = update(*(steps._replace(targets=told) for steps, told in taken)).argmax(axis=-1)
        for agent, stream, (steps, _), own in zip(agents, streams, taken, responses, strict=True):
            stream.answer(steps, own)
            agent.trials += count
            agent.cursor.observation = None if trials > count else stream.observation()
            agent.cursor.episode_start = bool(stream.episode_starts[stream.position])
        trials -= count
