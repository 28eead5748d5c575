"""How a layer arranges conditions: the stimuli to show it, the distances between them, and a map."""

from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from scipy.sparse.linalg import eigsh
from scipy.spatial.distance import pdist, squareform

from ctrl_envs import UNSCORED, TaskEnv, batches

FEW_CONDITIONS, MAX_CONDITIONS = 200, 5000


def stimuli(env: str, seed: int = 0, **options: Any) -> tuple[np.ndarray, pd.DataFrame]:
    """The observations of one pass through the test, and a table that describes each step.

    A task that reacts shows what follows correct responses. `options` are those of `gym.make`.
    """
    options = {"split": "test"} | options
    if not isinstance(core := gym.make(env, **options).unwrapped, TaskEnv):
        raise ValueError(f"{env} is no task of this suite.")
    core.reset(seed=seed)
    task, trials = core.task, int((core.sync().chunk.targets[0] != UNSCORED).sum())
    steps = next(batches(env, trials, seed=seed, **options))
    table = {
        "episode_start": steps.episode_starts,
        "context": np.array(task.contexts)[steps.contexts],
        "type": np.where(steps.targets == UNSCORED, "", task.trial_types(steps.observations, steps.contexts)),
        "target": steps.targets,
    }
    return steps.observations, pd.DataFrame(table | task.stimulus_features(steps.observations))


def distance_matrix(activity: Any, conditions: Any, metric: str = "euclidean") -> pd.DataFrame:
    """The distances between the mean patterns of conditions, in sorted order.

    Args:
        activity: One layer, of shape (steps, units).
        conditions: A label for each step, or a table whose columns together are the label.
        metric: Any of `scipy.spatial.distance.pdist`, such as "correlation".
    """
    if isinstance(activity, dict):
        raise ValueError(f"choose one of the layers: {', '.join(activity)}.")
    activity = np.asarray(activity, float)
    labels = (
        pd.MultiIndex.from_frame(conditions) if isinstance(conditions, pd.DataFrame) else pd.Index(conditions)
    )
    if activity.ndim != 2 or len(activity) != len(labels):
        raise ValueError(
            f"{len(labels)} labels need a layer of shape ({len(labels)}, units), not {activity.shape}."
        )
    codes, names = labels.factorize(sort=True)
    if (codes < 0).any() or len(names) > MAX_CONDITIONS:
        raise ValueError(
            f"every step needs a label, and there may be up to {MAX_CONDITIONS:,} different ones."
        )
    counts = np.bincount(codes)
    means = np.add.reduceat(activity[codes.argsort()], counts.cumsum() - counts) / counts[:, None]
    names.names = labels.names
    return pd.DataFrame(squareform(pdist(means, metric)), names, names)


def flat_map(distances: Any) -> pd.DataFrame:
    """Points in a plane with about those distances, by classical multidimensional scaling."""
    table = pd.DataFrame(distances)
    if not 2 <= len(table) == table.shape[1] or table.isna().to_numpy().any():
        raise ValueError("a map needs a square matrix of two or more conditions, with every distance.")
    products = table.to_numpy(float) ** 2 / -2
    products -= products.mean(axis=0)
    products -= products.mean(axis=1, keepdims=True)
    if len(table) > FEW_CONDITIONS and products.any():  # only two eigenvectors are needed
        values, vectors = eigsh(products, 2, which="LA", rng=0)
    else:
        values, vectors = np.linalg.eigh(products)
    return pd.DataFrame(vectors[:, :-3:-1] * np.sqrt(values[:-3:-1].clip(0)), table.index, ["x", "y"])
