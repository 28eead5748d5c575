"""Any Stable-Baselines3 algorithm as an agent, with a budget in trials and a state of plain data."""

import math
from collections.abc import Collection
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecMonitor

from agents.base import Agent, Layers, Memory, diverged
from agents.cursor import CursorInCopies
from agents.layers import greedy
from agents.randomness import GlobalRandomness, torch_defaults
from agents.recording import recorded
from agents.registry import name_of
from agents.sb3 import internals
from agents.tensors import as_arrays, load_arrays
from ctrl_envs import Steps

LAYERS = {
    "pi_features_extractor": "features",
    "q_net.features_extractor": "features",
    "lstm_actor": "cells",
    "mlp_extractor.policy_net": "policy",
    "action_net": "logits",
    "q_net": "q_values",
}
"""Our names for the modules of Stable-Baselines3's policies."""


class Sb3Agent(Agent):
    """Fill `build`. The agent drives the model's own collection and update steps, and can stop after any."""

    cursor: CursorInCopies

    def __init__(self, env: gym.Env, seed: int = 0, **settings: Any) -> None:
        super().__init__(env, seed, **settings)
        self.cursor = CursorInCopies(env, self.seed, getattr(self.settings, "n_envs", 1))
        self.asked = 0  # trials in all calls of learn; `trials` may be ahead by less than a vector step
        self._stopped_at: np.ndarray | None = None  # the model's observations when learn last returned
        self.randomness = GlobalRandomness(self.rng.spawn(1)[0])
        with self.randomness.in_force():
            self.model = self.build(envs := self.training_envs())
        _check_model(self.model, envs)
        self.model.action_space.seed(int(self.rng.integers(2**32)))
        self.model.set_logger(Logger(None, []))

    def build(self, envs: VecEnv) -> Any:
        """The model on these copies of the environment, without a seed: the agent's own applies."""
        raise NotImplementedError

    def apply_settings(self) -> None:
        """A changeable setting that has the name of an argument of the algorithm goes to the model."""
        internals.change(self.model, self.settings.model_dump(include=set(self.changeable)))
        internals.set_progress(self.model, self.progress)

    def training_envs(self) -> VecEnv:
        return self.cursor.envs

    @property
    def progress(self) -> float:
        """How far the model's schedules have run, from 0 to 1."""
        return min(self.trials / self.budget, 1)

    # Learning

    def train(self, trials: int) -> None:
        model = self.model
        if internals.last_observations(model) is not self._stopped_at:
            raise ValueError(
                "agent.model has trained on its own, so the agent has lost its count of trials. "
                "Use either agent.learn or agent.model.learn."
            )
        self.asked += trials
        try:
            with self.randomness.in_force(), torch.enable_grad(), internals.unchecked_distributions():
                internals.prepare(model)
                while self.trials < self.asked:
                    self._advance()
        except BaseException:
            self.asked = self.trials
            self.check_finite()  # torch's own complaint about NaN does not name the cause
            raise
        finally:
            self._stopped_at = internals.last_observations(model)

    def _advance(self) -> None:
        model, before = self.model, self._count()
        most, left = model.n_envs * self.cursor.trials_per_step, self.asked - self.trials
        if self.cursor.withholds_feedback:
            left = min(left, self.cursor.envs.clock.certain() - most)
        internals.set_progress(model, self.progress)
        try:
            if not self.cursor.have_feedback():
                internals.respond(model)
                return
            # So many vector steps cannot overshoot.
            due = internals.collect(model, max(math.ceil(left / most), 1) if most else 1)
        finally:
            self.trials += self._count() - before
        internals.set_progress(model, self.progress)
        if due:
            internals.update(model)

    def _count(self) -> int:
        return self.cursor.envs.clock.trials if self.cursor.in_suite else self.model.num_timesteps

    def lead(self, steps: Steps, nudges: np.ndarray) -> np.ndarray:
        raise ValueError(f"{name_of(type(self))} cannot be fitted, as it learns from rollouts of its own.")

    def check_finite(self) -> None:
        if not all(np.isfinite(weight.detach().numpy()).all() for weight in self.model.policy.parameters()):
            raise diverged(self)

    # Acting

    def blank_memory(self, count: int) -> Memory:
        """The outputs and the contents of a recurrent actor's cells."""
        if shape := getattr(self.model.policy, "lstm_hidden_state_shape", None):
            return tuple(np.zeros((2, count, shape[0], shape[2]), np.float32))
        return ()

    def preferences(self, steps: np.ndarray, memory: Memory) -> tuple[np.ndarray, Memory]:
        """The actor's logits or the action values. The model's own `predict` has the last word."""
        layers, actions, memory = self._run(steps, memory, ["logits", "q_values"])
        chosen = np.eye(self.actions)[actions]
        values = next(iter(layers.values()), chosen)
        agrees = (values * chosen).sum(axis=-1) >= values.max(axis=-1) - 1e-5
        return np.where(agrees[..., None], values, chosen), memory

    def choice_rule(self, preferences: np.ndarray) -> np.ndarray:
        if (rate := getattr(self.model, "exploration_rate", None)) is None:
            return super().choice_rule(preferences)
        return rate / self.actions + (1 - rate) * greedy(preferences)

    def read_layers(self, steps: np.ndarray, memory: Memory) -> Layers:
        return self._run(steps, memory, LAYERS.values())[0]

    def _run(self, steps: np.ndarray, memory: Memory, names: Collection[str]) -> tuple[Layers, Any, Memory]:
        """A recurrent policy reads its rows as one sequence after another, one for each row of its state."""
        modules = dict(self.model.policy.named_modules(remove_duplicate=False))
        wanted = {name: modules[path] for path, name in LAYERS.items() if path in modules and name in names}
        rows, state = steps.reshape(-1, steps.shape[-1]), tuple(part.swapaxes(0, 1) for part in memory)
        with torch_defaults(), recorded(wanted) as layers:
            actions, state = self.model.predict(rows, state or None, np.zeros(len(rows), bool), True)
        if "cells" in layers:  # an LSTM has its steps first
            layers["cells"] = layers["cells"].swapaxes(0, 1)
        shaped = {name: layer.reshape(*steps.shape[:2], -1) for name, layer in layers.items()}
        return shaped, actions.reshape(steps.shape[:2]), tuple(part.swapaxes(0, 1) for part in state or ())

    # Saving

    def state_dict(self) -> dict[str, Any]:
        policy = self.model.policy
        return (
            internals.training_state(self.model)
            | as_arrays(policy, policy.optimizer)
            | {
                "asked": self.asked,
                "randomness": self.randomness.state,
                "action_rng": self.model.action_space.np_random.bit_generator.state,
            }
        )

    def load_state_dict(self, state: dict[str, Any]) -> None:
        load_arrays(self.model.policy, self.model.policy.optimizer, state)
        internals.load_training_state(self.model, state)
        internals.set_progress(self.model, self.progress)
        if not self.cursor.in_suite:  # its episodes were not saved
            internals.forget_observations(self.model)
        self._stopped_at = internals.last_observations(self.model)
        self.asked, self.randomness.state = state["asked"], state["randomness"]
        self.model.action_space.np_random.bit_generator.state = state["action_rng"]


def _check_model(model: Any, envs: VecEnv) -> None:
    if not isinstance(model, OnPolicyAlgorithm | OffPolicyAlgorithm):
        raise ValueError(f"build must return an on-policy or off-policy algorithm, not {model!r}.")
    if (model.env.venv if type(model.env) is VecMonitor else model.env) is not envs:
        raise ValueError(
            "build must give the model `envs` as they are, or tests would see other observations than "
            "training does. Put Gymnasium wrappers on the environment in place of VecEnv wrappers."
        )
    if model.seed is not None:
        raise ValueError("build must give the model no seed, or every run would be the same one.")
    if isinstance(model, OffPolicyAlgorithm) and model.train_freq.unit.value != "step":  # type: ignore[union-attr]
        raise ValueError("train_freq must count steps, not episodes.")
