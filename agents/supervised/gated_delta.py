"""`gated-delta`: a delta rule with one pathway for each cue. docs/people.md has the equations."""

from typing import Any, ClassVar, NamedTuple

import gymnasium as gym
import numpy as np
from pydantic import Field

from agents.archive import restore
from agents.base import Layers, Memory, Settings, intact
from agents.compiling import compiled
from agents.prefrontal import ControlSettings, Prefrontal
from agents.supervised.base import Supervised
from ctrl_envs import UNSCORED, Steps


class GatedDeltaSettings(Settings):
    learning_rate: float = Field(0.2, ge=0, le=100)
    """α: the step towards the correct action."""
    habit: float = Field(0.0, ge=0, le=100)
    """η: the step towards the action that was chosen, right or wrong, and with or without feedback."""
    leak: float = Field(0.0, ge=0, le=1)
    """ε: how far the pathways of the other cues are open during a response."""
    carryover: float = Field(0.0, ge=0, lt=1)
    """λ: the share of a pathway's credit for feedback that lasts from one step to the next."""


class Rates(NamedTuple):
    learning_rate: float
    habit: float
    leak: float
    carryover: float


@compiled
def respond(
    weights: np.ndarray, control: np.ndarray, stimulus: np.ndarray, leak: float, logits: np.ndarray
) -> None:
    """Equation 1: z = Σ (c + ε (1 - c)) W x, over the pathways."""
    for pathway in range(len(control)):
        gate = control[pathway] + leak * (1 - control[pathway])
        for action in range(len(logits)):
            for channel in range(len(stimulus)):
                logits[action] += gate * weights[pathway, action, channel] * stimulus[channel]


@compiled
def approach(
    weights: np.ndarray, credit: np.ndarray, stimulus: np.ndarray, chances: np.ndarray, goal: int, rate: float
) -> None:
    """Equations 3 and 4: ΔW = rate · credit · (goal - softmax z) x."""
    for pathway in range(len(credit)):
        for action in range(len(chances)):
            step = rate * credit[pathway] * ((action == goal) - chances[action])
            for channel in range(len(stimulus)):
                weights[pathway, action, channel] += step * stimulus[channel]


@compiled
def follow(
    weights: np.ndarray,
    credit: np.ndarray,
    inputs: np.ndarray,
    starts: np.ndarray,
    targets: np.ndarray,
    nudges: np.ndarray,
    rates: Rates,
) -> np.ndarray:
    """Each step's logits. A step with no target and no choice teaches nothing."""
    logits, chances = np.zeros(nudges.shape), np.zeros(nudges.shape[1])
    for step in range(len(inputs)):
        control, stimulus = inputs[step, : len(credit)], inputs[step, len(credit) :]
        respond(weights, control, stimulus, rates.leak, logits[step])
        kept = 0.0 if starts[step] else rates.carryover
        for pathway in range(len(credit)):  # equation 2
            credit[pathway] = kept * credit[pathway] + (1 - kept) * control[pathway]
        chances[:] = np.exp(logits[step] - logits[step].max())
        chances /= chances.sum()
        if targets[step] >= 0:
            approach(weights, credit, stimulus, chances, targets[step], rates.learning_rate)
        if rates.habit and not np.isnan(nudges[step, 0]):
            approach(weights, control, stimulus, chances, (logits[step] + nudges[step]).argmax(), rates.habit)
    return logits


class GatedDelta(Supervised):
    """Linear pathways from stimulus to action, of which the last cue opens one. All weights start at zero."""

    Settings = GatedDeltaSettings
    given = Prefrontal.gives
    search: ClassVar = {"learning_rate": "0.02..2"}
    fitted: ClassVar = {"learning_rate": "0.01..2", "habit": "0.01..1"}
    changeable = Rates._fields
    update_responds = True

    def __init__(self, env: gym.Env, seed: int = 0, **settings: Any) -> None:
        super().__init__(env, seed, **settings)
        self.encoder = Prefrontal(self.cursor.layout, ControlSettings(hold_cue=True))
        pathways = max(self.encoder.cues, 1)
        self.weights = np.zeros((pathways, self.actions, sum(self.encoder.widths[1:])))
        self.credit, self.encoder_memory = np.zeros(pathways), self.blank_memory(1)

    def _inputs(self, steps: np.ndarray, starts: np.ndarray, memory: Memory) -> np.ndarray:
        """Without cues there is one pathway, which is always open."""
        inputs = self.encoder(steps, starts, memory)
        return inputs if self.encoder.cues else np.insert(inputs, 0, 1, axis=-1)

    def _follow(
        self,
        credit: np.ndarray,
        inputs: np.ndarray,
        starts: np.ndarray,
        targets: np.ndarray,
        nudges: np.ndarray,
    ) -> np.ndarray:
        rates = Rates(*(getattr(self.settings, name) for name in Rates._fields))
        return follow(self.weights, credit, inputs.astype(float), starts, targets, nudges, rates)

    def _learn(self, steps: Steps, nudges: np.ndarray) -> np.ndarray:
        starts = steps.episode_starts.copy()
        [inputs] = self._inputs(steps.observations[None], starts[None], self.encoder_memory)
        return self._follow(self.credit, inputs, starts, steps.targets.astype(np.int64), nudges)

    def update(self, steps: Steps) -> np.ndarray:
        """Its habits follow its own choices, on trials alone."""
        return self._learn(
            steps, np.where(steps.targets[:, None] != UNSCORED, np.zeros(self.actions), np.nan)
        )

    def lead(self, steps: Steps, nudges: np.ndarray) -> np.ndarray:
        """Its habits follow the given choices."""
        if not intact(self).bulk:
            raise ValueError(f"{type(self).__name__} changes how it learns, so it needs its own lead.")
        return self._learn(steps, nudges)

    def blank_memory(self, count: int) -> Memory:
        return self.encoder.blank_memory(count)

    def read_layers(self, steps: np.ndarray, memory: Memory) -> Layers:
        inputs = self._inputs(steps, np.zeros(steps.shape[:2], bool), memory)
        rows = inputs.reshape(-1, inputs.shape[-1])
        nothing = (
            np.zeros(len(rows), bool),
            np.full(len(rows), UNSCORED),
            np.full((len(rows), self.actions), np.nan),
        )
        logits = self._follow(self.credit.copy(), rows, *nothing).reshape(*steps.shape[:2], -1)
        return {"control": inputs[..., : len(self.credit)], "logits": logits}

    def preferences(self, steps: np.ndarray, memory: Memory) -> tuple[np.ndarray, Memory]:
        return GatedDelta.read_layers(self, steps, memory)["logits"], memory

    def state_dict(self) -> dict[str, Any]:
        memory = [part.copy() for part in self.encoder_memory]
        return {"weights": self.weights.copy(), "credit": self.credit.copy(), "encoder": memory}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restore({"weights": self.weights, "credit": self.credit}, state)
        restore(dict(enumerate(self.encoder_memory)), state["encoder"])
