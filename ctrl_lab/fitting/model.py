"""An agent as a model of a person: its logits on their trials, and the choices that follow from those."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched
from typing import Any

import gymnasium as gym
import numpy as np

from agents.base import Agent
from agents.layers import softmax
from agents.registry import name_of
from ctrl_envs.checks import located, matching, number
from ctrl_lab.fitting.people import Person
from ctrl_lab.fitting.table import MISSED
from ctrl_lab.planning.conditions import Condition, default_settings
from ctrl_lab.planning.environments import EnvFactory
from ctrl_lab.planning.experiment import Experiment, listed
from ctrl_lab.planning.grid import Cell, cells
from ctrl_lab.storage.records import apart
from ctrl_lab.tuning.space import Range, Space, is_open, space_of, values_at
lazy from agents.supervised.stack import Stack, stackable

CHOICE = {"lapse": "0.0..0.5", "temperature": 1.0}
"""The two settings of the choice rule, which every agent has."""
LIMITS = {"lapse": (0, 1), "temperature": (0.001, 1000)}
STACK = 64


@dataclass(frozen=True, eq=False)
class Model:
    env: EnvFactory
    agent: type
    fixed: dict[str, Any]
    space: Space
    """The agent's settings that are held at a value, and those that are fitted."""
    choice: dict[str, tuple[float, float]]
    """The bounds of the lapse rate and of the temperature."""

    @property
    def name(self) -> str:
        return name_of(self.agent)

    @cached_property
    def condition(self) -> Condition:
        return Condition(self.env, self.agent, self.fixed)

    @cached_property
    def _env(self) -> gym.Env:
        return self.env.make()

    def _agent(self, values: dict[str, Any], seed: int) -> Any:
        settings = {name: value for name, value in values.items() if name not in CHOICE}
        return self.agent(self._env, seed=seed, **self.fixed | settings)

    def logits(
        self, person: Person, runs: Sequence[tuple[dict[str, Any], int]], nudges: Any = None
    ) -> np.ndarray:
        """Of shape (runs, rows, actions). A run is settings with a seed.

        Without nudges, every run is held to the person's choices.
        """
        if nudges is None:
            chosen = person.choices[:, None] == np.arange(len(self.env.paradigm.task.actions))
            nudges = [np.where(chosen, np.inf, 0)] * len(runs)
        at_steps = np.full((len(runs), len(person.steps.targets), nudges[0].shape[1]), np.nan)
        at_steps[:, person.rows] = np.where(person.choices[:, None] == MISSED, np.nan, nudges)
        logits = np.empty(at_steps.shape)
        for batch in batched(enumerate(runs), STACK, strict=False):
            run_of = {self._agent(*run): place for place, run in batch}
            for group in stackable(list(run_of)) if self.condition.stacks else [[one] for one in run_of]:
                own = [run_of[agent] for agent in group]
                if len(group) > 1:
                    logits[own] = Stack(group).lead(person.steps)
                else:
                    logits[own] = group[0].lead(person.steps, at_steps[own[0]])
        return logits[:, person.rows]

    def simulate(
        self, person: Person, values: dict[str, Any], seeds: Sequence[int], rng: np.random.Generator
    ) -> np.ndarray:
        """For each seed, a response on each row. Trials that the person missed stay missed.

        In a task that reacts, the stimuli follow from the person's choices, so the agent stays held to those.
        """
        shape = len(seeds), len(person.rows), len(self.env.paradigm.task.actions)
        lapses = rng.random((*shape[:2], 1)) < values["lapse"]
        # Gumbel noise turns the highest logit into a draw from the softmax, and a lapse drowns the logits.
        noise = rng.gumbel(size=shape) * np.where(lapses, 1e12, values["temperature"])
        logits = self.logits(
            person, [(values, seed) for seed in seeds], None if self.env.paradigm.task.reacts else noise
        )
        return np.where(person.choices == MISSED, MISSED, (logits + noise).argmax(axis=-1))


def chances(logits: np.ndarray, choices: np.ndarray, lapse: float, temperature: float) -> np.ndarray:
    """The probability of each choice, averaged over the networks along the first axis. NaN if missed."""
    shares = softmax(logits / temperature).mean(axis=0)[np.arange(len(choices)), choices]
    return np.where(choices == MISSED, np.nan, lapse / logits.shape[-1] + (1 - lapse) * shares)


def models(env: str, agents: Sequence[Any], given: dict[str, Any]) -> list[Model]:
    """Every mistake in the agents and their settings is raised here."""
    for_choice = {name: listed(values) for key, values in given.items() if (name := matching(key, CHOICE))}
    rest = {key: values for key, values in given.items() if not matching(key, CHOICE)}
    choice = {name: _bounds(name, for_choice.get(name, [usual])) for name, usual in CHOICE.items()}
    found = {
        cell.agent: _model(cell, choice)
        for cell in cells([Experiment.checked({"env": env, "agent": agents, "set": rest})])
    }
    return list(found.values())


def _bounds(name: str, values: list[Any]) -> tuple[float, float]:
    [dimension] = space_of({name: values}, {name: 0.0}).values()
    if len(values) != 1:
        raise ValueError(f"{name} takes one value, or a range such as 0.1..0.9.")
    low, high = dimension[:2] if isinstance(dimension, Range) else values * 2
    return number(low, name, *LIMITS[name]), number(high, name, *LIMITS[name])


def _model(cell: Cell, choice: dict[str, tuple[float, float]]) -> Model:
    options, given = apart(cell.sweeps)
    if cell.env.customised:
        raise ValueError(
            f"{cell.env.name} has wrappers or a subclass, which people's trials cannot pass through."
        )
    if swept := [name for name, values in options.items() if is_open(values)]:
        raise ValueError(f"{swept[0]} is an option of the environment, and needs a single value.")
    if scoped := given.keys() & CHOICE:
        raise ValueError(f"{min(scoped)} is the same for all agents. Give it without an agent's name.")
    if not issubclass(cell.agent, Agent):
        raise ValueError(f"{name_of(cell.agent)} cannot be fitted, as it is no subclass of agents.Agent.")
    defaults = default_settings(cell.agent)
    settings = {k: listed(v) for k, v in cell.agent.fitted.items() if k in defaults} | given
    env = replace(cell.env, given={name: values[0] for name, values in options.items()})
    fixed = {name: values[0] for name, values in settings.items() if not is_open(values)}
    space = space_of({name: values for name, values in settings.items() if is_open(values)}, defaults)
    with located(name_of(cell.agent)):
        for end in (0.0, 1.0):
            cell.agent(env.make(), **fixed | values_at(space, np.full(len(space), end)))
    return Model(env, cell.agent, fixed, space, choice)
