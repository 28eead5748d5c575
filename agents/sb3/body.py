"""The networks of `mlp` and `pfc`, up to their last layer, for Stable-Baselines3's policies."""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn
from torch import Tensor

from agents.encoder import InputEncoder
from agents.network import GatedMlp
from agents.prefrontal import Prefrontal
from agents.sb3.internals import CopyableVecEnvWrapper


class Body(GatedMlp):
    """A features extractor that gives the hidden layer after its gate. The policy adds linear outputs."""

    def __init__(self, space: Box, encoder: InputEncoder, weights: dict[str, np.ndarray]) -> None:
        super().__init__(
            encoder, {name: one for name, one in weights.items() if not name.startswith("output")}
        )
        self.features_dim = self.shares.shape[-1]
        self.order = None if encoder.gated else torch.tensor(encoder.order)  # `Controlled` has encoded those

    def forward(self, inputs: Tensor) -> Tensor:
        return self.layers(inputs)[1][0]

    def parts(self, inputs: Tensor) -> tuple[Tensor, ...]:
        return super().parts(inputs if self.order is None else inputs.index_select(1, self.order))


class Controlled(CopyableVecEnvWrapper):
    """Shows the control signal and then the stimuli, in place of each observation."""

    def __init__(self, envs: VecEnv, prefrontal: Prefrontal) -> None:
        super().__init__(envs, Box(-np.inf, np.inf, (sum(prefrontal.widths),), np.float32))
        self.prefrontal, self.memory = prefrontal, prefrontal.blank_memory(envs.num_envs)

    def reset(self) -> np.ndarray:
        return self._show(self.venv.reset(), np.ones(self.num_envs, bool))

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, ended, infos = self.venv.step_wait()
        for copy in ended.nonzero()[0].tolist():
            last, memory = infos[copy]["terminal_observation"], tuple(part[[copy]] for part in self.memory)
            inputs = self.prefrontal(np.float32(last)[None, None], np.zeros((1, 1), bool), memory)
            infos[copy]["terminal_observation"] = inputs[0, 0]
        return self._show(observations, ended), rewards, ended, infos

    def _show(self, observations: Any, starts: np.ndarray) -> np.ndarray:
        self.memory = tuple(part.copy() for part in self.memory)
        steps = np.asarray(observations, np.float32)[:, None]
        return self.prefrontal(steps, starts[:, None], self.memory)[:, 0]
