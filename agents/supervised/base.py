"""The training loop of an agent that learns from `info["target"]`."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self, cast

import gymnasium as gym
import numpy as np

from agents.base import Agent, inherits
from agents.wrappers import correct_action
from ctrl_envs import UNSCORED, Steps, TaskEnv
from ctrl_envs.env import plain

BULK_TRIALS = 512  # read at once


class Supervised(Agent):
    """Responds to each step with `policy`, and then learns from its target with `update`."""

    feedback = "targets"
    update_responds: ClassVar[bool] = False
    """Whether this very class's `update` returns what `choose` would have given on each scored step.

    Steps are then read in bulk, unless a wrapper or a subclass would be bypassed.
    """

    def __init__(self, env: gym.Env, seed: int = 0, **settings: Any) -> None:
        super().__init__(env, seed, **settings)
        if not self.cursor.in_suite:
            raise ValueError(
                f"a supervised agent needs the correct actions of a task of this suite, not {env}."
            )
        if hasattr(self, "study") or hasattr(self, "guess"):
            raise ValueError(
                "study and guess are never called. Define update(steps) and policy in their place."
            )

    def update(self, steps: Steps) -> Any:
        """Learn from consecutive steps. The result must not depend on how they are divided between calls."""
        raise NotImplementedError

    def update_is_due(self, steps: int, trials: int) -> bool:
        """Whether `update` must see the steps answered since its last call, before the next response."""
        return True

    def start_episode(self) -> None:
        self.cursor.memory = self.blank_memory(1)

    def choose(self, observation: np.ndarray) -> int:
        actions, self.cursor.memory = self.policy(observation[None], self.cursor.memory, True)
        return int(actions[0])

    def train(self, trials: int) -> None:
        self.train_stack([self], trials, "cpu")

    def train_stack(self, agents: Sequence[Self], trials: int, device: str) -> None:
        if not self.reads_in_bulk():
            return self._step_by_step(trials)
        streams = [agent.env.sync() for agent in agents]  # type: ignore[attr-defined]
        while trials:
            certain = (1 if stream.task.reacts else stream.clock.certain() for stream in streams)
            count = min(trials, BULK_TRIALS, *certain)
            taken = [stream.take(count) for stream in streams]
            responses = np.reshape(self.update(*taken), (len(agents), count))
            for agent, stream, steps, own in zip(agents, streams, taken, responses, strict=True):
                stream.answer(steps, own)
                agent.trials += count
                agent.cursor.observation = None if trials > count else stream.observation()
                agent.cursor.episode_start = bool(stream.episode_starts[stream.position])
            trials -= count

    def reads_in_bulk(self) -> bool:
        author = next((kind for kind in type(self).__mro__ if vars(kind).get("update_responds")), None)
        bypassed = "update", "start_episode", "choose", "policy", "act", "select"
        return bool(author and inherits(self, author, *bypassed) and plain(self.env))

    def _step_by_step(self, trials: int) -> None:
        cursor, core, gathered, scored = self.cursor, cast(TaskEnv, self.env.unwrapped), [], 0
        goal, offset = self.trials + trials, self.trials - core.stepped_trials
        while self.trials < goal:
            observation, start = np.array(cursor.observation, np.float32), cursor.episode_start
            if start:
                self.start_episode()
            cursor.observation, _, terminated, truncated, info = self.env.step(self.choose(observation))
            target = correct_action(info, cursor.effects)
            gathered.append((observation, target, info.get("context", -1), info.get("phase", -1), start))
            self.trials, scored = offset + core.stepped_trials, scored + (target != UNSCORED)
            if self.trials >= goal or self.update_is_due(len(gathered), scored):
                self.update(Steps(*map(np.array, zip(*gathered, strict=True))))
                gathered, scored = [], 0
            cursor.episode_start = bool(terminated or truncated)
            if cursor.episode_start:
                cursor.observation, _ = self.env.reset()
