"""What is stored about a condition and about a run."""

import hashlib
import json
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import count, takewhile
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from ctrl_envs import Curriculum, Phase
from ctrl_envs.clock import Visit
from ctrl_envs.data import as_plain

FIRST_PROBE, PROBES_PER_DOUBLING = 8, 4
FEW_PROBES = 8  # whoever asks for fewer wants to save time, so early tests then only double
RUNNER = "ctrl_lab.running.runner"
ENV = "env."
"""Goes before the name of an environment's option, wherever that is listed with the agent's settings."""
NOTES = (
    *("family", "feedback", "advantages", "name", "tuned", "search_runs", "contexts", "actions"),
    *("options", "given", "off_default", "ideal_accuracy", "created", "requested"),
)


def qualified(options: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    return {ENV + name: value for name, value in options.items()} | settings


def apart(values: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The inverse of `qualified`."""
    options = {name.removeprefix(ENV): value for name, value in values.items() if name.startswith(ENV)}
    return options, {name: value for name, value in values.items() if not name.startswith(ENV)}


def probe_schedule(trials: int, probes: int, per_doubling: int) -> list[int]:
    """Evenly spaced tests, and early ones such as 8, 10, 12, 14, 16 and 20 for as long as those are finer."""
    if not probes:
        return [trials]
    even = np.linspace(0, trials, probes + 1).round().astype(int).tolist()
    doublings = (FIRST_PROBE << n for n in count())
    growing = (*range(start, 2 * start, start // per_doubling) for start in doublings)
    end = min(trials, per_doubling * (trials // probes))
    return sorted({*even, *takewhile(lambda trial: trial < end, growing)})


class Part(BaseModel):
    """A task, a phase or a wrapper."""

    model_config = ConfigDict(frozen=True, populate_by_name=True)
    name: str = Field(alias="class")
    options: dict[str, Any]


class ConditionRecord(BaseModel):
    """Everything about a run but its seed."""

    model_config = ConfigDict(frozen=True)
    env: str
    task: Part
    phases: list[Part]
    repeat: bool
    wrappers: list[Part] = []
    """Also a subclass of the environment, and a time limit."""
    test_order: str
    agent: str
    settings: dict[str, Any]
    trials: int
    probes: int
    stop_at_criterion: bool
    role: str
    sources: dict[str, str]
    """A digest of each module, and of each of the user's own definitions, that the runs depend on."""

    # These describe the condition, and change none of its runs.
    family: str
    feedback: str
    advantages: list[str] = []
    """What else the agent declares that it is given."""
    name: str = ""
    """What the user calls the condition."""
    tuned: list[str] = []
    """The settings and options whose values a search chose."""
    search_runs: int = 0
    """How many runs that search had, or 0 if that is not known."""
    contexts: list[str]
    actions: list[str]
    options: dict[str, Any]
    given: list[str]
    """The settings and options that were set, and not left at their defaults."""
    off_default: list[str]
    """Those of them that differ from their defaults."""
    ideal_accuracy: float = 1
    created: float = 0
    requested: float = 0
    """When a command first asked for it, and when one last did."""

    def digest(self, *left_out: str, also: Any = None) -> str:
        data = self.model_dump(exclude={*NOTES, *left_out})
        text = json.dumps([data, also] if also else data, sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    @cached_property
    def values(self) -> dict[str, Any]:
        """The options and the settings, under the names that `given`, `off_default` and `tuned` have."""
        return qualified(self.options, self.settings)

    @property
    def has_tuned_options(self) -> bool:
        return any(name.startswith(ENV) for name in self.tuned)

    @cached_property
    def lineage(self) -> str:
        """The same for all versions of a condition, and for the winners of one search that is repeated."""
        if not self.tuned:
            return self.role or self.digest("sources")
        asked, left_out = self.before_search, ["sources", "phases"] if self.has_tuned_options else ["sources"]
        return asked.digest(*left_out, also=[asked.options, self.name])

    @cached_property
    def regular_probes(self) -> list[int]:
        """The trials of the tests that every curriculum has."""
        return probe_schedule(
            self.trials, self.probes, 1 if self.probes < FEW_PROBES else PROBES_PER_DOUBLING
        )

    @cached_property
    def before_search(self) -> Self:
        """Without the values that a search chose, so that the winners of equal searches are alike."""
        if not self.tuned:
            return self
        options, settings = apart({name: v for name, v in self.values.items() if name not in self.tuned})
        given, changed = (
            [n for n in names if n not in self.tuned] for names in (self.given, self.off_default)
        )
        return type(self)(
            **dict(self) | {"options": options, "settings": settings, "given": given, "off_default": changed}
        )

    @cached_property
    def curriculum(self) -> Curriculum:
        """The phases without the code of any subclass, which opening a folder must not run."""
        keys = [field.name for field in fields(Phase)]
        tables = [{key: part.options[key] for key in keys if key in part.options} for part in self.phases]
        plain = [table | {"window": None} if table.get("accuracy") is None else table for table in tables]
        return Curriculum([Phase(**table) for table in plain], self.repeat)


@dataclass(frozen=True)
class RunRecord:
    """A finished run. Test scores are counts of trials, with a last axis of (wrong, right)."""

    condition: ConditionRecord
    seed: int
    trials: int
    trials_to_criterion: int | None
    seconds: float
    visits: list[Visit]
    """Each entry into a phase."""
    probe_trials: np.ndarray
    """The training trials before each test."""
    counts: np.ndarray
    """Of shape (test, context, correct action, 2)."""
    settled_counts: np.ndarray | None
    """The same with each cue's clean control signal, for an agent that has one."""
    after_phases: list[np.ndarray]
    """If every phase has one context, the counts at the end of each but the last."""
    when_left: dict[int, np.ndarray]
    """For each context that training has left, its counts at that moment, of shape (correct action, 2)."""
    by_switch: np.ndarray
    """The last test, for sequences that repeat the context and for those after a switch."""
    by_type: dict[str, np.ndarray]
    """The last test, by type of trial."""
    type_counts: np.ndarray | None
    """Of shape (test, type, 2), with the types of `by_type`. Releases before 0.5.0 did not store it."""
    tracks: dict[str, list[float]]
    extras: dict[str, Any]
    """What an observer noted at each test, and at the end."""
    versions: dict[str, str]

    @property
    def last_phase(self) -> int:
        """The furthest phase in which a trial was answered."""
        return max(visit.phase for visit in self.visits if visit.start < self.trials or not visit.start)

    def to_json(self) -> dict[str, Any]:
        data = {
            name: value for name, value in vars(self).items() if name not in ("condition", "settled_counts")
        }
        counts = {"in-order": self.counts, "settled": self.settled_counts}
        flat = {name: table.ravel() for name, table in counts.items() if table is not None}
        return as_plain(data | {"counts": flat, "when_left": list(self.when_left.items())})

    @classmethod
    def from_json(cls, data: dict[str, Any], condition: ConditionRecord) -> Self:
        shape, types = (-1, len(condition.contexts), len(condition.actions), 2), data["type_counts"]
        counts = {name: np.array(flat, np.int32).reshape(shape) for name, flat in data["counts"].items()}
        converted: dict[str, Any] = {name: np.array(data[name]) for name in ("probe_trials", "by_switch")} | {
            "by_type": {name: np.array(own) for name, own in data["by_type"].items()},
            "after_phases": list(map(np.array, data["after_phases"])),
            "condition": condition,
            "visits": [Visit(*visit) for visit in data["visits"]],
            "counts": counts["in-order"],
            "settled_counts": counts.get("settled"),
            "type_counts": None if types is None else np.array(types, np.int32).reshape(len(types), -1, 2),
            "when_left": {context: np.array(then) for context, then in data["when_left"]},
        }
        return cls(**{field.name: (data | converted)[field.name] for field in fields(cls)})
