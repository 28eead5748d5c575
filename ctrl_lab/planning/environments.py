"""An id with its options, from which the runner makes every environment, as `gym.make` does."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

import ctrl_envs
from ctrl_envs import TaskEnv
from ctrl_envs.checks import located, matching, one_of, signature
from ctrl_envs.curricula import LIBRARY
from ctrl_envs.paradigm import Paradigm, curriculum_defaults, find_curriculum, find_task, task_defaults
from ctrl_envs.stream import Stream

NOT_OPTIONS = ("task", "curriculum", "split", "render_mode", "log", "copies")


@dataclass(frozen=True, eq=False)
class EnvFactory:
    """It holds classes in place of their names, and curricula in place of files, so it can go to workers."""

    name: str
    spec: EnvSpec
    arguments: dict[str, Any]
    wrappers: list[tuple[Callable[..., gym.Env], dict[str, Any]]]
    given: dict[str, Any] = field(default_factory=dict)
    """The options that the experiment sets."""

    @classmethod
    def find(cls, env: str, curriculum: Any = None) -> Self:
        """For an id or `module:Id`, and a curriculum in place of the id's own."""
        module, _, env_id = str(env).rpartition(":")
        try:
            if module:
                importlib.import_module(module)
            spec = gym.spec(matching(env_id, gym.registry) or one_of(env_id, ctrl_envs.ids(), "environment"))
            creator: Any = (
                load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
            )
            wrappers: Any = [
                (load_env_creator(one.entry_point), one.kwargs or {}) for one in spec.additional_wrappers
            ]
        except (ImportError, gym.error.Error) as error:
            raise ValueError(f"cannot import what {env} needs: {error}") from error
        finders: dict[str, Any] = {"task": find_task, "curriculum": find_curriculum}
        arguments = {
            key: finders[key](value) if key in finders else value for key, value in spec.kwargs.items()
        }
        own = cls(
            spec.id,
            replace(spec, entry_point=creator, kwargs={}, additional_wrappers=()),
            arguments,
            wrappers,
        )
        return own if curriculum is None else own._under(curriculum)

    def _under(self, curriculum: Any) -> Self:
        found, named = find_curriculum(curriculum), isinstance(curriculum, str | PathLike)
        name = Path(curriculum).stem if named else getattr(curriculum, "__name__", "custom")
        dropped = curriculum_defaults(self.arguments.get("curriculum")).keys() - curriculum_defaults(found)
        kept = {key: value for key, value in self.arguments.items() if not matching(key, dropped)}
        task = self.arguments.get("task") or self.paradigm.task
        stem = self.spec.id if self.customised else getattr(task, "__name__", type(task).__name__)
        return replace(
            self, name=f"{stem}-{matching(name, LIBRARY) or name}", arguments=kept | {"curriculum": found}
        )

    @property
    def customised(self) -> bool:
        return bool(self.spec.entry_point is not TaskEnv or self.wrappers or self.spec.max_episode_steps)

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The options that an experiment may set, with the values that the id gives them."""
        task, curriculum = self.arguments.get("task"), self.arguments.get("curriculum")
        inner = (
            task_defaults(task) | curriculum_defaults(curriculum)
            if task and curriculum
            else self.paradigm.options
        )
        parameters = signature(self.spec.entry_point).parameters.values()  # type: ignore[arg-type]
        options = inner | {one.name: one.default for one in parameters if one.default is not one.empty}
        return {key: value for key, value in (options | self.arguments).items() if key not in NOT_OPTIONS}

    @cached_property
    def paradigm(self) -> Paradigm:
        return self.make().unwrapped.paradigm  # type: ignore[attr-defined]

    @cached_property
    def cues_every_step(self) -> bool:
        """Whether each step shows its stimulus together with its cue, if the task has any cues."""
        layout = self.paradigm.task.layout
        if layout.sequential or self.customised:
            return False
        shown = self.paradigm.task.observe(Stream(self.paradigm, 0, "test").chunk.stimuli[0])
        return not layout.cues or bool(shown[:, layout.indices(layout.cues)].any(axis=1).all())

    def make(self, split: str = "train") -> gym.Env:
        with located(self.name):
            arguments: Any = self.arguments | self.given | ({"split": split} if split != "train" else {})
            try:
                env = gym.make(self.spec, **arguments)
            except TypeError as error:
                raise ValueError(
                    f"{error}. Its entry point must pass on the arguments of TaskEnv."
                ) from error
            for wrapper, options in self.wrappers:
                env = wrapper(env=env, **options)
            if not isinstance(core := env.unwrapped, TaskEnv):
                raise ValueError(
                    "the runner needs a task of this suite, with its targets and its test split. "
                    "To train a reward learner on another environment, use agents.make(name, env)."
                )
            if core.split != split:
                raise ValueError(f"the runner asked for the {split} split, and got the {core.split} split.")
            core.warns = False  # the results say how far each run got
            return env
