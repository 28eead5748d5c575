"""`q-learning`, and `rlwm` (Collins and Frank 2012), which adds a working memory of limited capacity."""

import hashlib
import math
from functools import cache
from typing import Any, ClassVar, NamedTuple

import gymnasium as gym
import numpy as np
from pydantic import Field

from agents.archive import restore
from agents.base import Agent, Layers, Memory, Settings, intact
from agents.compiling import compiled, equation
from ctrl_envs import Steps

MOST_STIMULI = 10**6
UNSEEN = 0  # the row of every stimulus that training has not shown


class QSettings(Settings):
    learning_rate: float = Field(0.1, ge=0, le=1)
    """α: the share of a prediction error by which a value moves."""
    error_weight: float = Field(1.0, ge=0, le=1)
    """A factor on learning from negative prediction errors. Below 1, errors are partly neglected."""
    inverse_temperature: float = Field(50.0, ge=0, le=500)
    """β: how strictly choices follow the values."""


class RlwmSettings(QSettings):
    reliance: float = Field(0.9, ge=0, le=1)
    """ρ: the share of choices that working memory decides while it can hold all the stimuli."""
    capacity: float = Field(3.0, ge=0, le=1e6)
    """K: the number of stimuli that working memory can hold."""
    decay: float = Field(0.1, ge=0, le=1)
    """φ: the share of working memory that fades on each step."""


class Parameters(NamedTuple):
    learning_rate: float
    error_weight: float
    inverse_temperature: float
    reliance: float = 0.0
    capacity: float = 0.0
    decay: float = 0.0


class Tables(NamedTuple):
    """Each different observation has a row."""

    values: np.ndarray  # [stimulus, action]
    held: np.ndarray  # [stimulus, action]: working memory, as it was when the stimulus was last shown
    shown_at: np.ndarray  # [stimulus]: that step
    counts: np.ndarray  # the present step, the episode's first step, and its number of different stimuli


@equation
def add_softmax(total: np.ndarray, values: np.ndarray, inverse_temperature: float, share: float) -> None:
    """Adds that share of softmax(β values) to `total`."""
    best, norm = -np.inf, 0.0
    for value in values:
        best = max(best, value)
    for value in values:
        norm += math.exp(inverse_temperature * (value - best))
    for action in range(len(values)):
        total[action] += share * math.exp(inverse_temperature * (values[action] - best)) / norm


@equation
def start_episode(tables: Tables) -> None:
    tables.counts[1], tables.counts[2] = tables.counts[0] + 1, 0


@equation
def respond(tables: Tables, p: Parameters, stimulus: int, preferences: np.ndarray) -> None:
    """P = w softmax(β W) + (1 - w) softmax(β Q), with w = ρ min(1, K / n). Gives log P."""
    step, first = tables.counts[0] + 1, tables.counts[1]
    held, guess, new = tables.held[stimulus], 1 / len(preferences), tables.shown_at[stimulus] < first
    # W fades on every step, also on the one that wrote it. That is applied here, when it is read.
    kept = 0.0 if new else (1 - p.decay) ** (step - tables.shown_at[stimulus] - 1)
    tables.counts[0], tables.shown_at[stimulus] = step, step
    tables.counts[2] += new
    for action in range(len(preferences)):
        held[action], preferences[action] = guess + kept * (held[action] - guess), 0.0
    share = p.reliance * min(1.0, p.capacity / tables.counts[2])
    add_softmax(preferences, tables.values[stimulus], p.inverse_temperature, 1 - share)
    if share > 0:
        add_softmax(preferences, held, p.inverse_temperature, share)
    for action in range(len(preferences)):
        preferences[action] = math.log(max(preferences[action], 1e-300))
        held[action] += p.decay * (guess - held[action])


@equation
def reinforce(tables: Tables, p: Parameters, stimulus: int, action: int, reward: float) -> float:
    """Q moves by α δ, and W all the way to the reward. Returns δ = r - Q."""
    error = reward - tables.values[stimulus, action]
    weight = p.error_weight if error < 0 else 1.0
    tables.values[stimulus, action] += weight * p.learning_rate * error
    tables.held[stimulus, action] += weight * (reward - tables.held[stimulus, action])
    return error


