"""`pfc-learned`: a gated network that finds its own cues. docs/pfc-learned.md has the equations."""

from copy import deepcopy
from typing import Any, ClassVar, Literal, NamedTuple

import gymnasium as gym
import numpy as np
from pydantic import Field
from scipy.special import expit

from agents.archive import restore
from agents.base import Layers, Memory, Settings
from agents.layers import as_layers
from agents.supervised import pools, stripes
from agents.supervised.base import Supervised
from ctrl_envs import Steps

MOST_NUMBERS = 2**26  # in weights and traces: 537 MB


class PfcLearnedSettings(Settings):
    gate_learning: Literal["both", "hebbian", "error", "off"] = "both"
    """Which gates learn: the Hebbian one between pools, the error-driven ones within a pool, both or none."""
    hidden_size: int = Field(64, ge=1, le=8192)
    """The number of hidden units in each pool."""
    pools: int = Field(8, ge=1, le=64)
    """The number of pools of hidden units. One is open at a time."""
    learning_rate: float = Field(0.03, gt=0, le=10)
    """The step size of the hidden and output weights."""
    gate_rate: float = Field(1.0, ge=0, le=100)
    """The step size of the weights by which working memory gates each hidden unit."""
    write_rate: float = Field(0.5, ge=0, le=100)
    """The step size of the weights that decide what working memory takes in."""
    selectivity: float = Field(5.0, gt=1, le=1e6)
    """A channel shuts a pool in which it has been more than this many times rarer than in another."""
    familiarity: int = Field(4, ge=1, le=1_000_000)
    """How often all that is known must have been seen before something new can open an unused pool."""


class Gates(NamedTuple):
    """What each channel does to the gates, for the pools in use. Stripe 0 starts slow, and 1 fast."""

    shuts: np.ndarray
    """Of shape (pools, channels): whether the channel, when lit, shuts the pool."""
    writes: np.ndarray
    """Of shape (pools, stripes, channels): the share of the stripe that the channel alone overwrites."""
    modulates: np.ndarray
    """Of shape (pools, stripes, channels): the root mean square of its weights onto the units' gates."""


