"""Checks of what users' wrappers do, made on the real steps of training as they pass."""

from typing import Any

import gymnasium as gym
import numpy as np

from ctrl_envs import UNSCORED, Layout

OUTSHONE = 20  # showings in a row, which noise alone does not explain


def layout_of(env: gym.Env) -> Layout | None:
    """The outermost layout, unless it does not fit the observations."""
    layout = env.get_wrapper_attr("layout") if env.has_wrapper_attr("layout") else None
    fits = isinstance(layout, Layout) and (len(layout.channels),) == env.observation_space.shape
    return layout if fits else None


class Watched(gym.Wrapper):
    """Goes around a task's wrappers, and changes nothing."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.core: Any = env.unwrapped
        self.trials_per_step = 0
        """The most that one step has taken."""
        self._outshone: np.ndarray | None = None

    def rely_on_layout(self) -> None:
        """From now on, refuse channels that have moved, unless a wrapper has declared where they are."""
        owner: Any = self.env
        while isinstance(owner, gym.Wrapper) and not hasattr(owner, "layout"):
            owner = owner.env
        if owner is self.core and self.core.layout is self.core.task.layout:
            self._outshone = np.zeros(len(self.core.layout.channels), int)

    def step(self, action: Any) -> Any:
        before, outcome = self.core.stepped_trials, self.env.step(action)
        self.trials_per_step = max(self.trials_per_step, self.core.stepped_trials - before)
        if self._outshone is not None:
            self._check_channels(self.core.on_display(), np.asarray(outcome[0]), self._outshone)
        return outcome

    def _check_channels(self, shown: np.ndarray, seen: np.ndarray, streaks: np.ndarray) -> None:
        """A lit channel has moved if a dark one has its very value, or outshines it time after time."""
        lit = shown > 0
        outshone = seen[lit] < seen[~lit].max(initial=-np.inf)
        streaks[lit] = (streaks[lit] + 1) * outshone
        if outshone.any() and (streaks.max() >= OUTSHONE or np.array_equal(np.sort(shown), np.sort(seen))):
            raise ValueError(
                "this agent uses the task's layout, and there is a wrapper that moves its channels. Give it "
                "a `layout`: a ctrl_envs.Layout, env.unwrapped.layout if that still holds, or None."
            )


class Taught(gym.Wrapper):
    """Gives as `info["target"]` the action that is correct outside the wrappers, or refuses to go on."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.core: Any = env.unwrapped
        self.declared = env.has_wrapper_attr("sets_target") and env.get_wrapper_attr("sets_target")
        self.swapped: bool | None = None
        """Whether two buttons have changed places and their targets have not, as on the first trial."""

    def step(self, action: Any) -> Any:
        *outcome, info = self.env.step(action)
        if "target" not in info:
            raise ValueError("a supervised agent needs info['target'], and a wrapper has removed it.")
        (response, target), taught = self.core.answered, info["target"]
        if self.declared or UNSCORED in (target, taught):
            return *outcome, info
        if self.swapped is None:
            self.swapped = len(self.core.task.actions) == 2 and action == 1 - response and taught == target
        if self.swapped:
            taught = 1 - taught
        if (action != response or self.swapped) and (action == taught) != (response == target):
            raise ValueError(
                "a wrapper changes the actions, so it must change info['target'] to match. If the target is "
                "right as it is, as when presses slip, give the wrapper the attribute sets_target = True."
            )
        return *outcome, info | {"target": taught}
