"""The most probable values within ranges, and how certain they are.

Each value has a Beta(2, 2) prior over its range. It weighs about as much as two choices, and keeps a value
off the ends of its range where the choices say little about it. The search works on the logit of a value's
place in its range, and draws no random numbers. It asks for many points at once, which can train as a stack.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit
from scipy.stats import qmc

from ctrl_lab.tuning.space import Range, Space

Values = dict[str, Any]
Nats = Callable[[list[Values]], np.ndarray]
"""For each candidate, the negative log likelihood of each trial."""
SAMPLES_EACH, MOST_STEPS, MOST_SCANS = 8, 60, 3
NUDGE, SPAN, SHORTEST_STEP, LONGEST_STEP, SAME_PLACE = 2e-4, 0.02, 0.01, 1.5, 0.3  # in logits
NEGLIGIBLE = 0.01  # nats
SCAN = logit(np.linspace(0.06, 0.94, 7))
Z = 1.96


class Estimate(NamedTuple):
    values: Values
    intervals: dict[str, tuple[float, float]]
    """95% of the posterior, for each value that has a continuous range."""


def best_estimate(space: Space, nats: Nats, effort: int = 1) -> Estimate:
    """Sample the ranges, descend from the best samples, and then scan each range for a better valley."""
    if not space:
        return Estimate({}, {})
    problem, size = Problem(space, nats), len(space)
    samples = _samples(size, effort * SAMPLES_EACH * size)
    losses = problem.losses(samples)[0]
    if not np.isfinite(losses).any():
        raise FloatingPointError("the agent diverged at every setting that was tried.")
    best = problem.descend(samples[losses.argsort()[: effort * (1 + size // 3)]])
    for _ in range(MOST_SCANS):
        lines, losses = problem.scan(best.point)
        if losses.min() > best.loss - NEGLIGIBLE:
            break
        best = problem.descend(lines[[losses.argmin()]])
    return problem.estimate(best, lines, losses)


def nearest_estimate(space: Space, nats: Nats, start: Values) -> Estimate:
    """Descend from given values."""
    if not space:
        return Estimate({}, {})
    problem = Problem(space, nats)
    places = np.array([one.place_of(start[name]) for name, one in space.items()])
    best = problem.descend(logit(np.nan_to_num([places], nan=0.5).clip(0.02, 0.98)))
    return problem.estimate(best, *problem.scan(best.point))


@cache
def _samples(size: int, count: int) -> np.ndarray:
    points = qmc.Sobol(size, scramble=False).random_base2((count - 1).bit_length())
    return logit(points + 0.5 / len(points))


@dataclass
class Descent:
    point: np.ndarray
    loss: float = np.inf
    step: np.ndarray | float = 0.0
    """Where it will look next."""


class Problem:
    def __init__(self, space: Space, nats: Nats) -> None:
        self.space, self.nats = space, nats
        self.smooth = np.array([isinstance(one, Range) and not one.whole for one in space.values()])
        self.axes = np.eye(len(space))[self.smooth]

    def values(self, point: np.ndarray) -> Values:
        places = zip(self.space.items(), expit(point).tolist(), self.smooth, strict=True)
        return {name: one.exactly_at(at) if smooth else one.at(at) for (name, one), at, smooth in places}  # type: ignore[union-attr]

    def losses(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's nats with the prior's, and those of each trial."""
        each = self.nats(list(map(self.values, points)))
        prior = -np.log(4 * expit(points) * expit(-points))[:, self.smooth].sum(axis=1)
        return np.nan_to_num(each.sum(axis=1) + prior, nan=np.inf, posinf=np.inf), each

    def slope_and_curvature(self, point: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From each trial's slopes, whose outer products estimate the curvature (Berndt et al. 1974)."""
        places, scores = expit(point[self.smooth]), np.nan_to_num(scores, posinf=0, neginf=0)
        return scores.sum(axis=1) + 2 * places - 1, scores @ scores.T + np.diag(2 * places * (1 - places))

    def descend(self, starts: np.ndarray) -> Descent:
        """Newton's steps from all the starts side by side. A step that fails is tried again shorter."""
        every = going = [Descent(start) for start in starts]
        around = np.vstack([np.zeros(len(self.space)), NUDGE * self.axes])
        for _ in range(MOST_STEPS):
            losses, each = self.losses(np.vstack([one.point + one.step + around for one in going]))
            pieces = zip(going, losses[:: len(around)], np.split(each, len(going)), strict=True)
            going = [one for one, loss, own in pieces if self._move(one, loss, own)]
            going = [one for one in going if not any(_has_joined(one, other) for other in every)]
            if not going:
                break
        return min(every, key=lambda one: one.loss)

    def _move(self, one: Descent, loss: float, each: np.ndarray) -> bool:
        """Returns whether to go on."""
        if not loss < one.loss:
            one.step = one.step / 3
            return bool(np.abs(one.step).max() > SHORTEST_STEP)
        one.point, one.loss = one.point + one.step, loss
        slope, curvature = self.slope_and_curvature(one.point, (each[1:] - each[0]) / NUDGE)
        step = -np.linalg.solve(curvature, slope)
        one.step = step @ self.axes / max(1, np.abs(step).max(initial=0) / LONGEST_STEP)
        return bool(-step @ slope / 2 > NEGLIGIBLE)

    def scan(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points along the whole of each range, with the other values held, and their losses."""
        lines = np.array([np.where(axis, place, point) for axis in np.eye(len(point)) for place in SCAN])
        return lines, self.losses(lines)[0]

    def estimate(self, best: Descent, lines: np.ndarray, losses: np.ndarray) -> Estimate:
        """Laplace's intervals, widened to any scanned point that fits as well, as on a rough likelihood."""
        point = best.point
        if not self.smooth.any():
            return Estimate(self.values(point), {})
        above, below = np.split(self.losses(point + SPAN * np.vstack([self.axes, -self.axes]))[1], 2)
        _, curvature = self.slope_and_curvature(point, (above - below) / (2 * SPAN))
        reach = Z * np.sqrt(np.linalg.inv(curvature).diagonal()) @ self.axes
        within = np.vstack([point - reach, point + reach, lines[losses < best.loss + Z**2 / 2]])
        low, high = self.values(within.min(axis=0)), self.values(within.max(axis=0))
        ends = {name: (low[name], high[name]) for name in compress(self.space, self.smooth)}
        return Estimate(self.values(point), ends)


def _has_joined(one: Descent, other: Descent) -> bool:
    return other.loss < one.loss and np.abs(one.point - other.point).max() < SAME_PLACE
