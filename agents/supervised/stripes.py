"""The network inside each pool of `pfc-learned`: two stripes of working memory that gate its hidden units.

Equations are numbered as in docs/pfc-learned.md. The last cell of `stimulus` is always 1, for the biases.
"""

from typing import NamedTuple

import numpy as np

from agents.compiling import compiled

STRIPES = ("slow", "fast")
WRITE_BIASES = (-2.0, 2.0)
HIDDEN_BIAS = 0.5
FAINTEST = 1e-8  # a stripe drops anything fainter, which keeps it sparse


class Weights(NamedTuple):
    """Each array has a leading axis of pools, except in what `of_pool` returns."""

    write: np.ndarray  # [stripe, channel + 1]
    gate: np.ndarray  # [stripe, channel, unit]
    hidden: np.ndarray  # [channel + 1, unit]
    output: np.ndarray  # [action, unit]


class Rates(NamedTuple):
    network: float
    gate: float
    write: float


class Activity(NamedTuple):
    stimulus: np.ndarray  # [channel + 1]
    hidden: np.ndarray  # [unit]
    gates: np.ndarray  # [unit]
    logits: np.ndarray  # [action]


def initial_weights(rng: np.random.Generator, pools: int, channels: int, units: int, actions: int) -> Weights:
    """No gate starts out treating one channel differently from another."""
    write = np.zeros((pools, len(STRIPES), channels + 1))
    hidden, output = np.split(rng.uniform(-1, 1, (pools, channels + 1 + actions, units)), [channels + 1], 1)
    write[:, :, -1], hidden[:, -1] = WRITE_BIASES, HIDDEN_BIAS
    gate = np.zeros((pools, len(STRIPES), channels, units))
    return Weights(write, gate, hidden.copy(), output * 2 / units**0.5)


@compiled
def of_pool(weights: Weights, pool: int) -> Weights:
    return Weights(weights.write[pool], weights.gate[pool], weights.hidden[pool], weights.output[pool])


@compiled
def new_activity(weights: Weights) -> Activity:
    _, cells, units = weights.hidden.shape
    return Activity(np.ones(cells), np.zeros(units), np.zeros(units), np.zeros(weights.output.shape[1]))


@compiled
def logistic(drive: float) -> float:
    return 1 / (1 + np.exp(-drive))


@compiled
def dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for cell in range(len(left)):
        total += left[cell] * right[cell]
    return total


@compiled
def add(target: np.ndarray, source: np.ndarray, factor: float) -> None:
    if factor != 0:
        for cell in range(len(source)):
            target[cell] += factor * source[cell]


@compiled
def show(stimulus: np.ndarray, observation: np.ndarray) -> None:
    for channel in range(len(observation)):
        stimulus[channel] = observation[channel]


@compiled
def store(write: np.ndarray, held: np.ndarray, stimulus: np.ndarray) -> None:
    """Equation 5: w = σ(θ · x), and m ← m + w (x - m)."""
    for stripe in range(len(held)):
        opening = logistic(dot(write[stripe], stimulus))
        for channel in range(held.shape[1]):
            level = held[stripe, channel] + opening * (stimulus[channel] - held[stripe, channel])
            held[stripe, channel] = 0.0 if abs(level) < FAINTEST else level


@compiled
def update_trace(write: np.ndarray, held: np.ndarray, stimulus: np.ndarray, traces: np.ndarray) -> None:
    """Equation 7: e_ij ← (1 - w) (e_ij + w (x_i - m_i) x_j), which is ∂m_i/∂θ_j once `store` has run."""
    for stripe in range(len(held)):
        opening = logistic(dot(write[stripe], stimulus))
        for channel in range(held.shape[1]):
            level, trace = held[stripe, channel], traces[stripe, channel]
            if level != 0 or stimulus[channel] != 0:
                change = opening * (stimulus[channel] - level)
                for cell in range(len(trace)):
                    earlier = trace[cell] if level != 0 else 0.0  # a trace ends with its memory
                    trace[cell] = (1 - opening) * (earlier + change * stimulus[cell])


