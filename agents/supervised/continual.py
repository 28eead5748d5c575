"""`ewc`, `replay` and `xdg`: the standard remedies for forgetting, on the network of `mlp`."""

from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from agents.encoder import InputEncoder
from agents.prefrontal import ControlSettings, Prefrontal
from agents.supervised.feedforward import Mlp, MlpSettings
from agents.supervised.torch_agent import Pending
from ctrl_envs import UNSCORED, Steps


class EwcSettings(MlpSettings):
    consolidation: float = Field(1000.0, ge=0, le=1e12)
    """λ: the weight of the penalty."""
    fisher_trials: int = Field(256, ge=1, le=4096)
    """How many of a block's last trials the Fisher information is estimated on."""


class Ewc(Mlp):
    """Elastic weight consolidation (Kirkpatrick et al. 2017). It is told when a phase ends."""

    Settings = EwcSettings
    given = (*Mlp.given, "block boundaries")
    search: ClassVar = {**Mlp.search, "consolidation": "30..30000"}
    fitted: ClassVar = {**Mlp.fitted, "learning_rate": "0.0005..0.012"}
    changeable = (*Mlp.changeable, "consolidation", "fisher_trials")
    per_run = ("learning_rate",)

    def __init__(self, env: gym.Env, seed: int = 0, **settings: Any) -> None:
        super().__init__(env, seed, **settings)
        self.phase, self.recent = -1, self.pending.inputs

    def build(self) -> nn.Module:
        model = super().build()
        for name, weight in list(model.named_parameters()):
            model.register_buffer(f"{name}_fisher", torch.zeros_like(weight))
            model.register_buffer(f"{name}_anchor", torch.zeros_like(weight))
        return model

    def penalty(self, model: nn.Module) -> Tensor:
        """Equation 3: λ/2 Σ F (θ - θ*)²."""
        terms = [
            (getattr(model, f"{name}_fisher") * (weight - getattr(model, f"{name}_anchor")).square()).sum()
            for name, weight in model.named_parameters()
        ]
        return self.settings.consolidation / 2 * torch.stack(terms).sum()

    def enqueue(self, steps: Steps) -> Pending:
        """No update falls between a phase's end and here, so the weights are still those that it left."""
        queued, phases = super().enqueue(steps), steps.phases[steps.targets != UNSCORED]
        scored = queued.inputs[queued.targets != UNSCORED]
        inputs, changes = scored[len(scored) - len(phases) :], np.diff(phases, prepend=self.phase)
        for index, part in enumerate(np.split(inputs, np.flatnonzero(changes))):
            if index and len(self.recent):
                self.consolidate()
            self.recent = np.concatenate([self.recent, part])[-self.settings.fisher_trials :]
        self.phase = int(phases[-1]) if len(phases) else self.phase
        return queued

    def consolidate(self) -> None:
        """A sum of quadratic penalties is one quadratic, around the anchors' mean weighted by F."""
        for name, fisher in self.fisher(self.recent).items():
            total, anchor = (getattr(self.model, f"{name}_{kind}") for kind in ("fisher", "anchor"))
            total += fisher
            anchor += (self.model.get_parameter(name).detach() - anchor) * (fisher / total).nan_to_num()
        self.recent = self.recent[:0]

    def fisher(self, inputs: np.ndarray) -> dict[str, Tensor]:
        """The mean over trials of Σ p(a) (∂ log p(a) / ∂θ)². Each trial goes in as a run of its own."""
        tensors = dict(self.model.named_parameters()) | dict(self.model.named_buffers())
        each = {name: tensor.detach().expand(len(inputs), -1, -1) for name, tensor in tensors.items()}
        weights = {name: each[name].requires_grad_() for name, _ in self.model.named_parameters()}
        trials = torch.tensor(inputs[:, None])
        log_p = torch.func.functional_call(self.model, each, trials).log_softmax(dim=-1)
        fisher = {name: torch.zeros_like(weight[:1]) for name, weight in weights.items()}
        for own in log_p.split(1, dim=-1):
            gradients = torch.autograd.grad(own.sum(), list(weights.values()), retain_graph=True)
            for name, gradient in zip(weights, gradients, strict=True):
                fisher[name] += (own.detach().exp() * gradient.square()).mean(dim=0)
        return fisher

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"phase": self.phase, "recent": self.recent.copy()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.phase, self.recent = state["phase"], state["recent"].copy()


class ReplaySettings(MlpSettings):
    memory_trials: int = Field(1024, ge=1, le=1_000_000)
    """How many trials the memory holds."""


class Replay(Mlp):
    """Experience replay from a reservoir (Chaudhry et al. 2019). It is told nothing of phases or contexts."""

    Settings = ReplaySettings
    given = (*Mlp.given, "stored trials")
    per_run = ("learning_rate",)

    def __init__(self, env: gym.Env, seed: int = 0, **settings: Any) -> None:
        super().__init__(env, seed, **settings)
        size, width = self.settings.memory_trials, self.pending.inputs.shape[1]
        self.seen, self.stored = 0, [np.zeros((size, width), np.float32), np.zeros(size, np.int64)]

    def replay(self, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """As many stored trials as new ones. Every trial so far is stored with equal probability."""
        size, held = self.settings.memory_trials, min(self.seen, self.settings.memory_trials)
        drawn = self.rng.choice(held, min(held, len(targets)), replace=False)
        old_inputs, old_targets = (torch.from_numpy(table[drawn]) for table in self.stored)
        numbers = self.seen + np.arange(len(targets))
        places = np.where(numbers < size, numbers, self.rng.integers(numbers + 1))
        for table, new in zip(self.stored, (inputs, targets), strict=True):
            table[places[places < size]] = new.numpy()[places < size]
        self.seen += len(targets)
        return old_inputs, old_targets

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"seen": self.seen, "stored": [table.copy() for table in self.stored]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.seen, self.stored = state["seen"], [table.copy() for table in state["stored"]]


class XdgSettings(MlpSettings):
    open_share: float = Field(0.2, gt=0, le=1)
    """The share of the hidden units that each cue leaves open."""


class Xdg(Mlp):
    """Context-dependent gating (Masse, Grant and Freedman 2018): each cue opens a random set of hidden units.

    It reads the cue as `pfc` does, and is told nothing of phases. The sets overlap, and never change.
    """

    Settings = XdgSettings
    given = (*Mlp.given, *Prefrontal.gives)
    search: ClassVar = {**Mlp.search, "open_share": "0.1..0.6"}
    fitted: ClassVar = {**Mlp.fitted, "learning_rate": "0.001..0.02"}
    per_run = ("learning_rate",)

    def build_encoder(self) -> InputEncoder:
        return Prefrontal(self.cursor.layout, ControlSettings())

    def build(self) -> nn.Module:
        model: Any = super().build()
        units = self.settings.hidden_size
        masks = np.broadcast_to(
            np.arange(units) < np.ceil(self.settings.open_share * units), model.shares.shape
        )
        model.register_buffer("shares", torch.tensor(self.rng.permuted(masks, axis=-1), dtype=torch.float32))
        return model
