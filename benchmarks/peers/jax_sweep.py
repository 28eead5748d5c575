"""A sweep of `pfc` on blocked SocialHierarchy in JAX: `vmap` over runs, `scan` over updates, on one core.

It has our model and optimiser, and tests after every 512 trials. It stores nothing, and has no early tests.
"""

import importlib
import os
from functools import partial
from typing import Any

import numpy as np

from benchmarks.timing import SEED, Work

os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
jax, jnp, optax = map(importlib.import_module, ("jax", "jax.numpy", "optax"))

RUNS, PROBES, BETWEEN_PROBES = 64, 32, 512
SHAPES = {"embed": (16, 32), "hidden": (64, 128), "output": (128, 2)}
RANKS = np.array(np.divmod(np.arange(16), 4))
GATES = np.eye(2, dtype=np.float32).repeat(64, axis=1)


def _pairs(*gaps: int) -> Any:
    """For each cue, rows of face 1, face 2 and the answer."""
    found = [np.argwhere(np.isin(abs(rank[:, None] - rank), gaps)) for rank in RANKS]
    return jnp.array(
        [np.c_[own, rank[own[:, 1]] > rank[own[:, 0]]] for own, rank in zip(found, RANKS, strict=True)]
    )


def _logits(layers: Any, pairs: Any, cue: Any) -> Any:
    def linear(name: str, inputs: Any) -> Any:
        return inputs @ layers[name][0] + layers[name][1]

    faces = linear("embed", jax.nn.one_hot(pairs[:, :2], 16)).reshape(len(pairs), -1)
    return linear("output", jax.nn.relu(linear("hidden", faces)) * jnp.asarray(GATES)[cue])


def _run(batch_size: int, key: Any) -> Any:
    train, test, adam = _pairs(1), _pairs(2, 3), optax.adam(0.001)
    *keys, order = jax.random.split(key, len(SHAPES) + 1)
    drawn = [
        jax.random.uniform(k, (rows + 1, width), minval=-1) / rows**0.5
        for k, (rows, width) in zip(keys, SHAPES.values(), strict=True)
    ]
    layers = {name: (own[:-1], own[-1]) for name, own in zip(SHAPES, drawn, strict=True)}

    def loss(layers: Any, pairs: Any, cue: Any) -> Any:
        return optax.softmax_cross_entropy_with_integer_labels(
            _logits(layers, pairs, cue), pairs[:, 2]
        ).mean()

    def update(cue: Any, state: Any, rows: Any) -> Any:
        changes, moments = adam.update(jax.grad(loss)(state[0], train[cue, rows], cue), state[1])
        return (optax.apply_updates(state[0], changes), moments), None

    def stretch(state: Any, given: Any) -> Any:
        state, _ = jax.lax.scan(partial(update, given[0]), state, given[1])
        return state, jnp.array(
            [(_logits(state[0], test[c], c).argmax(1) == test[c, :, 2]).mean() for c in (0, 1)]
        )

    rows = jax.random.randint(order, (PROBES, BETWEEN_PROBES // batch_size, batch_size), 0, train.shape[1])
    return jax.lax.scan(stretch, (layers, adam.init(layers)), (jnp.arange(PROBES) * 2 // PROBES, rows))[1]


def _sweep(batch_size: int) -> Work:
    sweep, keys = jax.jit(jax.vmap(partial(_run, batch_size))), jax.random.split(jax.random.key(SEED), RUNS)

    def work() -> int:
        if sweep(keys)[:, -1].mean() < 0.9:
            raise RuntimeError("the JAX sweep has not learned the task.")
        return RUNS

    return work


batch_32, batch_1 = partial(_sweep, 32), partial(_sweep, 1)
