"""`her`: hierarchical error representation (Alexander and Brown 2015). docs/rivals.md has the equations.

Each level holds one stimulus, so of all its weights only one row is in use on a step: the one for what it
and the levels below it hold. The errors of all levels then come to the same vector.
"""

import math
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from pydantic import Field

from agents import Agent, Settings, compiled, restore

LEVELS, NOTHING, MOST_WEIGHTS = 3, -1, 2**24


class HerSettings(Settings):
    learning_rate: float = Field(0.1, ge=0, le=1)
    """α of the lowest level."""
    upper_rate: float = Field(0.1, ge=0, le=1)
    """α of the two levels above it."""
    gate_rate: float = Field(0.1, ge=0, le=10)
    """η: the learning rate of the gates."""
    trace_1: float = Field(0.1, ge=0, le=1)
    """λ of the lowest level: the share of its eligibility trace that lasts for a step."""
    trace_2: float = Field(0.5, ge=0, le=1)
    """λ of the middle level."""
    trace_3: float = Field(0.99, ge=0, le=1)
    """λ of the top level."""
    gate_gain: float = Field(35.0, ge=0, le=1000)
    """β: how strictly a gate follows the values of storing and of keeping."""
    response_gain: float = Field(15.0, ge=0, le=1000)
    """γ: how strictly responses follow the predictions."""


@compiled
def stimulus_of(observation: np.ndarray) -> int:
    stimulus = NOTHING
    for channel in range(len(observation)):
        if observation[channel]:
            if stimulus != NOTHING:
                raise ValueError("her takes one stimulus at a time, and this task lights several channels.")
            stimulus = channel
    return stimulus


@compiled
def gate(gates: np.ndarray, held: np.ndarray, stimulus: int, gain: float, uniforms: np.ndarray) -> None:
    """Equation 1. An empty memory always stores, and a blank screen has nothing to store."""
    if stimulus == NOTHING:
        return
    for level in range(LEVELS):
        advantage = gates[level, stimulus, stimulus] - gates[level, stimulus, held[level]]
        if held[level] == NOTHING or uniforms[level] * (1 + math.exp(-gain * advantage)) < 1:
            held[level] = stimulus


@compiled
def rows_in_use(held: np.ndarray, channels: int) -> np.ndarray:
    rows = held.copy()
    for level in range(1, LEVELS):
        rows[level] += (rows[level - 1] + 1) * channels
    return rows


@compiled
def predict(weights: np.ndarray, held: np.ndarray, channels: int) -> np.ndarray:
    """Equations 3 and 4: each level's prediction, with those of the levels above added to it."""
    modulated = np.zeros((LEVELS + 1, *weights.shape[1:]))
    if held[0] != NOTHING:
        rows = rows_in_use(held, channels)
        for level in range(LEVELS - 1, -1, -1):
            modulated[level] = weights[rows[level]] + modulated[level + 1]
    return modulated


