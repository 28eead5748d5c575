"""Agents that show where chance lies, and how far one gets without memory."""

from collections import Counter, defaultdict
from typing import Any

import gymnasium as gym
import numpy as np

from agents.base import Agent, Layers, Memory
from agents.supervised.base import Supervised
from agents.wrappers import as_test, correct_action
from ctrl_envs import UNSCORED, Steps, TaskEnv

ROUND_STEPS, MOST_ROUNDS, SAMPLES_EACH = 10_000, 60, 100


class Random(Agent):
    """Presses any button with equal probability, also when asked to be deterministic."""

    feedback = "nothing"

    def choose(self, observation: np.ndarray) -> int:
        return int(self.rng.random() * self.actions)

    def reinforce(self, reward: float, scored: bool) -> None:
        pass

    def act(self, steps: np.ndarray, memory: Memory, deterministic: bool) -> tuple[np.ndarray, Memory]:
        return self.predict_rng.integers(self.actions, size=steps.shape[:2]), memory

    def read_layers(self, steps: np.ndarray, memory: Memory) -> Layers:
        return {"probabilities": np.full((*steps.shape[:2], self.actions), 1 / self.actions)}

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
        seen = steps.targets[steps.targets != UNSCORED, None] == np.arange(self.actions)
        before = self.counts + seen.cumsum(axis=0) - seen
        self.counts += seen.sum(axis=0)
        return before.argmax(axis=1)

    def act(self, steps: np.ndarray, memory: Memory, deterministic: bool) -> tuple[np.ndarray, Memory]:
        return np.full(steps.shape[:2], self.counts.argmax()), memory

    def read_layers(self, steps: np.ndarray, memory: Memory) -> Layers:
        return {"probabilities": np.eye(self.actions)[self.act(steps, memory, True)[0]]}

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
        test, counts = as_test(self.env), defaultdict[int, np.ndarray](lambda: np.zeros(self.actions))
        observation, _ = test.reset(seed=int(self.rng.integers(2**63)))
        for _ in range(MOST_ROUNDS):
            known, shown, targets = len(counts), [], []
            for action in self.rng.integers(self.actions, size=ROUND_STEPS).tolist():
                following, _, terminated, truncated, info = test.step(action)
                if (target := correct_action(info, self.cursor.effects)) != UNSCORED:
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

    def act(self, steps: np.ndarray, memory: Memory, deterministic: bool) -> tuple[np.ndarray, Memory]:
        """An observation that the test never scores, such as a training pair, gets the first action."""
        actions = [self.answers.get(key, 0) for key in self._keys(steps.reshape(-1, self.channels))]
        return np.reshape(actions, steps.shape[:2]), memory

    read_layers = Majority.read_layers

    def state_dict(self) -> dict[str, Any]:
        return {"answers": np.array(list(self.answers.items()), np.uint64), "projection": self.projection}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.answers, self.projection = dict(state["answers"].tolist()), state["projection"]
