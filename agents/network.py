"""The network of Russin et al. 2022. Every weight has a leading dimension of runs, so many train as one."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from agents.base import Settings
from agents.encoder import InputEncoder


class NetworkSettings(Settings):
    embedding_size: int = Field(32, ge=1, le=1024)
    """The size of a stimulus's embedding."""
    hidden_size: int = Field(128, ge=2, le=8192)
    """The number of hidden units."""


def initial_weights(
    encoder: InputEncoder, outputs: int, settings: NetworkSettings, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """One run's weights, uniform within 1 / √(inputs) as in `torch.nn.Linear`."""
    embedding, hidden = settings.embedding_size, settings.hidden_size
    embedded_cues = 0 if encoder.gated else encoder.cues
    embeddings = encoder.slots + 1 if embedded_cues else encoder.slots
    if encoder.gated and encoder.cues > hidden:
        raise ValueError(
            f"each of {encoder.cues} cues needs a hidden unit to gate, and hidden_size is {hidden}."
        )
    layers = {
        "stimulus": (encoder.vocabulary, embedding),
        "hidden": (embeddings * embedding, hidden),
        "output": (hidden, outputs),
        "cue": (embedded_cues, embedding),
        "other": (encoder.others, hidden),
    }
    return {
        f"{layer}_{kind}": (rng.uniform(-1, 1, (1, rows, width)) / inputs**0.5).astype(np.float32)
        for layer, (inputs, width) in layers.items()
        for kind, rows in (("weight", inputs), ("bias", 1))
        if inputs and (layer, kind) != ("other", "bias")
    }


class GatedMlp(nn.Module):
    """Takes what its encoder gives. If that is gated, the cues are the control signal and enter only as that.

    Channels that are in no slot and no cue go straight to the hidden layer.
    """

    has_no_modes = True  # remove this if you add dropout, or anything else that differs in training
    shares: Tensor

    def __init__(self, encoder: InputEncoder, weights: dict[str, np.ndarray]) -> None:
        super().__init__()
        self.widths, self.vocabulary = encoder.widths, encoder.vocabulary
        self.gated, self.embeds_cue = encoder.gated and encoder.cues > 0, "cue_weight" in weights
        for name, weight in weights.items():
            self.register_parameter(name, nn.Parameter(torch.tensor(weight)))
        units = weights["hidden_bias"].shape[-1]
        shares = np.arange(units) * encoder.cues // units == np.arange(encoder.cues)[:, None]
        self.register_buffer("shares", torch.tensor(shares[None], dtype=torch.float32), persistent=False)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.output(self.layers(inputs)[1]).reshape(*inputs.shape[:2], -1)

    def layers(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The hidden layer before and after control, each of shape (runs, trials, units)."""
        cues, slots, others = self.parts(inputs)
        hidden = self.hidden(self.embed(slots, cues), others)
        return hidden, self.gate(hidden, cues)

    def named_layers(self, inputs: Tensor) -> dict[str, Tensor]:
        cues, slots, _ = self.parts(inputs)
        hidden, gated = self.layers(inputs)
        layers = {"embedding": self.embed(slots, cues), "hidden": hidden}
        return layers | {"control": cues, "gated": gated} if self.gated else layers

    def parts(self, inputs: Tensor) -> tuple[Tensor, ...]:
        """The cues, the slots and all other channels."""
        return inputs.reshape(len(self.shares), -1, inputs.shape[-1]).split(self.widths, -1)

    def embed(self, slots: Tensor, cues: Tensor) -> Tensor:
        """Equation 1. All slots share one embedding."""
        runs, trials, _ = slots.shape
        stimuli = self._linear("stimulus", slots.reshape(runs, -1, self.vocabulary)).view(runs, trials, -1)
        return torch.cat([self._linear("cue", cues), stimuli], dim=-1) if self.embeds_cue else stimuli

    def hidden(self, embedded: Tensor, others: Tensor) -> Tensor:
        """Equation 2."""
        drive = self._linear("hidden", embedded)
        return (
            drive.baddbmm(others, self.get_parameter("other_weight")) if self.widths[2] else drive
        ).relu_()

    def gate(self, hidden: Tensor, control: Tensor) -> Tensor:
        """Equations 4 and 8. Each cue controls an equal share of the hidden units."""
        return hidden * control.bmm(self.shares) if self.gated else hidden

    def output(self, gated: Tensor) -> Tensor:
        """Equations 3 and 5."""
        return self._linear("output", gated)

    def _linear(self, layer: str, inputs: Tensor) -> Tensor:
        return torch.baddbmm(getattr(self, f"{layer}_bias"), inputs, getattr(self, f"{layer}_weight"))
