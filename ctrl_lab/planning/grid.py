"""From an experiment to its runs. Every mistake in the grid is raised here, before any training."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from agents.registry import AGENTS, as_agent, find, name_of
from ctrl_envs.checks import located, matching, one_of, signature
from ctrl_envs.curricula import BLOCK_TRIALS
from ctrl_lab.planning.conditions import Condition, Run, default_settings
from ctrl_lab.planning.environments import EnvFactory
from ctrl_lab.planning.experiment import MAX_RUNS, Experiment
from ctrl_lab.storage.records import ENV, apart, qualified

Sweeps = dict[str, list[Any]]


def find_agent(agent: Any) -> type:
    kind = as_agent(agent) if isinstance(agent, type) else find(str(agent))
    if not all(callable(getattr(kind, method, None)) for method in ("learn", "predict")):
        raise ValueError(f"agent {name_of(kind)} needs the methods learn and predict.")
    return kind


class Cell(NamedTuple):
    """One environment and one agent of an experiment, with the values that it gives to each."""

    experiment: Experiment
    env: EnvFactory
    agent: type
    sweeps: Sweeps
    """The settings, and the options as `env.NAME`."""

    @property
    def defaults(self) -> dict[str, Any]:
        return qualified(self.env.defaults, default_settings(self.agent))

    def spelling(self, name: str) -> str:
        """A name of `sweeps` as a user writes it: with its owner only where there are two."""
        bare = name.removeprefix(ENV)
        if self.defaults.keys() >= {bare, ENV + bare}:
            return name if name != bare else f"{_scope(self.agent)}.{name}"
        return bare

    @property
    def name(self) -> str:
        """A name for several agents comes after each one's own."""
        name = self.experiment.name
        return f"{_scope(self.agent)} {name}" if name and len(self.experiment.agent) > 1 else name


def plan(experiments: Sequence[Experiment]) -> list[Run]:
    runs: dict[tuple[str, int], Run] = {}
    for cell in cells(experiments):
        if len(runs) + cell.experiment.seeds * math.prod(map(len, cell.sweeps.values())) > MAX_RUNS:
            raise ValueError(f"the grid has over {MAX_RUNS:,} runs. Split it between commands.")
        for condition in conditions(cell):
            runs |= {(condition.key, seed): Run(condition, seed) for seed in cell.experiment.seed_range}
    return list(runs.values())


def cells(experiments: Sequence[Experiment]) -> list[Cell]:
    """Each setting goes to every environment and agent that has it, and must be had by at least one."""
    kinds_of = [[find_agent(agent) for agent in experiment.agent] for experiment in experiments]
    scopes = ["env", *AGENTS, *(_scope(kind) for kinds in kinds_of for kind in kinds)]
    sweeps_of = [experiment.sweeps(scopes) for experiment in experiments]
    found, valid_in = [], list[set[str]]()
    for experiment, kinds, sweeps in zip(experiments, kinds_of, sweeps_of, strict=True):
        valid = set[str]()
        for env, curriculum in product(experiment.env, experiment.curriculum or [None]):
            factory = EnvFactory.find(env, curriculum)
            own = experiment.model_copy(
                update={"env": [env], "curriculum": [curriculum] if curriculum else []}
            )
            for kind in kinds:
                options, settings = list(factory.defaults), list(default_settings(kind))
                prefix = f"{_scope(kind)}."
                valid |= {*options, *settings, *(ENV + n for n in options), *(prefix + n for n in settings)}
                for_env, for_agent = _picked(sweeps, options), _picked(sweeps, settings)
                if both := min(for_env.keys() & for_agent.keys(), default=None):
                    raise ValueError(
                        f"{both} is both an option of {factory.name} and a setting of {name_of(kind)}. "
                        f"Say which, as {ENV}{both} or {prefix}{both}."
                    )
                picked = qualified(
                    for_env | _picked(sweeps, options, ENV), for_agent | _picked(sweeps, settings, prefix)
                )
                found.append(Cell(own, factory, kind, picked))
        valid_in.append(valid)
    _check_all_used(sweeps_of, valid_in)
    return found


def _scope(kind: type) -> str:
    return name if (name := name_of(kind)) in AGENTS else kind.__name__


def _check_all_used(sweeps_of: list[Sweeps], valid_in: list[set[str]]) -> None:
    """A setting with the same values in several grids needs a taker in only one of them."""
    for key, values in (item for sweeps in sweeps_of for item in sweeps.items()):
        sharing = [
            valid for sweeps, valid in zip(sweeps_of, valid_in, strict=True) if sweeps.get(key) == values
        ]
        one_of(
            key, sorted(name for name in set().union(*sharing) if ("." in name) == ("." in key)), "setting"
        )


def _picked(sweeps: Sweeps, names: list[str], prefix: str = "") -> Sweeps:
    picked = {}
    for name in names:
        keys = [key for key in sweeps if matching(key, [prefix + name])]
        if len(keys) > 1:
            raise ValueError(f"setting {name!r} is given twice, as {keys[0]!r} and {keys[1]!r}.")
        if keys:
            picked[name] = sweeps[keys[0]]
    return picked


def combinations(sweeps: Sweeps) -> Iterator[dict[str, Any]]:
    return (dict(zip(sweeps, values, strict=True)) for values in product(*sweeps.values()))


def conditions(cell: Cell) -> Iterator[Condition]:
    (experiment, factory, kind, sweeps), (options, settings) = cell, apart(cell.sweeps)
    tuned = tuple(name for name in sweeps if matching(cell.spelling(name), experiment.tuned))
    for given in combinations(options):
        env = replace(factory, given=given)
        env.make("test")
        trials = experiment.trials or BLOCK_TRIALS * max(2, len(env.paradigm.task.contexts))
        for chosen in combinations(settings):
            condition = Condition(
                env,
                kind,
                chosen,
                trials,
                experiment.probes,
                experiment.stop_at_criterion,
                name=cell.name,
                tuned=tuned,
                search_runs=experiment.search_runs if tuned else 0,
            )
            with located(f"{name_of(kind)} on {env.name}"):
                _try_out(condition)
            yield condition


def _try_out(condition: Condition) -> None:
    """A built-in agent's constructor makes all its checks. A user's own runs only in its job."""
    if condition.record.agent in AGENTS or condition.stacks:
        condition.agent(condition.env.make(), **condition.settings)
        return
    try:
        signature(condition.agent).bind(None, seed=0, **condition.settings)
    except TypeError as error:
        raise ValueError(f"its constructor must take (env, seed, ...): {error}.") from None
