"""Scoring one agent, outside any experiment."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd

from ctrl_envs import TaskEnv
from ctrl_lab.analysis.measures import scores
from ctrl_lab.running.evaluation import TestPass


@dataclass(frozen=True)
class Evaluation:
    """The tables have the four scores and the number of trials as columns."""

    accuracy: float
    balanced_accuracy: float
    hit_rate: float
    false_alarm_rate: float
    by_context: pd.DataFrame
    by_type: pd.DataFrame
    """Empty for a task that gives its trials no types."""


def evaluate(agent: Any, env: gym.Env | str, seed: int = 0) -> Evaluation:
    """Score an agent or a Stable-Baselines3 model on one whole pass through the test, as the runner does.

    Responses are greedy, and memory is carried from step to step within each episode.

    Args:
        env: An id, or an environment made with `split="test"`, with any wrappers.
        seed: Fixes the test's trials and their order.
    """
    env = gym.make(env, split="test") if isinstance(env, str) else env
    core = getattr(env, "unwrapped", None)
    if not isinstance(core, TaskEnv) or core.split != "test":
        raise ValueError(
            f'evaluate needs an id, or one environment from gym.make(id, split="test"), not {env}.'
        )
    test = TestPass(env, seed)
    answers = test.answers(agent)
    counts = test.by_context(answers)
    overall = {name: float(score) for name, score in scores(counts.sum(axis=0)).items()}
    by_type = _table(test.by_type(answers), test.type_names, "type").query("trials > 0")
    return Evaluation(**overall, by_context=_table(counts, core.task.contexts, "context"), by_type=by_type)


def _table(counts: np.ndarray, names: Any, title: str) -> pd.DataFrame:
    return pd.DataFrame(scores(counts) | {"trials": counts.sum(axis=(1, 2))}, names).rename_axis(title)
