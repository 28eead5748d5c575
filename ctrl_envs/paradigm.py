"""A paradigm is a task with a curriculum. It is built from what users give, and stored as plain data."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from inspect import Parameter
from os import PathLike
from pathlib import Path
from typing import Any

from ctrl_envs.audit import audit
from ctrl_envs.checks import matching, one_of, signature, with_keys
from ctrl_envs.classes import class_name, imported, locate
from ctrl_envs.curricula import LIBRARY
from ctrl_envs.data import as_plain, fingerprint
from ctrl_envs.files import read_curriculum
from ctrl_envs.phases import Curriculum, Phase
from ctrl_envs.task import Task, task_options
from ctrl_envs.tasks import TASKS

TaskLike = str | type[Task] | Task
CurriculumLike = str | PathLike | Curriculum | Callable[..., Curriculum]


@dataclass(frozen=True)
class Paradigm:
    task: Task
    curriculum: Curriculum
    options: dict[str, Any] = field(default_factory=dict, compare=False)
    """The value of each option of the task and of the curriculum's function, defaults included."""
    test_order: str = field(default="shuffled", compare=False)

    @classmethod
    def build(cls, task: TaskLike, curriculum: CurriculumLike, **options: Any) -> Paradigm:
        """Each option goes to the task's constructor or to the curriculum's function, whichever takes it."""
        task, curriculum = find_task(task), find_curriculum(curriculum)
        for_task, for_curriculum = task_defaults(task), curriculum_defaults(curriculum)
        options = with_keys(options, [*for_task, *for_curriculum], "option")
        values = for_task | for_curriculum | options
        if needed := [name for name, value in values.items() if value is Parameter.empty]:
            raise ValueError(f"option {needed[0]!r} has no default, and needs a value.")
        given = {name: options[name] for name in for_task if name in options}
        if isinstance(task, type):
            task = task(**given)
        elif given:
            task = type(task)(**for_task | given)
        if type(task) not in TASKS.values():
            audit(task)
        if callable(curriculum):
            curriculum = curriculum(task, **{k: v for k, v in options.items() if k in for_curriculum})
        if not isinstance(curriculum, Curriculum):
            raise ValueError(f"a curriculum's function must return a Curriculum, not {curriculum!r}.")
        return cls(task, curriculum.fitted(task), values)

    def to_data(self) -> dict[str, Any]:
        """Plain data that tell this paradigm from any other."""
        phases = [{"class": class_name(type(p)), "options": _given(p)} for p in self.curriculum.phases]
        task = {"class": class_name(type(self.task)), "options": task_options(self.task)}
        return as_plain({"task": task, "phases": phases, "repeat": self.curriculum.repeat})

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.to_data())

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Paradigm:
        """The inverse of `to_data`. The module of a user's own task or phase must have been imported."""
        phases = [locate(phase["class"], Phase)(**phase["options"]) for phase in data["phases"]]
        task = locate(data["task"]["class"], Task)(**data["task"]["options"])
        return cls.build(task, Curriculum(phases, data["repeat"]))


def _given(phase: Phase) -> dict[str, Any]:
    """Keys at `Phase`'s own defaults are left out, so that a new key changes no fingerprint."""
    defaults = {one.name: one.default for one in fields(Phase)}
    return {
        key: value
        for key, value in asdict(phase).items()
        if value is not None and (key not in defaults or value != defaults[key])
    }


def find_task(task: TaskLike) -> type[Task] | Task:
    if isinstance(task, Task) or (isinstance(task, type) and issubclass(task, Task)):
        return task
    return imported(task, Task) if ":" in str(task) else TASKS[one_of(task, TASKS, "task")]


def find_curriculum(curriculum: CurriculumLike) -> Curriculum | Callable[..., Curriculum]:
    if isinstance(curriculum, Curriculum) or callable(curriculum):
        return curriculum
    if isinstance(curriculum, Mapping) and "phases" in curriculum:  # as in the JSON of a Gymnasium spec
        names = [one.name for one in fields(Phase)]
        phases = [Phase(**with_keys(keys, names, "key")) for keys in curriculum["phases"]]
        return Curriculum(phases, curriculum.get("repeat", False))
    if not isinstance(curriculum, str | PathLike):
        raise ValueError(f"give a Curriculum([...]), a file or a name such as 'blocked', not {curriculum!r}.")
    path = Path(curriculum).expanduser()
    if matching(curriculum, LIBRARY) or not (path.suffix or path.is_file()):
        return LIBRARY[one_of(curriculum, LIBRARY, "curriculum")]
    return read_curriculum(path)


def task_defaults(task: type[Task] | Task) -> dict[str, Any]:
    if isinstance(task, Task):
        return task_options(task)
    return {name: one.default for name, one in signature(task).parameters.items()}


def curriculum_defaults(curriculum: object) -> dict[str, Any]:
    if not callable(curriculum):
        return {}
    if not (parameters := list(signature(curriculum).parameters.values())):
        raise ValueError("a curriculum's function must take the task as its first argument.")
    return {one.name: one.default for one in parameters[1:]}
