"""A condition is everything about a run but its seed."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import cycle, islice, pairwise
from typing import Any, NamedTuple

from agents.base import constructor_arguments
from agents.encoder import BUILT_IN_MEMORY
from agents.registry import AGENTS, name_of
from ctrl_envs import TaskEnv
from ctrl_envs.data import as_plain
from ctrl_lab.planning.environments import EnvFactory
from ctrl_lab.planning.experiment import listed
from ctrl_lab.planning.sources import CATALOGUES, sources
from ctrl_lab.storage.records import RUNNER, ConditionRecord, qualified

MAX_BOUNDARY_PROBES = 64
CRITERION_STRIDE = 64


class Observer:
    """Subclass this to store more about a run. No method may change the agent."""

    stride: int | None = None
    """Trials between calls of `done`."""
    needs_log = False
    """Whether the environment's clock has to keep every trial."""

    def done(self, agent: Any) -> bool:
        """Whether to end the run here, without waiting for the next probe."""
        return False

    def each_probe(self, agent: Any) -> dict[str, float]:
        """Numbers for `Results.tracks`, the same names at every probe."""
        return {}

    def at_end(self, agent: Any) -> dict[str, Any]:
        """Numbers, text, lists and arrays for `Results.extras`."""
        return {}


@dataclass(frozen=True, eq=False)
class Condition:
    env: EnvFactory
    agent: type
    settings: dict[str, Any] = field(default_factory=dict)
    """The agent's settings, as far as they were given."""
    trials: int = 16_384
    probes: int = 32
    stop_at_criterion: bool = False
    role: str = ""
    """What the condition is for in a paper's replication."""
    observer: Observer = field(default_factory=Observer)
    name: str = ""
    tuned: tuple[str, ...] = ()
    search_runs: int = 0

    @cached_property
    def record(self) -> ConditionRecord:
        name, env = name_of(self.agent), self.env
        family = AGENTS[name].family if name in AGENTS else "own"
        roots = [RUNNER]
        if name not in AGENTS or env.customised:  # such code may make any agent or task of ours by name
            roots += [*CATALOGUES, *(f"agents.{one.location.split(':')[0]}" for one in AGENTS.values())]
        record = env.paradigm.to_data() | {
            "env": env.name,
            "wrappers": self._wrappers(),
            "test_order": env.paradigm.test_order,
            "agent": name,
            "settings": self._full_settings(),
            **{
                key: getattr(self, key)
                for key in ("trials", "probes", "stop_at_criterion", "role", "name", "tuned")
            },
            "search_runs": self.search_runs,
            "sources": sources(self.code, roots),
            "family": family,
            "feedback": getattr(self.agent, "feedback", "not declared"),
            "advantages": self._advantages(),
            "contexts": env.paradigm.task.contexts,
            "actions": env.paradigm.task.actions,
            "ideal_accuracy": env.paradigm.task.ideal_accuracy
            if env.paradigm.test_order == "shuffled"
            else 1,
            "options": env.defaults | env.given,
            "given": list(qualified(env.given, self.settings)),
            "off_default": self._off_default(),
        }
        return ConditionRecord.model_validate(as_plain(record))

    @cached_property
    def key(self) -> str:
        """Differs between any two conditions that may give different results.

        A search's winner is never pooled with plain runs of its settings, which may have the search's seeds.
        """
        return self.record.digest(also=sorted(self.tuned))

    @property
    def code(self) -> dict[str, Any]:
        """All that may hold code which a run depends on, by name."""
        env, paradigm = self.env, self.env.paradigm
        kinds = [self.agent, env.spec.entry_point, *(wrapper for wrapper, _ in env.wrappers)]
        kinds += map(type, (paradigm.task, self.observer, *paradigm.curriculum.phases))
        options = [self.settings, env.defaults | env.given, *(options for _, options in env.wrappers)]
        return {_name(kind): kind for kind in dict.fromkeys(kinds)} | {":options": options}

    def _advantages(self) -> list[str]:
        given = listed(getattr(self.agent, "given", ()))
        return [one for one in given if not (one == BUILT_IN_MEMORY and self.env.cues_every_step)]

    def _wrappers(self) -> list[dict[str, Any]]:
        env, spec = self.env, self.env.spec
        own = {
            key: value
            for key, value in (env.defaults | env.given).items()
            if key not in (*env.paradigm.options, "test_order")
        }
        layers = [(spec.entry_point, own)] if spec.entry_point is not TaskEnv else []
        parts = [{"class": _name(kind), "options": options} for kind, options in [*layers, *env.wrappers]]
        limit = {"class": "TimeLimit", "options": {"max_episode_steps": spec.max_episode_steps}}
        return [*parts, limit] if spec.max_episode_steps else parts

    def _full_settings(self) -> dict[str, Any]:
        named = {
            name: self.settings.get(name, default)
            for name, default in constructor_arguments(self.agent).items()
        }
        rest = {name: value for name, value in self.settings.items() if name not in named}
        model = getattr(self.agent, "Settings", None)
        return named | (model.checked(rest).model_dump(mode="json") if model else rest)

    def _off_default(self) -> list[str]:
        values = as_plain(qualified(self.env.given, self._full_settings()))
        usual = as_plain(qualified(self.env.defaults, default_settings(self.agent)))
        return [name for name in qualified(self.env.given, self.settings) if values[name] != usual.get(name)]

    @property
    def stacks(self) -> bool:
        """Whether its agent's class lets runs train together."""
        return vars(self.agent).get("per_run") is not None

    @property
    def stride(self) -> int:
        """Trials between checks of whether the run is finished."""
        return self.observer.stride or (CRITERION_STRIDE if self.stop_at_criterion else self.trials)

    @cached_property
    def probe_trials(self) -> list[int]:
        """The regular probes, the ends of the first fixed phases, and early ones after the last reversal."""
        if not self.probes:
            return [self.trials]
        curriculum, regular = self.env.paradigm.curriculum, self.record.regular_probes
        phases = cycle(curriculum.phases) if curriculum.repeat else curriculum.phases
        trials, end, reversal = set(regular), 0, None
        for place, (phase, following) in enumerate(islice(pairwise(phases), MAX_BOUNDARY_PROBES), 1):
            end += phase.trials or 0
            if phase.streak or phase.accuracy is not None or end >= self.trials:
                break
            if phase.reverse != following.reverse:
                reversal = end
            if place < len(curriculum.phases) or reversal == end:
                trials.add(end)
        if reversal is not None:
            trials |= {reversal + trial for trial in regular if reversal + trial < self.trials}
        return sorted(trials)


class Run(NamedTuple):
    condition: Condition
    seed: int


def default_settings(agent: type) -> dict[str, Any]:
    fields = getattr(getattr(agent, "Settings", None), "model_fields", {})
    return {name: one.default for name, one in fields.items()} | constructor_arguments(agent)


def _name(kind: Any) -> str:
    named = kind if hasattr(kind, "__qualname__") else type(kind)
    return f"{named.__module__}:{named.__qualname__}"
