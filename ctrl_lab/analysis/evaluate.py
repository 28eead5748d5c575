"""Scoring one agent, outside any experiment."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd

from agents.base import Agent
from ctrl_envs import TaskEnv
from ctrl_envs.checks import flag
from ctrl_envs.clock import Clock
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


def evaluate(agent: Any, env: gym.Env | str, seed: int = 0, deterministic: bool = True) -> Evaluation:
    """Score an agent or a Stable-Baselines3 model on one whole pass through the test, as the runner does.

    Memory is carried from step to step within each episode. After a reversal, the test has the rule of the
    agent's latest trial. An environment with another curriculum than the agent's has its last phase's rule.

    Args:
        env: An id, or an environment made with `split="test"`, with any wrappers.
        seed: Fixes the test's trials and their order.
        deterministic: Whether each response is the preferred one, or drawn from the agent's probabilities.
    """
    by_id, trained = isinstance(env, str), _training_clock(agent)
    env = gym.make(env, split="test") if isinstance(env, str) else env
    core = getattr(env, "unwrapped", None)
    if not isinstance(core, TaskEnv) or core.split != "test":
        raise ValueError(
            f'evaluate needs an id, or one environment from gym.make(id, split="test"), not {env}.'
        )
    reverse = None
    if trained and (by_id or trained.paradigm.curriculum == core.paradigm.curriculum):
        reverse = trained.reversed_at(trained.trials)
    test = TestPass(env, seed, reverse, flag(deterministic, "deterministic"))
    answers = test.answers(agent)
    counts = test.by_context(answers)
    overall = {name: float(score) for name, score in scores(counts.sum(axis=0)).items()}
    by_type = _table(test.by_type(answers), test.type_names, "type").query("trials > 0")
    return Evaluation(**overall, by_context=_table(counts, core.task.contexts, "context"), by_type=by_type)


def _training_clock(agent: Any) -> Clock | None:
    """Where an agent or a Stable-Baselines3 model stands in its curriculum, if it has one."""
    if isinstance(agent, Agent):
        return agent.cursor.clock
    with suppress(AttributeError, gym.error.ResetNeeded):  # any other object, or a model without copies
        [clock] = agent.env.get_attr("clock", 0)
        if isinstance(clock, Clock) and agent.num_timesteps:
            return clock
    return None


def _table(counts: np.ndarray, names: Any, title: str) -> pd.DataFrame:
    return pd.DataFrame(scores(counts) | {"trials": counts.sum(axis=(1, 2))}, names).rename_axis(title)
