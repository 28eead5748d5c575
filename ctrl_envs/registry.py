"""Gymnasium ids."""

from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium as gym

from ctrl_envs.curricula import LIBRARY
from ctrl_envs.env import TaskEnv
from ctrl_envs.paradigm import CurriculumLike, TaskLike

ENTRY_POINT = "ctrl_envs.env:TaskEnv"
BUILT_IN = {
    "SocialHierarchy": ["blocked", "interleaved"],
    "OneTwoAX": ["blocked", "interleaved", "shaping"],
    "DelayedResponse": ["interleaved"],
    "ConditionalDelayedResponse": ["interleaved"],
    "DelayedAlternation": ["interleaved"],
    "Trees": ["blocked", "interleaved"],
    "AXCPT": ["interleaved"],
    "StoreIgnoreRecall": ["interleaved"],
    "NBack": ["interleaved"],
    "NestedAX": ["blocked", "interleaved", "shortblocks"],
    "Stroop": ["blocked", "interleaved"],
    "CardSorting": ["blocked", "interleaved"],
    "SetSize": ["blocked", "interleaved"],
}


def register(id: str, task: TaskLike, curriculum: CurriculumLike = "interleaved", **options: Any) -> None:
    """Give a task under a curriculum an id for `gym.make` and `gym.make_vec`. Mistakes are raised here."""
    TaskEnv(task, curriculum, **options)
    if isinstance(curriculum, str | PathLike) and curriculum not in LIBRARY and Path(curriculum).is_file():
        curriculum = str(Path(curriculum).resolve())  # the id outlasts a change of directory
    gym.register(
        id,
        entry_point=ENTRY_POINT,
        vector_entry_point="ctrl_envs.vector:TaskVectorEnv",
        kwargs={"task": task, "curriculum": curriculum, **options},
        order_enforce=False,  # the environment makes these checks itself, at no cost a step
        disable_env_checker=True,
    )


def ids() -> list[str]:
    """Every id whose environment is a `TaskEnv`, users' own included."""
    return [id for id, spec in gym.registry.items() if spec.entry_point == ENTRY_POINT]


def register_built_in() -> None:
    for task, curricula in BUILT_IN.items():
        for curriculum in curricula:
            register(f"{task}-{curriculum}-v0", task, curriculum)
    register("SocialHierarchy-cueonce-v0", "CueOnce", "turns")
    register("NBack-threeback-v0", "NBack", n=3, letters=10)
    register("NBack-fourback-v0", "NBack", n=4, letters=10)
    register("StoreIgnoreRecall-fivestores-v0", "StoreIgnoreRecall", stores=5)
