"""`mlp` and `pfc`: the two models of Russin et al. 2022."""

from collections.abc import Sequence
from copy import copy
from typing import ClassVar, Self

from torch import nn

from agents.encoder import InputEncoder
from agents.network import GatedMlp, NetworkSettings, initial_weights
from agents.prefrontal import ControlSettings, Prefrontal
from agents.supervised.torch_agent import TorchAgent, TorchSettings


class MlpSettings(TorchSettings, NetworkSettings):
    pass


class PfcSettings(ControlSettings, MlpSettings):
    pass


class Mlp(TorchAgent):
    """Embeds the cue and the stimuli, and passes them through one hidden layer (equations 1-3)."""

    Settings = MlpSettings
    given: ClassVar[Sequence[str]] = ("input layout",)
    per_run: ClassVar[Sequence[str] | None] = ("learning_rate",)

    def build_encoder(self) -> InputEncoder:
        return InputEncoder(self.channels, self.cursor.layout)

    def build(self) -> nn.Module:
        return GatedMlp(self.encoder, initial_weights(self.encoder, self.actions, self.settings, self.rng))


class Pfc(Mlp):
    """The same network. The cue reaches it only as a control signal on the hidden layer (equations 4-8)."""

    Settings = PfcSettings
    given = (*Mlp.given, *Prefrontal.gives)
    per_run = ("learning_rate", *ControlSettings.model_fields)
    changeable = (*Mlp.changeable, *ControlSettings.model_fields)
    encoder: Prefrontal

    def build_encoder(self) -> InputEncoder:
        return Prefrontal(self.cursor.layout, self.settings)

    def settled(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), encoder=copy(self.encoder))
        twin.encoder.maintenance, twin.encoder.hold_cue = 0.0, True
        return twin
