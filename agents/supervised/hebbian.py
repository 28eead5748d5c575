"""`hebbian`: Hebbian context gating (Flesch, Nagy, Saxe and Summerfield 2023). See docs/rivals.md."""

from copy import copy
from typing import Any, ClassVar, NamedTuple, Self

import gymnasium as gym
import numpy as np
from pydantic import Field

from agents import Settings, Supervised, compiled, restore
from ctrl_envs import UNSCORED, Steps

INITIAL_SCALE, HIDDEN_BIAS = 0.01, 0.1


class HebbianSettings(Settings):
    hidden_size: int = Field(100, ge=1, le=8192)
    """The number of hidden units."""
    learning_rate: float = Field(0.03, ge=0, le=10)
    """ε: the step size of gradient descent."""
    hebbian_rate: float = Field(0.05, ge=0, le=1)
    """η: the step size of Oja's rule. At 0 the network is a plain one."""
    sluggishness: float = Field(0.0, ge=0, le=1)
    """s: the share of the task units' activity that lasts from one step to the next."""


class Network(NamedTuple):
    hidden: np.ndarray  # [input, unit]: the task units come first
    output: np.ndarray  # [action, unit]
    bias: np.ndarray  # [action]
    mean: np.ndarray  # [input]: of all training steps so far
    steps: np.ndarray  # [1]: their number


@compiled
def centred(network: Network, observation: np.ndarray, units: np.ndarray, sluggishness: float) -> np.ndarray:
    """Equations 1 and 2: the network's inputs. `units` are NaN when an episode starts."""
    inputs = observation - network.mean
    for cue in range(len(units)):
        known = observation[cue] > 0 or network.mean[cue] > 0  # the unit of a task still to come is silent
        signal = observation[cue] - 1 / len(units) if known else 0.0
        units[cue] = (
            signal if np.isnan(units[cue]) else sluggishness * units[cue] + (1 - sluggishness) * signal
        )
        inputs[cue] = units[cue]
    return inputs


@compiled
def descend(
    network: Network, inputs: np.ndarray, hidden: np.ndarray, logits: np.ndarray, target: int, rate: float
) -> None:
    """Equation 4: a gradient step on the expected reward, which is the probability of the target."""
    chances = np.exp(logits - logits.max())
    chances /= chances.sum()
    errors = rate * chances[target] * ((np.arange(len(chances)) == target) - chances)
    backward = (errors @ network.output) * (hidden > 0)
    add_outer(network.output, errors, hidden)
    add_outer(network.hidden, inputs, backward)
    network.bias[:] += errors


@compiled
def add_outer(weights: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
    for row in range(len(rows)):
        for column in range(len(columns)):
            weights[row, column] += rows[row] * columns[column]


@compiled
def oja(weights: np.ndarray, units: np.ndarray, rate: float) -> None:
    """Equation 5: Δw = η y (c - y w), with y = w · c, for the weights from the task units."""
    drive = units @ weights
    for cue, unit in np.ndindex(weights.shape):
        weights[cue, unit] += rate * drive[unit] * (units[cue] - drive[unit] * weights[cue, unit])


@compiled
def follow(
    network: Network,
    observations: np.ndarray,
    starts: np.ndarray,
    targets: np.ndarray,
    units: np.ndarray,
    rates: tuple[float, float, float],
    learning: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each step's task units, hidden units and logits (equation 3), from before its target."""
    (rate, hebbian_rate, sluggishness), count = rates, len(observations)
    task, logits = np.empty((count, len(units))), np.empty((count, len(network.bias)))
    hidden = np.empty((count, network.hidden.shape[1]))
    for step in range(count):
        if starts[step]:
            units[:] = np.nan
        inputs = centred(network, observations[step], units, sluggishness)
        task[step], hidden[step] = units, np.maximum(inputs @ network.hidden + HIDDEN_BIAS, 0)
        logits[step] = network.output @ hidden[step] + network.bias
        if learning:
            if targets[step] != UNSCORED:
                descend(network, inputs, hidden[step], logits[step], targets[step], rate)
            oja(network.hidden[: len(units)], units, hebbian_rate)
            network.steps[0] += 1
            network.mean[:] += (observations[step] - network.mean) / network.steps[0]
    return task, hidden, logits


class Hebbian(Supervised):
    """One hidden layer, whose weights from sluggish task units also follow Oja's rule and become gates."""

    Settings = HebbianSettings
    given = ("cue channels",)
    search: ClassVar = {"learning_rate": "0.01..1", "hebbian_rate": "0.003..0.3"}
    fitted: ClassVar = {"learning_rate": "0.02..3", "sluggishness": "0.0..0.9"}
    changeable = ("learning_rate", "hebbian_rate", "sluggishness")
    update_responds = True

    def __init__(self, env: gym.Env, seed: int = 0, **settings: Any) -> None:
        super().__init__(env, seed, **settings)
        if not (layout := self.declared_layout()) or len(layout.cues) < 2 or layout.sequential:
            raise ValueError(
                "hebbian needs a task that shows one of several cues together with each stimulus."
            )
        cues, size = layout.indices(layout.cues), self.settings.hidden_size
        self.order, self.cues = np.append(cues, np.delete(np.arange(self.channels), cues)), len(cues)
        hidden = self.rng.normal(0, INITIAL_SCALE, (self.channels, size))
        output = self.rng.normal(0, size**-0.5, (self.actions, size))
        self.network = Network(hidden, output, np.zeros(self.actions), np.zeros(self.channels), np.zeros(1))
        self.units, self.is_settled = np.zeros(self.cues), False

    def _follow(
        self, observations: np.ndarray, starts: Any, targets: Any, units: np.ndarray, learning: bool
    ) -> Any:
        chosen, inputs = self.settings, observations.take(self.order, axis=1).astype(float)
        rates = chosen.learning_rate, chosen.hebbian_rate, 0.0 if self.is_settled else chosen.sluggishness
        return follow(
            self.network, inputs, np.array(starts, bool), np.array(targets, int), units, rates, learning
        )

    def update(self, steps: Steps) -> np.ndarray:
        return self._follow(steps.observations, steps.episode_starts, steps.targets, self.units, True)[-1]

    def blank_memory(self, count: int) -> tuple[np.ndarray]:
        return (np.full((count, self.cues), np.nan),)

    def read_layers(self, steps: np.ndarray, memory: Any) -> dict[str, np.ndarray]:
        none = np.zeros(steps.shape[1])
        rows = [
            self._follow(own, none, none, units, False) for own, units in zip(steps, memory[0], strict=True)
        ]
        return dict(zip(("task", "hidden", "logits"), map(np.array, zip(*rows, strict=True)), strict=True))

    def preferences(self, steps: np.ndarray, memory: Any) -> tuple[np.ndarray, Any]:
        return Hebbian.read_layers(self, steps, memory)["logits"], memory

    def settled(self) -> Self:
        """The paper tests with task units that follow the cue at once."""
        twin = copy(self)
        twin.is_settled = True
        return twin

    def state_dict(self) -> dict[str, Any]:
        return {name: array.copy() for name, array in self._arrays().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restore(self._arrays(), state)

    def _arrays(self) -> dict[str, np.ndarray]:
        return self.network._asdict() | {"units": self.units}
