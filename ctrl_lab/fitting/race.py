"""Choices with their times, from a race of one diffusion for each action (Tillman, Van Zandt and Logan 2020).

A diffusion has unit noise, and its drift rises with the agent's probability of its action. The first to reach
the threshold gives the response. Conflict between the actions raises that threshold (Frank 2006).
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr, erfcx, ndtr

PREFIX = "race_"
SHAPE = 3  # of the log-logistic distribution of stray times
TINY = 1e-9


class Race(NamedTuple):
    """Each is a number, or a column with one row for each of several races."""

    drift: Any = 1.0
    """Of an action with probability 0."""
    gain: Any = 3.0
    """What a probability of 1 adds to it."""
    threshold: Any = 1.5
    conflict: Any = 0.3
    """The share by which the threshold rises when all actions are equally likely."""
    delay: Any = 0.2
    """The seconds that seeing and pressing take."""
    stray: Any = 0.02
    """The share of responses that are guesses, at any time."""

    @classmethod
    def among(cls, values: dict[str, Any]) -> Race:
        return cls(**{name: values[PREFIX + name] for name in cls._fields if PREFIX + name in values})

    @property
    def typical_time(self) -> Any:
        return self.delay + (self.threshold + TINY) / (self.drift + self.gain + TINY)


RANGES = Race("0.0..8.0", "0.0..12.0", "0.0..6.0", "0.0..2.0", "0.003..1.0", "0.001..0.3")
LIMITS = Race((0, 1000), (0, 1000), (0, 1000), (0, 1000), (0, 1000), (0, 1))


def thresholds(race: Race, probabilities: np.ndarray) -> np.ndarray:
    """Conflict is the entropy of the probabilities, as a share of the most that it can be."""
    conflict = entr(probabilities).sum(axis=-1) / np.log(max(probabilities.shape[-1], 2))
    return TINY + race.threshold * (1 + race.conflict * conflict)


def log_density(race: Race, probabilities: np.ndarray, choices: np.ndarray, times: np.ndarray) -> np.ndarray:
    """For each trial, of that choice at that time. `probabilities` has the shape (trials, actions)."""
    trials, actions = np.arange(len(choices)), probabilities.shape[1]
    threshold = thresholds(race, probabilities)
    spent = np.maximum(times - race.delay, TINY)
    total = _log_arrival(race.drift + race.gain * probabilities[trials, choices], threshold, spent)
    for shift in range(1, actions):
        drift = race.drift + race.gain * probabilities[trials, (choices + shift) % actions]
        total += _log_not_yet(drift, threshold, spent)
    odds = (times / race.typical_time) ** SHAPE
    guess = np.log(SHAPE * odds / times / actions) - 2 * np.log1p(odds)
    with np.errstate(divide="ignore"):
        return np.logaddexp(np.log1p(-race.stray) + total, np.log(race.stray) + guess)


def _log_arrival(drift: Any, threshold: Any, time: Any) -> np.ndarray:
    """The Wald density."""
    return np.log(threshold / time / np.sqrt(2 * np.pi * time)) - (threshold - drift * time) ** 2 / (2 * time)


def _log_not_yet(drift: Any, threshold: Any, time: Any) -> np.ndarray:
    """One minus the Wald distribution function."""
    root = np.sqrt(time)
    below, above = (threshold - drift * time) / root, (threshold + drift * time) / root
    # This is exp(2 a v) Φ(-above), in a form that does not overflow.
    returned = np.exp(-(below**2) / 2) * erfcx(above / np.sqrt(2)) / 2
    return np.log(np.maximum(ndtr(below) - returned, 1e-300))


def run(race: Race, probabilities: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A choice and a time for each trial. Which random numbers a trial gets depends on no probability."""
    trials, actions = probabilities.shape
    threshold = thresholds(race, probabilities)[:, None]
    arrivals = race.delay + rng.wald(
        threshold / (TINY + race.drift + race.gain * probabilities), threshold**2
    )
    strays, guesses = rng.random(trials) < race.stray, rng.integers(actions, size=trials)
    stray_times = race.typical_time * np.exp(rng.logistic(size=trials) / SHAPE)
    choices = np.where(strays, guesses, arrivals.argmin(axis=1))
    return choices, np.where(strays, stray_times, arrivals.min(axis=1))
