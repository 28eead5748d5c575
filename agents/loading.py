"""Bringing a saved agent back."""

from os import PathLike
from typing import Any

import gymnasium as gym

from agents.archive import read_archive, restore
from agents.base import Agent
from agents.cursor import StandInEnv
from agents.migrations import migrate_place, migrate_state, saved_settings
from agents.registry import as_agent, find
from agents.wrappers import layout_of
from ctrl_envs import TaskEnv
from ctrl_envs.checks import located
from ctrl_envs.classes import locate
from ctrl_envs.data import fingerprint
from ctrl_envs.paradigm import Paradigm


def load(path: str | PathLike, env: gym.Env | None = None) -> Any:
    """A saved agent, ready to predict and to go on learning where it stopped.

    Wrappers are not saved. To go on with an agent that learned through some, pass the wrapped `env` again.
    Nothing is imported because the file names it, so first import the module of an agent of your own.
    """
    with located(path):
        saved = read_archive(path)
        kind = _class_of(saved["agent"])
        migrate_place(saved["place"], env, saved["format_version"])
        if env is None:
            env = _rebuilt(saved["place"])
        else:
            _check(env, saved["place"])
        agent = kind(env, saved["seed"], **saved_settings(saved))
        migrate_state(saved, agent)
        agent.trials, agent.budget = saved["trials"], saved["budget"]
        if memory := saved["place"]["memory"]:
            restore(dict(enumerate(agent.blank_memory(1))), memory)  # for the check of their shapes
        agent.cursor.load_state_dict(saved["place"])
        agent.load_state_dict(saved["state"])
        agent.rng.bit_generator.state, agent.predict_rng.bit_generator.state = saved["rngs"]
        return agent


def _class_of(name: str) -> Any:
    if name.startswith(("stable_baselines3.", "sb3_contrib.")):
        find("ppo")  # which loads both libraries, with all their algorithms
    kind = as_agent(locate(name, object)) if ":" in name else find(name)
    if not issubclass(kind, Agent):
        raise ValueError(f"{name!r} is not a class derived from Agent.")
    return kind


def _rebuilt(saved: dict[str, Any]) -> gym.Env:
    if "protocol" not in saved:
        return StandInEnv(saved, "this agent learned from no task of this suite.")
    try:
        paradigm = Paradigm.from_data(saved["protocol"])
    except ValueError as error:
        return StandInEnv(saved, f"this agent's environment could not be built when it was loaded ({error}).")
    if saved["wrapped"]:
        return StandInEnv(saved, "this agent learned through wrappers.", paradigm)
    return TaskEnv(paradigm.task, paradigm.curriculum, saved["split"], test_order=saved["test_order"])


def _check(env: gym.Env, saved: dict[str, Any]) -> None:
    given = env.unwrapped.paradigm.fingerprint if isinstance(env.unwrapped, TaskEnv) else None
    if given != (fingerprint(saved["protocol"]) if "protocol" in saved else None):
        raise ValueError("env has another task or curriculum than the one that the agent learned from.")
    if env.observation_space.shape != saved["low"].shape:
        raise ValueError(f"the agent needs observations of shape {saved['low'].shape}.")
    if saved["wrapped"] and type(env) is TaskEnv:
        raise ValueError("the agent learned through wrappers or a subclass, and env has none.")
    if saved["layout"] and layout_of(env) is None:
        raise ValueError("env moves the channels. Give its wrapper the `layout` that the agent learned with.")
