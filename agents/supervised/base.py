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
        return self.acts_as_it_updates() and bool(plain(self.env))

    def acts_as_it_updates(self) -> bool:
        author = next((kind for kind in type(self).__mro__ if vars(kind).get("update_responds")), None)
        bypassed = "update", "start_episode", "choose", "policy", "act", "select"
        return bool(author and inherits(self, author, *bypassed))

    def foresee(self) -> list[tuple[bytes, int]]:
        """Observations that may come before the next update, last first, each with its response.

        A response is used only while every observation has been the expected one, so a wrong guess costs
        only time. `update` must bring the policy's memory up to date.
        """
        return []

    def _step_by_step(self, trials: int) -> None:
        cursor, core = self.cursor, cast(TaskEnv, self.env.unwrapped)
        goal = self.trials + trials
        offset = self.trials - core.stepped_trials
        hopeful = self.acts_as_it_updates()
        while self.trials < goal:
            if cursor.episode_start:
                self.start_episode()
            expected = self.foresee() if hopeful else []
            observation = np.array(cursor.observation, np.float32)
            hopeful = bool(expected) and expected[-1][0] == observation.tobytes()
            gathered, scored, start = [], 0, cursor.episode_start
            while True:
                action = expected.pop()[1] if hopeful else self.choose(observation)
                cursor.observation, _, terminated, truncated, info = self.env.step(action)
                target = correct_action(info, cursor.effects)
                gathered.append((observation, target, info.get("context", -1), info.get("phase", -1), start))
                self.trials, scored = offset + core.stepped_trials, scored + (target != UNSCORED)
                observation = np.array(cursor.observation, np.float32)
                cursor.episode_start = start = False
                if hopeful:
                    due = not expected or expected[-1][0] != observation.tobytes()
                else:
                    due = self.update_is_due(len(gathered), scored)
                if due or terminated or truncated or self.trials >= goal:
                    break
            self.update(Steps(*map(np.array, zip(*gathered, strict=True))))
            cursor.episode_start = bool(terminated or truncated)
            if cursor.episode_start:
                cursor.observation, _ = self.env.reset()
