"""Equations 1-6 of Hamker (2012), each advanced by one Euler step of 1 ms, and the functions they use.

Each works on the numbers of one cell or synapse, and may use whatever numba compiles, such as `np.tanh`.
Times are in milliseconds. A deviation is a cell's rate minus the mean rate of its layer.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

# Only multiplications and additions are fused. More `fastmath` would make results depend on the vector width.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function into its callers."""
    return numba.njit(forceinline=True, **OPTIONS)(function)


# A bare literal such as 0.5 works too, but turns the arithmetic around it into slower double precision.
single: Any = np.float32
ZERO, HALF, ONE, UNLIMITED = single(0), single(0.5), single(1), single(np.inf)
FLOOR = single(1e-9)  # decays stop here, short of the denormal numbers on which some processors crawl
NEGLIGIBLE = single(1e-18)  # likewise for weights, which become zero below it


@inlined
def relax(value: float, target: float, tau: float) -> float:
    """τ dx/dt + x = target."""
    return value + (target + FLOOR - value) * (ONE / tau)


@inlined
def membrane_potential(potential: float, drive: float, baseline: float, noise: float, tau: float) -> float:
    """Equation 1: τ dm/dt + m = Σ w u + M + ε, where `drive` is Σ w u."""
    return relax(potential, drive + baseline + noise, tau)


@inlined
def hebbian_weight(weight: float, pre: float, post: float, decay: float, tau: float) -> float:
    """Equation 2: η dw/dt = pre · post - decay · w.

    In the paper's general form `pre` is (u - ū)⁺, `post` is v - v̄ and `decay` is α (v - v̄)².
    """
    changed = weight + (pre * post - decay * weight) * (ONE / tau)
    return ZERO if abs(changed) < NEGLIGIBLE else changed


@inlined
def weight_decay(scaling: float, deviation: float) -> float:
    """α (v - v̄)² of equations 2 and 6."""
    return scaling * deviation**2


@inlined
def homeostatic_scaling(scaling: float, activity: float, ceiling: float, gain: float, tau: float) -> float:
    """Equation 3: τ dα/dt + α = K (v - vmax)⁺."""
    return relax(scaling, gain * positive(activity - ceiling), tau)


@inlined
def calcium_trace(calcium: float, pre: float, post: float, tau: float) -> float:
    """Equation 4: η dCa/dt + Ca = pre · post, with η from equation 5."""
    return rise_or_decline(calcium, pre * post, tau)


@inlined
def rise_or_decline(calcium: float, target: float, tau: float) -> float:
    """Equation 5: η is 1 ms while calcium rises, so it reaches its target at once, and `tau` otherwise."""
    return at_least(relax(calcium, target, tau), target)


@inlined
def dopamine_weight(weight: float, dopamine: float, calcium: float, decay: float, tau: float) -> float:
    """Equation 6: η dw/dt = f(DA) Ca - decay · w, where `dopamine` is f(DA) and `decay` is α (v - v̄)²."""
    return weight + (dopamine * calcium - decay * weight) * (ONE / tau)


@inlined
def dopamine_factor(dopamine: float, baseline: float, dip_weight: float) -> float:
    """f(DA) of equation 6: the distance from baseline, times `dip_weight` (φ) below it."""
    error = dopamine - baseline
    return error if error > ZERO else dip_weight * error


@inlined
def firing_rate(potential: float, knee: float) -> float:
    """The transfer function: (m)⁺ up to `knee`, then a sigmoid that levels off 0.5 higher."""
    saturated = knee - HALF + logistic((potential - knee) * HALF)
    return saturated if potential > knee else positive(potential)


@inlined
def logistic(x: float) -> float:
    """1 / (1 + exp(-x)) to within 1e-6, by a Padé approximant of exp(x / 16). `np.exp` does not vectorise."""
    y = clip(x * single(1 / 16), -ONE, ONE)
    even = ONE + y * y * single(1 / 12)
    above, below = (even + HALF * y) ** 16, (even - HALF * y) ** 16
    return above / (above + below)


@inlined
def next_random(bits: np.uint32) -> np.uint32:
    """The next state of Marsaglia's 32-bit xorshift generator."""
    bits = np.uint32(bits ^ (bits << 13))
    bits = np.uint32(bits ^ (bits >> 17))
    return np.uint32(bits ^ (bits << 5))


@inlined
def uniform_noise(bits: np.uint32, amplitude: float) -> float:
    """ε of equation 1: uniform within ± `amplitude`."""
    return single(np.int32(bits)) * (amplitude * single(2.0**-31))


def response_probabilities(rates: np.ndarray) -> np.ndarray:
    """The chance of each action, from the motor cortex. With two it is 0.5 plus the difference in rate."""
    shares = np.maximum(1 / len(rates) + 2 * (rates - rates.sum() / len(rates)), 0)
    return shares / shares.sum()


# These pass NaN on, so that a network that has diverged is noticed.


@inlined
def positive(x: float) -> float:
    return at_least(x, ZERO)


@inlined
def at_least(x: float, limit: float) -> float:
    return limit if x < limit else x


@inlined
def clip(x: float, lowest: float, highest: float) -> float:
    x = at_least(x, lowest)
    return highest if x > highest else x
