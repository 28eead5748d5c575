"""The most probable settings, given the odd-numbered trials.

Each setting has a Beta(2, 2) prior over its range. It weighs about as much as two choices,
and keeps a setting off the ends of its range where the choices say little about it.

Differential evolution searches the agent's settings, and each generation trains as one stack. The lapse
rate and the temperature need no training, so L-BFGS finds the best ones for each candidate.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.optimize import differential_evolution, minimize
from scipy.stats import qmc

from agents.layers import softmax
from ctrl_lab.fitting.model import Model, chances
from ctrl_lab.fitting.people import Person
from ctrl_lab.tuning.space import values_at

Values = dict[str, Any]
Scored = tuple[float, Values]  # the nats of all choices, with the lapse rate and temperature that give it
DIVERGED = 1e12


def generations(model: Model) -> int:
    return max(1, 4 * len(model.space))


def surprise(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The prior's nats at these places along a range, from 0 to 1, and their derivatives."""
    density = np.maximum(4 * places * (1 - places), 1e-9)
    return -np.log(density), (8 * places - 4) / density


def best_values(model: Model, score: Callable[[list[Values]], Sequence[Scored]], seed: int) -> Values:
    """`score` takes a generation of candidates."""
    seen: list[Scored] = []

    def losses(points: np.ndarray) -> np.ndarray:
        candidates = [values_at(model.space, point) for point in points.T]
        scores = score(candidates)
        prior = surprise(points)[0].sum(axis=0)
        scores = [(loss + own, choice) for (loss, choice), own in zip(scores, prior, strict=True)]
        seen.extend(
            (loss, values | choice) for values, (loss, choice) in zip(candidates, scores, strict=True)
        )
        return np.array([loss for loss, _ in scores])

    if size := len(model.space):
        first = qmc.LatinHypercube(size, rng=seed).random(2 + 5 * size)
        keys = {"maxiter": generations(model) - 1, "tol": 1e-4, "polish": False, "updating": "deferred"}
        differential_evolution(losses, [(0, 1)] * size, init=first, vectorized=True, rng=seed, **keys)
    else:
        losses(np.empty((0, 1)))
    loss, values = min(seen, key=lambda scored: scored[0])
    if loss >= DIVERGED:
        raise ValueError(f"{model.name} diverged at every setting that was tried.")
    return values


def training_logits(
    model: Model, seeds: Sequence[int], candidates: list[Values], person: Person
) -> np.ndarray:
    """Of shape (candidates, seeds, odd-numbered choices, actions), less the logit of the choice."""
    runs = [(values, seed) for values in candidates for seed in seeds]
    logits = model.logits(person, runs)[:, person.answered(1)]
    logits -= np.take_along_axis(logits, person.choices[None, person.answered(1), None], axis=2)
    return logits.reshape(len(candidates), len(seeds), *logits.shape[1:]).astype(np.float32)


def best_choice_rule(model: Model, margins: np.ndarray) -> Scored:
    """For one candidate's `training_logits`."""
    (lapses, temperatures), guess = model.choice.values(), 1 / margins.shape[-1]
    if not np.isfinite(margins).all():
        return DIVERGED, {"lapse": lapses[0], "temperature": temperatures[0]}

    @lru_cache(1)
    def without_lapses(log_temperature: float) -> tuple[np.ndarray, np.ndarray]:
        """Each choice's probability, and its derivative."""
        scaled = margins * np.exp(-log_temperature)
        own = np.exp(-np.logaddexp.reduce(scaled, axis=-1))
        return own.mean(axis=0), (own * (softmax(scaled) * scaled).sum(axis=-1)).mean(axis=0)

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        lapse, (shares, slopes) = point[0], without_lapses(point[1])
        chance = np.maximum(lapse * guess + (1 - lapse) * shares, 1e-300)
        prior, prior_slopes = surprise((point - lows) / spans)
        gradient = np.array([((shares - guess) / chance).sum(), ((lapse - 1) * slopes / chance).sum()])
        return prior[free].sum() - np.log(chance).sum(), gradient + free * prior_slopes / spans

    lows, highs = np.transpose([lapses, np.log(temperatures)])
    free = lows < highs
    spans = np.where(free, highs - lows, 1)
    bounds = [(a + (b - a) * 1e-4, b - (b - a) * 1e-4) for a, b in zip(lows, highs, strict=True)]
    found = minimize(loss, (lows + highs) / 2, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-5)
    return float(found.fun), {"lapse": float(found.x[0]), "temperature": float(np.exp(found.x[1]))}


def fit_person(model: Model, seeds: Sequence[int], person: Person) -> Values:
    def score(candidates: list[Values]) -> list[Scored]:
        return [best_choice_rule(model, own) for own in training_logits(model, seeds, candidates, person)]

    return best_values(model, score, seeds[0])


def losses_of(model: Model, seeds: Sequence[int], person: Person, values: Values) -> dict[str, float]:
    logits = model.logits(person, [(values, seed) for seed in seeds])
    nats = -np.log(chances(logits, person.choices, values["lapse"], values["temperature"]))
    return {"held_out_loss": nats[person.answered(0)].mean(), "fitted_loss": nats[person.answered(1)].mean()}
