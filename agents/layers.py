"""An agent's activity, as named arrays, and the ways from preferences to a choice."""

from collections.abc import Sequence

import numpy as np

Layers = dict[str, np.ndarray]


def as_layers(names: Sequence[str], rows: Sequence[Sequence[np.ndarray]], steps: np.ndarray) -> Layers:
    """From a row for each step of each episode, which holds an array for each name."""
    columns = zip(*rows, strict=True)
    return {name: np.reshape(own, (*steps.shape[:2], -1)) for name, own in zip(names, columns, strict=True)}


def softmax(logits: np.ndarray) -> np.ndarray:
    shares = np.exp(logits - np.maximum.reduce(logits, axis=-1, keepdims=True), dtype=float)
    return shares / np.add.reduce(shares, axis=-1, keepdims=True)


def greedy(preferences: np.ndarray) -> np.ndarray:
    """Probabilities that always give the preferred action."""
    return np.eye(preferences.shape[-1])[preferences.argmax(axis=-1)]


def draw(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An action for each row along the last axis."""
    uniforms = rng.random((*probabilities.shape[:-1], 1))
    return np.add.reduce(np.add.accumulate(probabilities, axis=-1)[..., :-1] <= uniforms, axis=-1)
