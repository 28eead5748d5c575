"""Bringing a saved agent back."""

from contextlib import suppress
from os import PathLike
from typing import Any

import gymnasium as gym

from agents.archive import read_archive
from agents.base import Agent
from agents.cursor import Cursor, StandInEnv
from agents.migrations import from_format_1, saved_settings
from agents.registry import find
from ctrl_envs import TaskEnv
from ctrl_envs.checks import located
from ctrl_envs.paradigm import Paradigm, fingerprint


def load(path: str | PathLike, env: gym.Env | None = None) -> Any:
    """A saved agent, ready to predict and to go on learning where it stopped.

    Wrappers are not saved. To go on with an agent that learned through some, pass the wrapped `env` again.
    """
    with located(path):
        saved = read_archive(path)
        if not issubclass(kind := find(saved["agent"]), Agent):
            raise ValueError(f"{saved['agent']!r} is not a class derived from Agent.")
        env = _rebuilt(saved["place"]) if env is None else _checked(env, saved["place"])
        agent = kind(env, saved["seed"], **saved_settings(saved))
        if saved["format_version"] == 1:
            from_format_1(saved, agent)
        agent.trials, agent.budget = saved["trials"], saved["budget"]
        agent.cursor.load_state_dict(saved["place"])
        agent.load_state_dict(saved["state"])
        agent.rng.bit_generator.state, agent.predict_rng.bit_generator.state = saved["rngs"]
        return agent


def _rebuilt(saved: dict[str, Any]) -> gym.Env:
    if not saved["wrapped"]:
        with suppress(ValueError):  # a user's own task or phase may not be importable here
            paradigm = Paradigm.from_data(saved["protocol"])
            return TaskEnv(
                paradigm.task,
                paradigm.curriculum,
                saved["split"],
                test_order=saved.get("test_order", "training"),
            )
    return StandInEnv(saved)


def _checked(env: gym.Env, saved: dict[str, Any]) -> gym.Env:
    given = env.unwrapped.paradigm.fingerprint if isinstance(env.unwrapped, TaskEnv) else None
    if given != (fingerprint(saved["protocol"]) if "protocol" in saved else None):
        raise ValueError("env has another task or curriculum than the one that the agent learned from.")
    if env.observation_space.shape != saved["low"].shape:
        raise ValueError(f"the agent needs observations of shape {saved['low'].shape}.")
    if saved["wrapped"] and type(env) is TaskEnv:
        raise ValueError("the agent learned through wrappers or a subclass, and env has none.")
    if saved["layout"] and Cursor(env, 0).layout is None:
        raise ValueError("env moves the channels. Give its wrapper the `layout` that the agent learned with.")
    return env
