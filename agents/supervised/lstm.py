"""`lstm`: a recurrent network, trained by truncated backpropagation through time."""

from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from agents.base import Settings
from agents.supervised.torch_agent import TorchAgent

INPUT_RANGE = 1.0  # of the first input weights: with few channels lit, PyTorch's range is slow to learn from


class LstmSettings(Settings):
    hidden_size: int = Field(64, ge=1, le=2048)
    """The number of memory cells."""
    learning_rate: float = Field(0.01, gt=0, le=10)
    """AdamW's step size."""
    weight_decay: float = Field(0.05, ge=0, le=1)
    """Each update shrinks the weights by this times the learning rate."""
    truncation: int = Field(32, ge=1, le=4096)
    """Steps for each update. No gradient passes from one such window to the one before."""


class LstmModel(nn.Module):
    has_no_modes = True  # remove this if you add dropout, or anything else that differs in training

    def __init__(self, channels: int, size: int, actions: int) -> None:
        super().__init__()
        self.cells, self.readout = nn.LSTM(channels, size, batch_first=True), nn.Linear(size, actions)

    def forward(self, observations: Tensor, state: Any) -> tuple[Tensor, Any]:
        outputs, state = self.cells(observations, state)
        return self.readout(outputs), state


class Lstm(TorchAgent):
    """One LSTM layer and a linear readout. It learns from each step once, and forgets at episode starts."""

    Settings = LstmSettings
    search: ClassVar = {"learning_rate": "0.003..0.05", "truncation": "4..64", "hidden_size": "32..192"}
    fitted: ClassVar = {"learning_rate": 0.02, "truncation": 8}
    changeable = (*TorchAgent.changeable, "truncation")
    recurrent = True

    def build(self) -> nn.Module:
        model = LstmModel(self.channels, self.settings.hidden_size, self.actions)
        for name, weight in model.named_parameters():
            reach = INPUT_RANGE if name == "cells.weight_ih_l0" else self.settings.hidden_size**-0.5
            weight.data = torch.from_numpy(self.rng.uniform(-reach, reach, weight.shape))
        return model

    @property
    def batch_size(self) -> int:
        return self.settings.truncation
