"""From the agents and settings that a user names to the models that are fitted."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from agents.base import Agent
from agents.registry import find, name_of
from ctrl_envs.checks import located, matching, number
from ctrl_lab.fitting import race
from ctrl_lab.fitting.model import INSTRUCTED, RACE, RULE, Instructed, Model
from ctrl_lab.fitting.optimise import Values
from ctrl_lab.planning.conditions import default_settings
from ctrl_lab.planning.experiment import Experiment, listed
from ctrl_lab.planning.grid import Cell, cells
from ctrl_lab.storage.records import apart
from ctrl_lab.tuning.space import Range, Space, is_open, space_of, values_at

LIMITS = {"lapse": (0, 1), "temperature": (0.001, 1000)} | dict(zip(RACE, race.LIMITS, strict=True))


def models(env: str, agents: Sequence[Any], given: Values, practice: int = 0) -> list[Model]:
    """Every mistake in the agents and their settings is raised here."""
    for_rule = {name: listed(values) for key, values in given.items() if (name := matching(key, RULE))}
    rest = {key: values for key, values in given.items() if not matching(key, RULE)}
    rule = {name: _bounds(name, for_rule.get(name, [usual])) for name, usual in RULE.items()}
    learners = [agent for agent in agents if not matching(agent, [INSTRUCTED])]
    experiment = Experiment.checked({"env": env, "agent": learners or ["random"], "set": rest})
    found = list({cell.agent: _model(cell, rule, practice) for cell in cells([experiment])}.values())
    return found if learners else [instructed(found[0], rule["lapse"] if "lapse" in for_rule else None)]


def instructed(like: Model, lapse: Range | float | None = None) -> Instructed:
    """On the same task and with the same race. Its lapse rate may be anything."""
    lapse = Range(0.0, 1.0, False) if lapse is None else lapse
    held = {name: value for name, value in like.held.items() if name in RACE} | {"temperature": 1.0}
    if isinstance(lapse, Range):
        return Instructed(like.env, find("random"), {}, held, {"lapse": lapse}, like.race_space)
    return Instructed(like.env, find("random"), {}, held | {"lapse": lapse}, {}, like.race_space)


def _bounds(name: str, values: list[Any]) -> Range | float:
    [dimension] = space_of({name: values}, {name: 0.0}).values()
    if len(values) != 1:
        raise ValueError(f"{name} takes one value, or a range such as 0.1..0.9.")
    if not isinstance(dimension, Range):
        return number(values[0], name, *LIMITS[name])
    return Range(
        number(dimension.low, name, *LIMITS[name]), number(dimension.high, name, *LIMITS[name]), False
    )


def _model(cell: Cell, rule: dict[str, Range | float], practice: int) -> Model:
    options, given = apart(cell.sweeps)
    if cell.env.customised:
        raise ValueError(
            f"{cell.env.name} has wrappers or a subclass, which people's trials cannot pass through."
        )
    if swept := [name for name, values in options.items() if is_open(values)]:
        raise ValueError(f"{swept[0]} is an option of the environment, and needs a single value.")
    if scoped := given.keys() & RULE:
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
    held, of_race = {}, Space()
    for name, value in rule.items():
        if not isinstance(value, Range):
            held[name] = value
        else:
            (of_race if name in RACE else space)[name] = value
    return Model(env, cell.agent, fixed, held, space, of_race, practice)
