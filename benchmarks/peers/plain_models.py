"""The published models and a fit, as a researcher would write them in numpy, numba and SciPy."""

from typing import Any

import numba
import numpy as np
import pandas as pd
from scipy.optimize import minimize

from benchmarks.timing import SEED, Work


def her(env: Any, trials: int) -> Work:
    n, rng, decays = (
        env.observation_space.shape[0],
        np.random.default_rng(SEED),
        np.array([[0.1], [0.5], [0.99]]),
    )
    weights, gates, levels = (
        [np.zeros((n, 4)), np.zeros((n, n, 4)), np.zeros((n, n, n, 4))],
        np.zeros((3, n, n)),
        np.arange(3),
    )

    def work() -> int:
        shown, traces = env.reset(seed=SEED)[0].argmax(), np.zeros((3, n))
        held = np.full(3, shown)
        for _ in range(trials):
            stores = rng.logistic(size=3) < 35 * (gates[:, shown, shown] - gates[levels, shown, held])
            traces *= decays * ~(stores & (held != shown))[:, None]
            held[stores], traces[:, shown] = shown, 1
            rows = [table[tuple(held[: level + 1])] for level, table in enumerate(weights)]
            modulated = np.cumsum(rows[::-1], axis=0)[::-1]
            action = int((15 * (modulated[0, ::2] - modulated[0, 1::2]) + rng.gumbel(size=2)).argmax())
            observation, reward, *_ = env.step(action)
            error, shown = np.eye(4)[2 * action + (not reward)] - modulated[0], observation.argmax()
            gates[levels, :, held] += 0.1 * traces * (modulated @ error)[:, None]
            for row in rows:
                row += 0.1 * error
        return trials

    return work


def hebbian(observations: np.ndarray, targets: np.ndarray) -> Work:
    rng, inputs = np.random.default_rng(SEED), observations - observations.mean(axis=0)
    first, second = rng.normal(0, 0.01, (inputs.shape[1], 100)), rng.normal(0, 0.1, 100)

    def work() -> int:
        for seen, reward in zip(inputs, np.where(targets < 0, 0, 2 * targets - 1), strict=True):
            hidden = np.maximum(seen @ first + 0.1, 0)
            accepts = 1 / (1 + np.exp(-hidden @ second))
            step = 0.03 * reward * accepts * (1 - accepts)
            first[:] += np.outer(seen, step * second * (hidden > 0))
            second[:] += step * hidden
            drive = seen[:2] @ first[:2]
            first[:2] += 0.05 * drive * (seen[:2, None] - drive * first[:2])
        return int((targets >= 0).sum())

    return work


@numba.njit
def _chances(values: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """RLWM's probability of each response."""
    rate, weight, reliance, capacity, decay, lapse = values
    chances, learned, held = np.empty(len(trials)), np.empty((7, 3)), np.empty((7, 3))
    for at in range(len(trials)):
        trial, size, stimulus, target, response = trials[at]
        if trial == 1:
            learned[:], held[:] = 1 / 3, 1 / 3
        share, slow, fast = (
            reliance * min(1, capacity / size),
            np.exp(50 * learned[stimulus]),
            np.exp(50 * held[stimulus]),
        )
        mixed = share * fast[response] / fast.sum() + (1 - share) * slow[response] / slow.sum()
        chances[at] = lapse / 3 + (1 - lapse) * mixed
        held += decay * (1 / 3 - held)
        reward, gain = (1.0, 1.0) if response == target else (0.0, weight)
        learned[stimulus, response] += gain * rate * (reward - learned[stimulus, response])
        held[stimulus, response] += gain * (reward - held[stimulus, response])
    return chances


def fit_rlwm(data: pd.DataFrame) -> float:
    """Q-learning and RLWM for each person, by L-BFGS from four starts. Returns RLWM's held-out loss."""
    rng, losses = np.random.default_rng(SEED), []
    for _, own in data.groupby("participant"):
        trials = own[["trial", "set_size", "stimulus", "target", "response"]].to_numpy(np.int64)

        def loss(values: np.ndarray, rows: np.ndarray, trials: np.ndarray = trials) -> float:
            return -np.log(_chances(values, trials)[rows]).mean()

        for reliance in 0, 1:
            bounds = np.array([(0.001, 1), (0, 1), (0, reliance), (2, 6), (0, 1), (0.001, 0.5)])
            given = (~own["held_out"].to_numpy(),)
            found = [minimize(loss, rng.uniform(*bounds.T), given, bounds=bounds) for _ in range(4)]
        losses.append(loss(min(found, key=lambda one: one.fun).x, own["held_out"].to_numpy()))
    return float(np.mean(losses))