@compiled
def follow(
    weights: np.ndarray,
    gates: np.ndarray,
    steps: np.ndarray,
    held: np.ndarray,
    gain: float,
    uniforms: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Equation 5: each response's chance of being right less that of being wrong, and what was held."""
    values, memories = np.empty((*steps.shape[:2], weights.shape[1])), np.empty(uniforms.shape, np.int64)
    for row, step in np.ndindex(steps.shape[:2]):
        gate(gates, held[row], stimulus_of(steps[row, step]), gain, uniforms[row, step])
        outcomes = predict(weights, held[row], steps.shape[2])[0]
        values[row, step], memories[row, step] = outcomes[:, 0] - outcomes[:, 1], held[row]
    return values, memories


@compiled
def trace(
    traces: np.ndarray, decays: np.ndarray, before: np.ndarray, held: np.ndarray, observation: np.ndarray
) -> None:
    """Equation 2. A level that has stored something else starts a new trace."""
    for level, channel in np.ndindex(traces.shape):
        kept = 0.0 if held[level] != before[level] else decays[level] * traces[level, channel]
        traces[level, channel] = 1.0 if observation[channel] else kept


@compiled
def learn(
    weights: np.ndarray,
    gates: np.ndarray,
    traces: np.ndarray,
    held: np.ndarray,
    action: int,
    reward: float,
    rates: np.ndarray,
    gate_rate: float,
) -> float:
    """Equations 6 to 8. Returns the error in predicting that the response would be right."""
    modulated, rows = predict(weights, held, traces.shape[1]), rows_in_use(held, traces.shape[1])
    error = -modulated[0]
    error[action, 0] += reward
    error[action, 1] += 1 - reward
    if held[0] != NOTHING:
        for level in range(LEVELS):
            gates[level, :, held[level]] += gate_rate * traces[level] * (modulated[level] * error).sum()
            weights[rows[level]] += rates[level] * error
    return error[action, 0]


class Her(Agent):
    """Three levels each hold one stimulus, and each predicts the errors of the level below."""

    Settings = HerSettings
    given = ("scored steps",)
    search: ClassVar = {"learning_rate": "0.02..0.4", "upper_rate": "0.02..0.4", "gate_rate": "0.02..1"}
    fitted: ClassVar = {"learning_rate": "0.01..0.5", "response_gain": "1.0..30"}
    changeable = HerSettings.model_fields.keys()

    def __init__(self, env: gym.Env, seed: int = 0, **settings: Any) -> None:
        super().__init__(env, seed, **settings)
        rows = sum(self.channels**level for level in range(1, LEVELS + 1))
        if rows * self.actions * 2 > MOST_WEIGHTS:
            raise ValueError(f"her has weights for every three stimuli, and {self.channels} are too many.")
        self.weights = np.zeros((rows, self.actions, 2))  # the last axis is right and wrong
        self.gates = np.zeros((LEVELS, self.channels, self.channels))  # [level, shown, held]
        self.traces, [self.held] = np.zeros((LEVELS, self.channels)), self.blank_memory(1)
        self.apply_settings()

    def apply_settings(self) -> None:
        chosen = self.settings
        self.rates = np.array([chosen.learning_rate, chosen.upper_rate, chosen.upper_rate])
        self.decays = np.array([chosen.trace_1, chosen.trace_2, chosen.trace_3])

    def blank_memory(self, count: int) -> tuple[np.ndarray]:
        return (np.full((count, LEVELS), NOTHING),)

    def _follow(self, steps: np.ndarray, held: np.ndarray, uniforms: Any = None) -> tuple[np.ndarray, Any]:
        if uniforms is None:  # in a test, each gate does what is more likely
            uniforms = np.full((*steps.shape[:2], LEVELS), 0.5)
        values, memories = follow(self.weights, self.gates, steps, held, self.settings.gate_gain, uniforms)
        return self.settings.response_gain * values, memories

    def preferences(self, steps: np.ndarray, memory: Any) -> tuple[np.ndarray, Any]:
        return self._follow(steps, memory[0])[0], memory

    def read_layers(self, steps: np.ndarray, memory: Any) -> dict[str, np.ndarray]:
        preferences, held = self._follow(steps, memory[0])
        levels = {f"level_{n + 1}": 1.0 * (held[..., [n]] == np.arange(self.channels)) for n in range(LEVELS)}
        return levels | {"preferences": preferences}

    def start_episode(self) -> None:
        self.held[:] = NOTHING

    def choose(self, observation: np.ndarray) -> int:
        before, step = self.held[0].copy(), np.array(observation, np.float32)
        preferences, _ = self._follow(step[None, None], self.held, self.rng.random((1, 1, LEVELS)))
        trace(self.traces, self.decays, before, self.held[0], step)
        return self.draw_action(preferences[0, 0])

    def reinforce(self, reward: float, scored: bool) -> None:
        if not 0 <= reward <= 1:
            raise ValueError(f"her needs rewards from 0 to 1, not {reward}. Rescale them in a wrapper.")
        if scored:
            state = self.weights, self.gates, self.traces, self.held[0]
            rates = self.rates, self.settings.gate_rate
            self.decision.prediction_error = learn(*state, self.decision.action, reward, *rates)

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name).copy() for name in ("weights", "gates", "traces", "held")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if not np.isin(state["held"], range(NOTHING, self.channels)).all():  # compiled code checks no bounds
            raise ValueError(f"a saved memory holds none of the agent's {self.channels} channels.")
        restore({name: getattr(self, name) for name in self.state_dict()}, state)
