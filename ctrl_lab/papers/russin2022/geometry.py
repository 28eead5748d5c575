"""What is stored about a run: its shuffled test, and how its hidden layer arranges the faces."""

from typing import Any

import numpy as np
from scipy.linalg import orthogonal_procrustes

from ctrl_envs import TaskEnv
from ctrl_lab.analysis.representations import distance_matrix, flat_map
from ctrl_lab.planning.conditions import Observer
from ctrl_lab.running.evaluation import TestPass

STAGES = ("before", "after")


class ShuffledTest(Observer):
    def at_end(self, agent: Any) -> dict[str, Any]:
        test = TestPass(TaskEnv(agent.env.task, split="test"), agent.seed)
        _, targets, responses = test.answers(agent)
        return {"shuffled_accuracy": np.mean(responses == targets)}


class Geometry(ShuffledTest):
    def each_probe(self, agent: Any) -> dict[str, float]:
        ranks = agent.env.task.ranks
        return {
            f"{stage}_{name}": float(coefficient)
            for stage, distances in zip(STAGES, _distances(agent), strict=True)
            for name, coefficient in zip(("2d", "1d"), regress(distances, ranks), strict=True)
        }

    def at_end(self, agent: Any) -> dict[str, Any]:
        distances = np.array(_distances(agent), float).round(4)
        return super().at_end(agent) | {"distances": distances, "ranks": agent.env.task.ranks}


def _distances(agent: Any) -> list[np.ndarray]:
    """Before and after control, over every training and test pair, in blocks or shuffled as in training."""
    task, blocked = agent.env.task, len(agent.env.paradigm.curriculum.phases) > 1
    trials = np.argwhere(task.ranks[:, :, None] != task.ranks[:, None])  # cue, face 1, face 2
    trials = trials[np.random.default_rng(agent.seed).permutation(len(trials))]
    if blocked:
        trials = trials[trials[:, 0].argsort(kind="stable")]
    first_channels = np.array([0, 2, 2 + task.ranks.shape[1]])
    layers = agent.activity(task.observe(trials + first_channels))
    return [face_distances(layers[name], trials[:, 1:], trials[:, 0]) for name in ("hidden", "gated")]


def face_distances(activity: np.ndarray, faces: np.ndarray, cues: np.ndarray) -> np.ndarray:
    """For each cue, the distances between faces' mean hidden vectors, averaged over the two slots."""
    each = [
        [distance_matrix(activity[cues == cue], slot[cues == cue]) for slot in faces.T] for cue in range(2)
    ]
    return np.mean(each, axis=1)


def regress(distances: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Standardised coefficients of distance in the grid (2D) and of rank difference on the cued axis (1D)."""
    first, second = np.triu_indices(ranks.shape[1], 1)
    along = abs(ranks[:, first] - ranks[:, second])
    columns = np.array([distances[:, first, second].ravel(), np.tile(np.hypot(*along), 2), along.ravel()]).T
    scores = (columns - columns.mean(axis=0)) / columns.std(axis=0)
    return np.linalg.lstsq(scores[:, 1:], scores[:, 0], rcond=None)[0]


def face_map(distances: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """The map of the faces, turned to face as the grid does."""
    points = flat_map(distances).to_numpy()
    return points @ orthogonal_procrustes(points, ranks.T - ranks.mean())[0]
