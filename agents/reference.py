"""Agents that show where chance lies, and how far one gets without memory."""

from collections import Counter, defaultdict
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np

from agents.base import Agent, Memory
from agents.layers import greedy
from agents.supervised.base import Supervised
from agents.wrappers import Taught
from ctrl_envs import UNSCORED, Steps, TaskEnv

ROUND_STEPS, MOST_ROUNDS, SAMPLES_EACH = 10_000, 60, 100
BYSTANDERS = (
    *("Monitor", "RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "HumanRendering"),
    *("TimeLimit", "OrderEnforcing", "PassiveEnvChecker"),
)
"""Library wrappers that change no step. Some write files, so `memoryless` leaves them out of its copy."""


class Random(Agent):
    """Presses any button with equal probability, also when asked to be deterministic."""

    feedback = "nothing"

    def choose(self, observation: np.ndarray) -> int:
        return int(self.rng.random() * self.actions)

    def reinforce(self, reward: float, scored: bool) -> None:
        pass

    def preferences(self, steps: np.ndarray, memory: Memory) -> tuple[np.ndarray, Memory]:
        return np.eye(self.actions)[self.predict_rng.integers(self.actions, size=steps.shape[:2])], memory

    def choice_rule(self, preferences: np.ndarray) -> np.ndarray:
        return np.full(preferences.shape, 1 / self.actions)

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


class Majority(Supervised):
    """Presses the button that has most often been correct so far, whatever is shown."""

    update_responds = True

    def __init__(self, env: gym.Env, seed: int = 0, **settings: Any) -> None:
        super().__init__(env, seed, **settings)
        self.counts = np.zeros(self.actions, int)

    def update(self, steps: Steps) -> np.ndarray:
        seen = steps.targets[:, None] == np.arange(self.actions)
        before = self.counts + seen.cumsum(axis=0) - seen
        self.counts += seen.sum(axis=0)
        return before

    def preferences(self, steps: np.ndarray, memory: Memory) -> tuple[np.ndarray, Memory]:
        return np.tile(self.counts, (*steps.shape[:2], 1)), memory

    def choice_rule(self, preferences: np.ndarray) -> np.ndarray:
        return greedy(preferences)

    def state_dict(self) -> dict[str, Any]:
        return {"counts": self.counts}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.counts = state["counts"]


class Memoryless(Random):
    """Gives each observation the answer that is best for balanced accuracy, whatever came before it.

    It does not learn. It counts the correct actions in a long run of the test split, on a seed of its own.
    """

    feedback = "the answers of the test"

    def __init__(self, env: gym.Env, seed: int = 0, **settings: Any) -> None:
        super().__init__(env, seed, **settings)
        self.projection = self.rng.integers(2**32, size=self.channels, dtype=np.uint32)
        self.answers: dict[int, int] = {}
        if isinstance(env.unwrapped, TaskEnv):  # otherwise a file is about to give them
            self._look_up_answers()
        elif not self.cursor.in_suite:
            raise ValueError(f"memoryless needs the correct actions of a task of this suite, not {env}.")

    def _look_up_answers(self) -> None:
        test = Taught(_as_test(self.env))
        counts = defaultdict[int, np.ndarray](lambda: np.zeros(self.actions))
        observation, _ = test.reset(seed=int(self.rng.integers(2**63)))
        for _ in range(MOST_ROUNDS):
            known, shown, targets = len(counts), [], []
            for action in self.rng.integers(self.actions, size=ROUND_STEPS).tolist():
                following, _, terminated, truncated, info = test.step(action)
                if (target := info["target"]) != UNSCORED:
                    shown.append(observation)
                    targets.append(target)
                observation = test.reset()[0] if terminated or truncated else following
            for (key, target), count in Counter(
                zip(self._keys(np.array(shown)), targets, strict=True)
            ).items():
                counts[key][target] += count
            if len(counts) == known and sum(map(sum, counts.values())) > SAMPLES_EACH * known:
                shares = np.array(list(counts.values())) / np.maximum(sum(counts.values()), 1)
                self.answers = dict(zip(counts, shares.argmax(axis=1).tolist(), strict=True))
                return
        raise ValueError(f"memoryless cannot list the observations: there are over {len(counts):,}.")

    def _keys(self, observations: np.ndarray) -> list[int]:
        bits = np.ascontiguousarray(observations, np.float32).view(np.uint32).astype(np.uint64)
        return ((bits ^ (bits >> 16)) @ self.projection).tolist()

    def choose(self, observation: np.ndarray) -> int:
        return int(self.policy(observation[None], (), True)[0][0])

    def preferences(self, steps: np.ndarray, memory: Memory) -> tuple[np.ndarray, Memory]:
        """An observation that the test never scores, such as a training pair, gets the first action."""
        actions = [self.answers.get(key, 0) for key in self._keys(steps.reshape(-1, self.channels))]
        return np.eye(self.actions)[np.reshape(actions, steps.shape[:2])], memory

    def choice_rule(self, preferences: np.ndarray) -> np.ndarray:
        return greedy(preferences)

    def state_dict(self) -> dict[str, Any]:
        return {"answers": np.array(list(self.answers.items()), np.uint64), "projection": self.projection}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.answers, self.projection = dict(state["answers"].tolist()), state["projection"]


def _as_test(env: Any) -> Any:
    """A copy of the environment with its wrappers, on the test split."""
    while isinstance(env, gym.Wrapper) and type(env).__name__ in BYSTANDERS:
        env = env.env
    try:
        twin = deepcopy(env)
    except TypeError as error:
        raise ValueError(f"memoryless needs a copy of the wrappers: {error}") from None
    twin.unwrapped.split, twin.unwrapped.start, twin.unwrapped.warns = "test", None, False
    return twin