@compiled
def lead(
    tables: Tables,
    p: Parameters,
    stimuli: np.ndarray,
    starts: np.ndarray,
    targets: np.ndarray,
    nudges: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    preferences, errors = np.empty(nudges.shape), np.full(len(nudges), np.nan)
    for step in range(len(stimuli)):
        if starts[step]:
            start_episode(tables)
        own, action = preferences[step], 0
        respond(tables, p, stimuli[step], own)
        if targets[step] >= 0 and not np.isnan(nudges[step, 0]):
            for other in range(len(own)):
                if own[other] + nudges[step, other] > own[action] + nudges[step, action]:
                    action = other
            errors[step] = reinforce(tables, p, stimuli[step], action, 1.0 * (action == targets[step]))
    return preferences, errors


@compiled
def fingerprints(bits: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row, which is far quicker to look up than the row."""
    keys = np.zeros(len(bits), np.uint64)
    for row in range(len(bits)):
        key = np.uint64(0)
        for channel in range(bits.shape[1]):
            mixed = np.uint64(bits[row, channel]) * factors[channel]
            key += mixed ^ (mixed >> np.uint64(31))
        keys[row] = key
    return keys


@cache
def hash_factors(channels: int) -> np.ndarray:
    """Saved agents hold hashes, so these may never change."""
    return np.frombuffer(hashlib.shake_128(b"channels").digest(8 * channels), "<u8") | np.uint64(1)


class QLearning(Agent):
    """A value for each different observation and action. All start at one over the number of actions."""

    Settings: ClassVar[Any] = QSettings
    given = ("scored steps",)
    search: ClassVar = {"learning_rate": "0.01..1", "inverse_temperature": "5..100"}
    fitted: ClassVar = {"learning_rate": "0.001..1", "error_weight": "0.0..1.0"}
    changeable = Parameters._fields

    def __init__(self, env: gym.Env, seed: int = 0, **settings: Any) -> None:
        super().__init__(env, seed, **settings)
        self.rows: dict[int, int] = {}
        self.tables = self._blank_tables(128)
        self.apply_settings()

    def apply_settings(self) -> None:
        self._parameters = Parameters(*(getattr(self.settings, name, 0.0) for name in Parameters._fields))

    def _blank_tables(self, size: int) -> Tables:
        values, held = np.full((2, size, self.actions), 1 / self.actions)
        return Tables(values, held, np.zeros(size, np.int64), np.array([0, 1, 0]))

    def _keys(self, observations: np.ndarray) -> np.ndarray:
        return fingerprints(
            np.ascontiguousarray(observations, np.float32).view(np.uint32), hash_factors(self.channels)
        )

    def _row(self, key: int) -> int:
        """A new stimulus gets a new row."""
        if (row := self.rows.setdefault(key, len(self.rows) + 1)) == len(self.tables.values):
            if row > MOST_STIMULI:
                raise ValueError(
                    f"a table of values cannot hold over {MOST_STIMULI:,} different observations."
                )
            both = zip(self.tables[:3], self._blank_tables(row), strict=False)
            self.tables = Tables._make([*map(np.concatenate, both), self.tables.counts])
        return row

    def start_episode(self) -> None:
        start_episode(self.tables)

    def choose(self, observation: np.ndarray) -> int:
        self._stimulus = self._row(int(self._keys(observation[None])[0]))
        preferences = np.empty(self.actions)
        respond(self.tables, self._parameters, self._stimulus, preferences)
        return self.draw_action(preferences)

    def reinforce(self, reward: float, scored: bool) -> None:
        if scored:
            given = self._stimulus, self.decision.action, reward
            self.decision.prediction_error = reinforce(self.tables, self._parameters, *given)

    def lead(self, steps: Steps, nudges: np.ndarray) -> np.ndarray:
        if not intact(self).lead:
            return super().lead(steps, nudges)
        keys, places = np.unique(self._keys(steps.observations), return_inverse=True)
        stimuli = np.array([self._row(key) for key in keys.tolist()])[places]
        given = stimuli, steps.episode_starts, steps.targets, nudges
        preferences, self.prediction_errors = lead(self.tables, self._parameters, *given)
        return preferences

    def _values(self, steps: np.ndarray) -> np.ndarray:
        rows = [self.rows.get(key, UNSEEN) for key in self._keys(steps.reshape(-1, self.channels)).tolist()]
        return self.tables.values[np.reshape(rows, steps.shape[:2])]

    def preferences(self, steps: np.ndarray, memory: Memory) -> tuple[np.ndarray, Memory]:
        """A test has no feedback to hold in working memory, so the values alone decide."""
        return self.settings.inverse_temperature * self._values(steps), memory

    def read_layers(self, steps: np.ndarray, memory: Memory) -> Layers:
        return {"values": self._values(steps)}

    def state_dict(self) -> dict[str, Any]:
        tables = {name: table.copy() for name, table in self.tables._asdict().items()}
        return tables | {"keys": np.array(list(self.rows), np.uint64)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rows = {key: row for row, key in enumerate(state["keys"].tolist(), 1)}
        self.tables = self._blank_tables(max(len(state["values"]), len(self.rows) + 1))
        restore(self.tables._asdict(), state)


class Rlwm(QLearning):
    """Working memory learns in one trial, fades, and is spread over the stimuli of the episode so far."""

    Settings = RlwmSettings
    search: ClassVar = {**QLearning.search, "reliance": "0.0..1.0"}
    fitted: ClassVar = {
        **QLearning.fitted,
        "reliance": "0.0..1.0",
        "capacity": "2.0..6.0",
        "decay": "0.0..1.0",
    }