class PfcLearned(Supervised):
    """Hebbian counts choose a pool of hidden units, and a working memory learned from errors gates them.

    It sees observations, episode starts and targets, and nothing of the task's layout.
    """

    Settings = PfcLearnedSettings
    search: ClassVar = {"learning_rate": "0.01..0.2", "gate_rate": "0.3..5", "write_rate": "0.1..3"}
    changeable = ("learning_rate", "gate_rate", "write_rate", "selectivity", "familiarity")
    update_responds = True

    def __init__(self, env: gym.Env, seed: int = 0, **settings: Any) -> None:
        super().__init__(env, seed, **settings)
        chosen, channels, count = self.settings, self.channels, len(stripes.STRIPES)
        available = chosen.pools if chosen.gate_learning in ("both", "hebbian") else 1
        numbers = (channels + 1) * (count * channels + available * (count + 1) * chosen.hidden_size)
        if numbers > MOST_NUMBERS:
            raise ValueError(
                f"pfc-learned allows {MOST_NUMBERS:,} weights and traces, but {channels:,} channels and "
                f"{available} pools of {chosen.hidden_size:,} units need {numbers:,}. "
                "Use a smaller task, hidden_size or pools."
            )
        self.weights = stripes.initial_weights(
            self.rng, available, channels, chosen.hidden_size, self.actions
        )
        self.counts = np.zeros((available, channels, 2), np.int64)
        self.traces = np.zeros((count, channels, channels + 1))
        self.pool, self.held = self.blank_memory(1)

    @property
    def rates(self) -> stripes.Rates:
        chosen = self.settings
        if chosen.gate_learning in ("both", "error"):
            return stripes.Rates(chosen.learning_rate, chosen.gate_rate, chosen.write_rate)
        return stripes.Rates(chosen.learning_rate, 0.0, 0.0)

    def gates(self) -> Gates:
        """Which channels have come to drive the gates, in the order in which the agent sees them."""
        used = pools.pools_in_use(self.counts)
        inhibition = [
            [pools.inhibition(self.counts, pool, channel, 1) for channel in range(self.channels)]
            for pool in range(used)
        ]
        write = self.weights.write[:used]
        return Gates(
            shuts=np.array(inhibition) > self.settings.selectivity,
            writes=expit(write[..., :-1] + write[..., -1:]),
            modulates=np.sqrt(np.mean(self.weights.gate[:used] ** 2, axis=-1)),
        )

    # Training

    def update(self, steps: Steps) -> np.ndarray:
        observations, targets, _, _, episode_starts = steps
        if targets.max() >= self.actions:
            raise ValueError(f"target {targets.max()} is not one of the {self.actions} actions.")
        observations = self._checked(observations)
        opened = self._open_pools(self.counts, observations, episode_starts)
        cleared = episode_starts | _switches(self.pool, opened)
        self.pool[0] = opened[-1]
        inputs = (observations, opened, cleared, targets.astype(np.int64))
        return stripes.learn(self.weights, self.held[0], self.traces, *inputs, self.rates)

    def choose(self, observation: np.ndarray) -> int:
        """Unlike in a test, a novel stimulus opens a new pool before the response."""
        step, episode_start = self._checked(observation[None]), self.cursor.episode_start
        opened = self._open_pools(self.counts.copy(), step, np.array([episode_start]))
        cleared = episode_start | (opened != self.pool)
        logits = stripes.follow(self.weights, self.held.copy(), step[None], opened[None], cleared[None])
        self.decision.preferences = logits[0, 0]
        return int(logits.argmax())

    def _open_pools(self, counts: np.ndarray, observations: np.ndarray, starts: np.ndarray) -> np.ndarray:
        thresholds = (self.settings.selectivity, self.settings.familiarity)
        return pools.learn(counts, self.pool[0], observations, starts.copy(), *thresholds)

    def _checked(self, observations: np.ndarray) -> np.ndarray:
        """Compiled code checks no bounds, and compiles again for each new type of array."""
        if observations.shape[-1] != self.channels:
            raise ValueError(
                f"expected observations of {self.channels} channels, not shape {observations.shape}."
            )
        return np.array(observations, np.float32, order="C")

    # Responding

    def blank_memory(self, count: int) -> Memory:
        """The open pool, and what the stripes hold."""
        return np.full(count, pools.NONE, np.int64), np.zeros((count, len(stripes.STRIPES), self.channels))

    def preferences(self, steps: np.ndarray, memory: Memory) -> tuple[np.ndarray, Memory]:
        (pool, held), steps = memory, self._checked(steps)
        if not np.isin(pool, range(pools.NONE, len(self.counts))).all():
            raise ValueError("state must be what this agent's predict last returned.")
        opened = pools.follow(self.counts, pool, steps, self.settings.selectivity)
        logits = stripes.follow(self.weights, held, steps, opened, _switches(pool[:, None], opened))
        pool[:] = opened[:, -1]
        return logits, memory

    def read_layers(self, steps: np.ndarray, memory: Memory) -> Layers:
        activity, rows = stripes.new_activity(self.weights), []
        for episode, pool, held in zip(steps, *(part[:, None] for part in memory), strict=True):
            for observation in episode:
                self.preferences(observation[None, None], (pool, held))
                activity.stimulus[:-1] = observation
                stripes.forward(stripes.of_pool(self.weights, pool[0]), held[0], activity)
                rows.append([np.eye(len(self.counts))[pool[0]], held.flatten(), *map(np.copy, activity[1:])])
        names = "pool", "stripes", "hidden", "gates", "logits"
        return as_layers(names, rows, steps)

    # State

    def state_dict(self) -> dict[str, Any]:
        return deepcopy({"weights": self.weights._asdict(), **self._tables()})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restore(self.weights._asdict(), state["weights"])
        restore(self._tables(), state)
        if not pools.NONE <= self.pool[0] < len(self.counts):
            raise ValueError(f"the saved pool {self.pool[0]} is not one of the agent's {len(self.counts)}.")

    def _tables(self) -> dict[str, np.ndarray]:
        return {"counts": self.counts, "traces": self.traces, "pool": self.pool, "held": self.held}


def _switches(before: np.ndarray, opened: np.ndarray) -> np.ndarray:
    """The steps on which another pool opens. It starts with empty stripes."""
    return opened != np.concatenate([before, opened[..., :-1]], axis=-1)
