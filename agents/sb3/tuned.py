"""`a2c`, `ppo`, `ppo-pfc`, `dqn` and `recurrent-ppo`."""

from collections.abc import Collection, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.vec_env import VecEnv
from torch import nn

from agents.base import Layers, Memory
from agents.encoder import InputEncoder
from agents.network import initial_weights
from agents.prefrontal import ControlSettings, Prefrontal
from agents.sb3.adapter import Sb3Agent
from agents.sb3.body import Body, Controlled
from agents.sb3.internals import CHANGEABLE, LstmPolicy
from agents.sb3.settings import A2cSettings, DqnSettings, PpoPfcSettings, PpoSettings, RecurrentPpoSettings

ADAM = {"optimizer_class": torch.optim.Adam, "optimizer_kwargs": {"eps": 1e-5, "fused": True}}
INPUT_RANGE = 1.0  # of the first input weights: with few channels lit, PyTorch's range is slow to learn from
OUTSIDE_GAMMA = 0.99
OUR_SETTINGS = {
    "n_envs",
    "embedding_size",
    "hidden_size",
    "exploration_trials",
    *ControlSettings.model_fields,
}


class Tuned(Sb3Agent):
    given: ClassVar[Sequence[str]] = ("input layout",)
    search: ClassVar = {"learning_rate": "0.001..0.03", "n_envs": "8..32", "ent_coef": "0.01..0.2"}
    changeable: ClassVar[Collection[str]] = CHANGEABLE

    def arguments(self, policy: dict[str, Any] | None = None) -> dict[str, Any]:
        """The algorithm's arguments. By default its policy has the body of `mlp`."""
        if not self.cursor.in_suite and "gamma" not in self.settings.model_fields_set:
            self._settings = self.settings.model_copy(update={"gamma": OUTSIDE_GAMMA})
        policy = policy or self.body(InputEncoder(self.channels, self.cursor.layout))
        arguments = self.settings.model_dump(exclude=OUR_SETTINGS)
        if "n_epochs" in arguments:  # PPO warns of a batch that is larger than its rollout
            arguments["batch_size"] = min(
                arguments["batch_size"], self.settings.n_envs * arguments["n_steps"]
            )
        return arguments | {"policy_kwargs": ADAM | policy, "device": "cpu"}

    def body(self, encoder: InputEncoder) -> dict[str, Any]:
        body = {
            "encoder": encoder,
            "weights": initial_weights(encoder, self.actions, self.settings, self.rng),
        }
        return {"features_extractor_class": Body, "features_extractor_kwargs": body, "net_arch": []}


class A2c(Tuned):
    """Advantage actor-critic on the body of `mlp`."""

    Settings = A2cSettings

    def build(self, envs: VecEnv) -> A2C:
        return A2C("MlpPolicy", envs, **self.arguments())


class Ppo(Tuned):
    """Proximal policy optimisation on the body of `mlp`."""

    Settings = PpoSettings

    def build(self, envs: VecEnv) -> PPO:
        return PPO("MlpPolicy", envs, **self.arguments())


class PpoPfc(Tuned):
    """Proximal policy optimisation on the gated body of `pfc`."""

    Settings = PpoPfcSettings
    given = (*Tuned.given, *Prefrontal.gives)
    changeable = (*CHANGEABLE, *ControlSettings.model_fields)

    def apply_settings(self) -> None:
        super().apply_settings()
        self.controlled.prefrontal = Prefrontal(self.cursor.layout, self.settings)

    def training_envs(self) -> VecEnv:
        self.controlled = Controlled(self.cursor.envs, Prefrontal(self.cursor.layout, self.settings))
        self.memory = self.controlled.memory
        return self.controlled

    def build(self, envs: VecEnv) -> PPO:
        return PPO("MlpPolicy", envs, **self.arguments(self.body(self.controlled.prefrontal)))

    def train(self, trials: int) -> None:
        self.controlled.memory = self.memory  # an evaluation on the model's environment may have changed it
        try:
            super().train(trials)
        finally:
            self.memory = self.controlled.memory

    def blank_memory(self, count: int) -> Memory:
        return self.controlled.prefrontal.blank_memory(count)

    def _run(self, steps: np.ndarray, memory: Memory, names: Collection[str]) -> tuple[Layers, Any, Memory]:
        inputs = self.controlled.prefrontal(steps, np.zeros(steps.shape[:2], bool), memory)
        return *super()._run(inputs, (), names)[:2], memory

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"memory": list(self.memory)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.memory = tuple(state["memory"])


class Dqn(Tuned):
    """Deep Q-learning with replay, on the body of `mlp`."""

    Settings = DqnSettings
    given = (*Tuned.given, "stored trials")
    search: ClassVar = {"learning_rate": "0.001..0.03", "n_envs": "8..64", "exploration_trials": "256..8192"}

    def build(self, envs: VecEnv) -> DQN:
        return DQN("MlpPolicy", envs, exploration_fraction=1, **self.arguments())

    @property
    def progress(self) -> float:
        return min(self.trials / self.settings.exploration_trials, 1)


class RecurrentPpo(Tuned):
    """Proximal policy optimisation with an LSTM, which forgets at episode starts."""

    Settings = RecurrentPpoSettings
    given = ()
    search: ClassVar = {"learning_rate": "0.001..0.02", "n_envs": "8..32", "ent_coef": "0.01..0.2"}

    def build(self, envs: VecEnv) -> RecurrentPPO:
        size = self.settings.hidden_size
        network = {"lstm_hidden_size": size, "net_arch": [size], "activation_fn": nn.ReLU}
        network |= {"shared_lstm": True, "enable_critic_lstm": False}  # the critic reads the actor's cells
        model = RecurrentPPO(LstmPolicy, envs, **self.arguments(network))
        nn.init.uniform_(model.policy.get_parameter("lstm_actor.weight_ih_l0"), -INPUT_RANGE, INPUT_RANGE)
        return model
