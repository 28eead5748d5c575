"""Where an agent stopped in its environment, from one `learn` to the next and across save and load."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete

from agents.wrappers import Watched, layout_of
from ctrl_envs import Layout, TaskEnv, Timing
from ctrl_envs.clock import NEVER, Clock
from ctrl_envs.env import Bookmark, plain
from ctrl_envs.paradigm import Paradigm
lazy from agents.vec_env import copies_of


class Cursor:
    """The step that the agent has yet to answer, and a bookmark in the curriculum.

    If somebody else uses the environment between two calls of `learn` (an evaluation, another agent), the
    bookmark takes it back to where this agent stopped. An environment from elsewhere has no bookmarks.
    """

    def __init__(self, env: gym.Env, seed: int) -> None:
        self.watched = Watched(env) if isinstance(env.unwrapped, TaskEnv) and not plain(env) else None
        self.env: gym.Env = self.watched or env
        self.seed = seed
        self.observation: Any = None
        self.episode_start = True
        self.memory: tuple[np.ndarray, ...] = ()  # what `preferences` carries from step to step in training
        self.bookmark: Bookmark | None = None

    @property
    def in_suite(self) -> bool:
        return isinstance(core := self.env.unwrapped, TaskEnv | StandInEnv) and hasattr(core, "task")

    @property
    def trials_per_step(self) -> int:
        """The most that one step has taken. Behind wrappers it is 0 until a trial has shown it."""
        return self.watched.trials_per_step if self.watched else 1

    @property
    def layout(self) -> Layout | None:
        """For an agent that relies on it. The steps that follow are checked against it."""
        if (layout := layout_of(self.env)) and self.watched:
            self.watched.rely_on_layout()
        return layout

    @property
    def clock(self) -> Clock | None:
        """A copy of the clock as the agent left it, whoever has used the environment since."""
        core = self.env.unwrapped
        if self.bookmark is None or (paradigm := getattr(core, "paradigm", None)) is None:
            return None
        clock = Clock(paradigm)
        clock.load_state_dict(self.bookmark["clock"])
        return clock

    @property
    def withholds_feedback(self) -> bool:
        return isinstance(core := self.env.unwrapped, TaskEnv) and core.paradigm.curriculum.withholds_feedback

    def stretches(self, trials: int) -> Iterator[tuple[int, bool]]:
        """These trials in parts, each with whether it has feedback. Answer each before asking for more."""
        if not self.withholds_feedback:
            yield trials, True
            return
        core: Any = self.env.unwrapped
        goal = core.clock.trials + trials
        while (clock := core.clock).trials < goal:
            yield min(goal - clock.trials, clock.certain()), clock.phase.feedback

    @contextmanager
    def resumed(self) -> Iterator[None]:
        core = self.env.unwrapped
        if not isinstance(core, TaskEnv):
            if self.observation is None:
                self.observation, self.episode_start = self.env.reset(seed=self.seed)[0], True
            yield
            return
        if self.bookmark is None:
            self.observation, _ = self.env.reset(seed=self.seed)
        elif self.bookmark["clock"]["waiting"]:
            raise ValueError(
                "learn was interrupted in the middle of a batch. Load a saved agent, or make one."
            )
        elif self.observation is None or not core.is_at(self.bookmark):
            self.observation, _ = self.env.reset(options={"resume": self.bookmark})
            if not core.is_at(self.bookmark):
                raise ValueError("a wrapper's reset must pass `seed` and `options` on to its environment.")
        try:
            yield
        except BaseException:
            self.observation = None  # the next call reads it anew
            raise
        finally:
            self.bookmark = core.bookmark()

    def state_dict(self) -> dict[str, Any]:
        env: Any = self.env
        core, layout = env.unwrapped, layout_of(env)
        if isinstance(core, StandInEnv):
            return core.saved
        task: dict[str, Any] = {}
        if isinstance(core, TaskEnv):
            task = {
                "protocol": core.paradigm.to_data(),
                "split": core.split,
                "test_order": core.paradigm.test_order,
                "timing": core.task.timing._asdict(),
            }
        return task | {
            "wrapped": type(env) is not TaskEnv,
            "low": env.observation_space.low,
            "high": env.observation_space.high,
            "actions": int(env.action_space.n),
            "layout": layout and asdict(layout),
            "bookmark": self.bookmark,
            "episode_start": self.episode_start,
            "memory": self.memory,
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.bookmark, self.episode_start = saved["bookmark"], saved["episode_start"]
        self.memory = tuple(saved["memory"])


class CursorInCopies(Cursor):
    """For an agent that learns from many copies of its environment, which keep their own bookmarks."""

    def __init__(self, env: gym.Env, seed: int, count: int) -> None:
        super().__init__(env, seed)
        self.envs = copies_of(self.env, count, seed)
        self.envs.guarded = False  # the bookmark undoes whatever else is done to them
        if count == 1 or not self.withholds_feedback:
            return
        for phase in self.envs.core.paradigm.curriculum.phases:
            if phase.feedback and (phase.shortest or NEVER) < 2 * count:
                raise ValueError(
                    f"{count} copies learn only when all have feedback, and a phase has it for just "
                    f"{phase.shortest} trials. Use fewer copies, as with n_envs=1."
                )

    def stretches(self, trials: int) -> Iterator[tuple[int, bool]]:
        """Copies enter a phase one by one, so their learner asks `have_feedback` before each vector step."""
        yield trials, True

    def have_feedback(self) -> bool:
        if not self.withholds_feedback:
            return True
        phases = self.envs.core.paradigm.curriculum.phases
        return all(phases[index].feedback for index in self.envs.phases())

    @property
    def trials_per_step(self) -> int:
        return max(self.envs.get_attr("trials_per_step")) if self.watched else 1

    @contextmanager
    def resumed(self) -> Iterator[None]:
        if not isinstance(self.env.unwrapped, TaskEnv):
            yield
            return
        if self.bookmark is None:
            self.envs.start_from(self.env.unwrapped.start)
            self.envs.seed(self.seed)
        else:
            self.envs.go_to(self.bookmark)
        try:
            yield
        finally:
            if self.envs.begun:
                self.bookmark = self.envs.bookmark()


class StandInEnv(gym.Env):
    """The spaces of an environment that a file cannot bring back. An agent can predict, but not learn."""

    def __init__(self, saved: dict[str, Any], reason: str, paradigm: Paradigm | None = None) -> None:
        self.saved, self.reason, self.paradigm = saved, reason, paradigm
        self.observation_space = Box(saved["low"], saved["high"], dtype=saved["low"].dtype.type)
        self.action_space = Discrete(saved["actions"])
        self.layout = saved["layout"] and Layout(**saved["layout"])
        if "timing" in saved:
            self.task = SimpleNamespace(timing=Timing(**saved["timing"]))

    def reset(self, **_: Any) -> Any:
        raise ValueError(
            f"{self.reason} To go on learning, pass the environment: agents.load(path, env=env)."
        )

    def step(self, action: Any) -> Any:
        self.reset()
