"""What a user asks for: a grid of environments, agents, seeds and settings, from flags, Python or TOML."""

from collections.abc import Collection, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from agents.registry import AGENTS
from agents.settings import Settings
from ctrl_envs.checks import MAX_SEED, MAX_TRIALS, located, matching, with_keys
from ctrl_envs.curricula import LIBRARY
from ctrl_envs.files import read_toml
from ctrl_lab.planning.chart import Chart

MAX_RUNS = 200_000
MAX_PROBES = 10_000


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | range) else [value]


Several = Annotated[list[Any], BeforeValidator(listed)]


class Experiment(Settings):
    env: Several = Field(min_length=1)
    """Environment ids, or module:Id for one that your module registers."""
    agent: Several = Field(min_length=1)
    """Agent names, or module:Class for your own."""
    curriculum: Several = Field([])
    """Curricula to use in place of each environment's own: library names, TOML files or Python files."""
    seeds: int = Field(5, ge=1, le=MAX_RUNS)
    """Runs for each condition."""
    first_seed: int = Field(0, ge=0, le=MAX_SEED - MAX_RUNS)
    """The first run's seed. The others follow it."""
    trials: int | None = Field(None, ge=1, le=MAX_TRIALS)
    """The training budget of a run. By default 8,192 for each context of the task, and at least 16,384."""
    probes: int = Field(32, ge=0, le=MAX_PROBES)
    """Evenly spaced tests during training. With 0, the agent is tested only at the end."""
    stop_at_criterion: bool = False
    """End a run within 64 trials of reaching criterion."""
    set: dict[str, Any] = Field({})
    """Settings of agents, tasks and curricula. A list is swept, and AGENT.KEY or env.KEY says whose."""
    name: str = Field("", max_length=100)
    """What tables and figures call these conditions, in place of the agent's name with its settings."""
    tuned: Several = Field([])
    """The settings whose values a search chose. Labels leave them out."""
    search_runs: int = Field(0, ge=0)
    """How many runs that search had. Agents are told apart if their searches differ."""

    @property
    def seed_range(self) -> range:
        return range(self.first_seed, self.first_seed + self.seeds)

    def sweeps(self, agents: Collection[str]) -> dict[str, list[Any]]:
        """The values of each setting, with a table for one of these agents spelt out as AGENT.KEY."""
        sweeps = {key: listed(values) for key, values in _flat(self.set, agents).items()}
        if empty := [name for name, values in sweeps.items() if not values]:
            raise ValueError(f"setting {empty[0]!r} has an empty list of values.")
        return sweeps


def _flat(settings: Mapping[str, Any], agents: Collection[str]) -> dict[str, Any]:
    flat = {}
    for key, value in settings.items():
        scoped = isinstance(value, Mapping) and matching(key, agents)
        flat.update({f"{key}.{name}": one for name, one in value.items()} if scoped else {key: value})
    return flat


def read_experiments(
    path: Path, overrides: Mapping[str, Any] | None = None
) -> tuple[list[Experiment], Chart | None]:
    """An experiment file: an Experiment's keys, `[[grid]]` tables that vary them, and a `[figure]`."""
    keys = list(Experiment.model_fields)
    with located(path):
        common = with_keys(read_toml(path), [*keys, "grid", "figure"], "key")
        figure, grids = common.pop("figure", None), listed(common.pop("grid", [])) or [{}]
        experiments = []
        for place, grid in enumerate(grids, 1):
            with located(f"grid {place}") if grid else nullcontext():
                own = _merged(common, with_keys(grid, keys, "key"))
                own["curriculum"] = [_beside(path, name) for name in listed(own.get("curriculum", []))]
                experiments.append(Experiment.checked(_overridden(own, overrides or {})))
        with located("figure"):
            return experiments, None if figure is None else Chart.checked(figure)


def _merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    tables = [keys.get("set", {}) for keys in (base, over)]
    if not all(isinstance(table, Mapping) for table in tables):
        raise ValueError("set must be a table, such as [set] followed by maintenance = 0.9.")
    agents = [
        "env",
        *AGENTS,
        *(str(name).rpartition(":")[2] for name in listed({**base, **over}.get("agent", []))),
    ]
    old, new = (_flat(table, agents) for table in tables)
    kept = {key: v for key, v in old.items() if not (matching(key, new) or matching(key.split(".")[-1], new))}
    return {**base, **over, "set": kept | new}


def _overridden(keys: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """A value that is set by hand is no longer one that a search chose."""
    merged, tuned = _merged(keys, overrides), listed(keys.get("tuned", []))
    by_hand = [key.split(".")[-1] for key in _merged(merged | {"set": {}}, overrides)["set"]]
    still_tuned = [one for one in tuned if not matching(str(one).split(".")[-1], by_hand)]
    return merged | {"tuned": overrides.get("tuned", still_tuned)}


def _beside(file: Path, curriculum: Any) -> Any:
    """A curriculum's file is looked for from the experiment file's folder."""
    is_file = isinstance(curriculum, str) and not matching(curriculum, LIBRARY) and Path(curriculum).suffix
    return file.parent / Path(curriculum.replace("\\", "/")).expanduser() if is_file else curriculum
