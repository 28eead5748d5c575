"""The native vector environment behind `gym.make_vec`."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from ctrl_envs.checks import MAX_ENV_SEED, whole_number, with_keys
from ctrl_envs.copies import Copies, most_copies
from ctrl_envs.env import TaskEnv, plain
from ctrl_envs.render import render
from ctrl_envs.stream import Stream


class TaskVectorEnv(VectorEnv):
    """Copies of a `TaskEnv`, each with its own curriculum clock. It takes the same arguments.

    Copy `i` shows the trials of a single environment seeded with `seed + i`. As is Gymnasium's default, the
    step after an episode's end is spent on the reset. It is no trial: its reward is 0, its `target` is -1,
    and the masks, such as `info["_target"]`, are False.
    """

    metadata = TaskEnv.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(self, num_envs: int = 1, **arguments: Any) -> None:
        single = TaskEnv(**arguments)
        if single.log or not plain(single):
            raise ValueError(
                "log, or a patch of TaskEnv.step, needs single environments: pass vectorization_mode='sync'."
            )
        self.num_envs = whole_number(num_envs, "num_envs", 1, most_copies(single))
        self.paradigm, self.task, self.split = single.paradigm, single.task, single.split
        self.render_mode = single.render_mode
        self.single_observation_space = single.observation_space
        self.single_action_space = single.action_space
        self.observation_space = batch_space(single.observation_space, self.num_envs)
        self.action_space = batch_space(single.action_space, self.num_envs)
        self._copies: Copies | None = None
        self._resting = np.zeros(self.num_envs, bool)

    @property
    def copies(self) -> Copies:
        if self._copies is None:
            raise gym.error.ResetNeeded("call envs.reset() first.")
        return self._copies

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """`seed` may list one seed for each copy, and `options["reset_mask"]` picks the copies to reset."""
        seeds = self._seeds(self.np_random_seed if seed is None and self._copies is None else seed)
        super().reset(seed=seeds[0])
        mask = with_keys(options or {}, ["reset_mask"], "reset option").get("reset_mask", True)
        if np.shape(mask) not in ((), (self.num_envs,)) or np.asarray(mask).dtype != bool:
            raise ValueError(f"reset_mask needs True or False for each of {self.num_envs} copies.")
        chosen = np.broadcast_to(mask, self.num_envs).nonzero()[0].tolist()
        if self._copies is None:
            self._copies = Copies([Stream(self.paradigm, one, self.split) for one in seeds])
        else:
            self._copies.restart_episodes([copy for copy in chosen if seeds[copy] is None])
            for copy in (copy for copy in chosen if seeds[copy] is not None):
                self._copies.replace(copy, Stream(self.paradigm, seeds[copy], self.split))
        self._resting[chosen] = False
        return self._copies.observations(), {}

    def _seeds(self, seed: Any) -> list[int | None]:
        if seed is None:
            return [None] * self.num_envs
        if np.ndim(seed) == 0:
            return [whole_number(seed, "seed", 0, MAX_ENV_SEED) + copy for copy in range(self.num_envs)]
        if len(seed) != self.num_envs:
            raise ValueError(f"give one seed for each of {self.num_envs} copies, not {len(seed)}.")
        return [None if one is None else whole_number(one, "seed", 0, MAX_ENV_SEED) for one in seed]

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        copies, answered = self.copies, ~self._resting
        rewards, truncations, targets, true_targets, contexts, phases = copies.step(actions, self._resting)
        self._resting = truncations.copy()
        info = {"target": targets, "true_target": true_targets, "context": contexts, "phase": phases}
        info |= {f"_{key}": answered.copy() for key in info}
        return copies.observations(), rewards, np.zeros(self.num_envs, bool), truncations, info

    def close_extras(self, **_: Any) -> None:
        if self._copies is not None:
            self._copies.stream(0).clock.warn_if_short()

    def render(self) -> Any:
        return tuple(render(self.task, seen, self.render_mode) for seen in self.copies.observations())
