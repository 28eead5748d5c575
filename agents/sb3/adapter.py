"""Any Stable-Baselines3 algorithm as an agent, with a budget in trials and a state of plain data."""

from contextlib import nullcontext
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
from agents.randomness import GlobalRandomness, torch_defaults
from agents.recording import recorded
from agents.sb3 import internals

LAYERS = {
    **dict.fromkeys(("pi_features_extractor", "q_net.features_extractor"), "features"),
    **{
        "lstm_actor": "cells",
        "mlp_extractor.policy_net": "policy",
        "action_net": "logits",
        "q_net": "q_values",
    },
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
            with self.randomness.in_force(), torch.enable_grad():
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
        most = model.n_envs * self.cursor.effects.trials_per_step
        internals.set_progress(model, self.progress)
        try:
            # So many vector steps cannot overshoot.
            due = internals.collect(model, -((self.trials - self.asked) // most))
        finally:
            self.trials += self._count() - before
        internals.set_progress(model, self.progress)
        if due:
            internals.update(model)

    def _count(self) -> int:
        return self.cursor.envs.clock.trials if self.cursor.in_suite else self.model.num_timesteps

    def check_finite(self) -> None:
        if not all(np.isfinite(weight.detach().numpy()).all() for weight in self.model.policy.parameters()):
            raise diverged(self)

    # Acting

    def blank_memory(self, count: int) -> Memory:
        """The outputs and the contents of a recurrent actor's cells."""
        if shape := getattr(self.model.policy, "lstm_hidden_state_shape", None):
            return tuple(np.zeros((2, count, shape[0], shape[2]), np.float32))
        return ()

    def act(self, steps: np.ndarray, memory: Memory, deterministic: bool) -> tuple[np.ndarray, Memory]:
        """A recurrent policy reads its rows as one sequence after another, one for each row of its state."""
        rows, state = steps.reshape(-1, steps.shape[-1]), tuple(part.swapaxes(0, 1) for part in memory)
        explores = not deterministic and hasattr(self.model, "exploration_rate")  # with training's generator
        noise = nullcontext() if deterministic else GlobalRandomness(self.predict_rng).in_force()
        with torch_defaults(), noise:
            starts = np.zeros(len(rows), bool)
            actions, state = self.model.predict(rows, state or None, starts, deterministic or explores)
        if explores:
            at_random = self.predict_rng.random(len(rows)) < self.model.exploration_rate
            actions = np.where(at_random, self.predict_rng.integers(self.actions, size=len(rows)), actions)
        return actions.reshape(steps.shape[:2]), tuple(part.swapaxes(0, 1) for part in state or ())

    def read_layers(self, steps: np.ndarray, memory: Memory) -> Layers:
        modules = dict(self.model.policy.named_modules(remove_duplicate=False))
        known = {name: modules[path] for path, name in LAYERS.items() if path in modules}
        with recorded(known, steps.shape[:2]) as layers:
            actions, _ = self.act(steps, memory, True)
        if (rate := getattr(self.model, "exploration_rate", None)) is not None:
            layers["probabilities"] = rate / self.actions + (1 - rate) * np.eye(self.actions)[actions]
        return layers

    # Saving

    def state_dict(self) -> dict[str, Any]:
        policy, moments = self.model.policy, self.model.policy.optimizer.state
        return internals.training_state(self.model) | {
            "weights": _arrays(policy.state_dict()),
            "optimizer": {name: _arrays(moments[w]) for name, w in policy.named_parameters() if w in moments},
            "asked": self.asked,
            "randomness": self.randomness.state,
            "action_rng": self.model.action_space.np_random.bit_generator.state,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        policy = self.model.policy
        policy.load_state_dict(_tensors(state["weights"]))
        policy.optimizer.state.clear()
        for name, moments in state["optimizer"].items():
            policy.optimizer.state[policy.get_parameter(name)] = _tensors(moments)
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


def _arrays(tensors: dict[str, torch.Tensor]) -> dict[str, np.ndarray]:
    return {name: tensor.numpy().copy() for name, tensor in tensors.items()}


def _tensors(arrays: dict[str, np.ndarray]) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}