@compiled
def forward(weights: Weights, held: np.ndarray, activity: Activity) -> None:
    """Equation 6: h = relu(W x), g = 2 σ(V m), and logits = U (g h)."""
    stimulus, hidden, gates, logits = activity
    hidden[:] = gates[:] = logits[:] = 0
    for cell in range(len(stimulus)):
        add(hidden, weights.hidden[cell], stimulus[cell])
    for stripe in range(len(held)):
        for channel in range(held.shape[1]):
            add(gates, weights.gate[stripe, channel], held[stripe, channel])
    for unit in range(len(hidden)):
        hidden[unit], gates[unit] = max(hidden[unit], 0.0), 2 * logistic(gates[unit])
        add(logits, weights.output[:, unit], gates[unit] * hidden[unit])


@compiled
def output_errors(logits: np.ndarray, target: int) -> np.ndarray:
    """The one-hot target less the softmax."""
    errors = np.exp(logits - logits.max())
    errors *= -1 / errors.sum()
    errors[target] += 1
    return errors


@compiled
def sgd_step(
    weights: Weights, held: np.ndarray, traces: np.ndarray, activity: Activity, target: int, rates: Rates
) -> None:
    """Equation 8: one step down the gradient of this trial's cross entropy.

    With the output errors d, the hidden errors are a = (Uᵀ d) g where h > 0, and the gates' are
    b = a h (1 - g / 2). Then ΔU ∝ d (g h), ΔW ∝ a x, ΔV ∝ b m, and Δθ_j ∝ Σ_i (V_i · b) e_ij.
    """
    stimulus, hidden, gates, logits = activity
    errors = output_errors(logits, target)
    hidden_errors, gate_errors = np.zeros(len(hidden)), np.zeros(len(hidden))
    for unit in range(len(hidden)):
        if hidden[unit] > 0:
            hidden_errors[unit] = dot(errors, weights.output[:, unit]) * gates[unit]
            gate_errors[unit] = hidden_errors[unit] * hidden[unit] * (1 - gates[unit] / 2)
            add(weights.output[:, unit], errors, rates.network * gates[unit] * hidden[unit])
    for cell in range(len(stimulus)):
        add(weights.hidden[cell], hidden_errors, rates.network * stimulus[cell])
    for stripe in range(len(held)):
        for channel in range(held.shape[1]):
            if held[stripe, channel] != 0:
                gate = weights.gate[stripe, channel]
                add(weights.write[stripe], traces[stripe, channel], rates.write * dot(gate, gate_errors))
                add(gate, gate_errors, rates.gate * held[stripe, channel])


@compiled
def learn(
    weights: Weights,
    held: np.ndarray,
    traces: np.ndarray,
    observations: np.ndarray,
    pools: np.ndarray,
    cleared: np.ndarray,
    targets: np.ndarray,
    rates: Rates,
) -> np.ndarray:
    """Train each step's open pool on it. Returns each step's logits, from before its target."""
    activity, logits = new_activity(weights), np.zeros((len(targets), weights.output.shape[1]))
    for step in range(len(targets)):
        if cleared[step]:
            held[:] = 0
        own = of_pool(weights, pools[step])
        show(activity.stimulus, observations[step])
        update_trace(own.write, held, activity.stimulus, traces)
        store(own.write, held, activity.stimulus)
        forward(own, held, activity)
        add(logits[step], activity.logits, 1.0)
        if targets[step] >= 0:
            sgd_step(own, held, traces, activity, targets[step], rates)
    return logits


@compiled
def follow(
    weights: Weights, held: np.ndarray, episodes: np.ndarray, pools: np.ndarray, cleared: np.ndarray
) -> np.ndarray:
    """The logits on each step of each episode, without learning. `held` has a row for each episode."""
    activity = new_activity(weights)
    logits = np.zeros((*pools.shape, len(activity.logits)))
    for row in range(len(episodes)):
        for step in range(episodes.shape[1]):
            if cleared[row, step]:
                held[row] = 0
            own = of_pool(weights, pools[row, step])
            show(activity.stimulus, episodes[row, step])
            store(own.write, held[row], activity.stimulus)
            forward(own, held[row], activity)
            add(logits[row, step], activity.logits, 1.0)
    return logits
