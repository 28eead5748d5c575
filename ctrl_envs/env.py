"""The Gymnasium environment."""

from dataclasses import replace
from operator import index
from types import MethodType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete

from ctrl_envs.checks import MAX_ENV_SEED, flag, one_of, whole_number, with_keys
from ctrl_envs.clock import Clock
from ctrl_envs.paradigm import CurriculumLike, Paradigm, TaskLike
from ctrl_envs.render import RENDER_MODES, render
from ctrl_envs.stream import SPLITS, TEST_ORDERS, Stream, reward
from ctrl_envs.task import UNSCORED, Layout, Task

Bookmark = dict[str, Any]
"""A place in a curriculum, as plain data."""


class TaskEnv(gym.Env[np.ndarray, Any]):
    """A task under a curriculum.

    Observations are float32 in [0, 1], one value for each channel of the task's layout. Actions are
    discrete. Reward is 1 for a correct response and 0 otherwise. `info` describes the step just answered:
    its `target` (-1 where no response is scored), `context` and `phase`. Where a phase makes feedback
    mislead or withholds it, reward and `target` follow the feedback, and `true_target` is the correct action.
    An episode holds whole sequences and ends with `truncated`; it does not bound a phase.

    `reset(seed=s)` returns to the starting point, which is the curriculum's first trial unless `start_from`
    has named another. `reset()` goes on with the curriculum, from the next whole sequence.

    Args:
        task: A built-in task's name, `module:Class`, a `Task` subclass or an instance.
        curriculum: A `Curriculum`, a name from the library, a TOML or Python file, or a function of the task.
        split: "train", or "test" for the held-out trials of every context, over and over.
        log: Whether `clock.log` keeps every trial.
        test_order: "shuffled" is the same test under every curriculum. "training" follows the last phase.
        copies: How many independent copies feed one learner. Each gets that part of every phase's `trials`.
        options: Passed to the task or to the curriculum's function, such as `grid_size` or `block_trials`.
    """

    metadata = {"render_modes": RENDER_MODES, "render_fps": 2}  # noqa: RUF012
    warns = False
    """Whether it says so when training ends short of the last phase."""

    def __init__(
        self,
        task: TaskLike,
        curriculum: CurriculumLike = "interleaved",
        split: str = "train",
        render_mode: str | None = None,
        log: bool = False,
        test_order: str = "shuffled",
        copies: int = 1,
        **options: Any,
    ) -> None:
        built, self.copies = Paradigm.build(task, curriculum, **options), whole_number(copies, "copies")
        phases = built.curriculum.divided(self.copies) if self.copies > 1 else built.curriculum
        self.paradigm = replace(
            built, curriculum=phases, test_order=one_of(test_order, TEST_ORDERS, "test_order")
        )
        self.task: Task = self.paradigm.task
        self.layout: Layout = self.task.layout
        self.split, self.log = one_of(split, SPLITS, "split"), flag(log, "log")
        self.render_mode = render_mode and one_of(render_mode, RENDER_MODES, "render_mode")
        self.observation_space = Box(0, 1, (len(self.layout.channels),), np.float32)
        self.action_space = Discrete(len(self.task.actions))
        self._actions, self._reacts = len(self.task.actions), self.task.reacts
        self._stream: Stream | None = None
        self.start: Bookmark | None = None
        self._followed: Clock | None = None
        self._loaded: np.ndarray | None = None
        self._responses: list[int] = []
        self._targets: list[int] = []
        self._endorsed: list[int] = []
        self._at = self._stop = self._phase = 0
        self.stepped_trials = 0
        """All the trials that `step` has ever answered. Unlike the clock, it costs nothing to read."""
        self.answered = 0, UNSCORED
        """The last response and its target, as they were inside any wrappers."""
        self.warns = True

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """`options` may hold a `bookmark` to go to, which also becomes the starting point.

        In a test, `reverse` chooses the rule, which is otherwise that of the curriculum's last phase.
        Agents pass `resume`, a bookmark that leaves the starting point alone, and a shared `clock` to join.
        """
        for name in vars(self).keys() & self.paradigm.options.keys():
            self.refuse_option(name, vars(self)[name])
        if seed is None and not options and self._stop and self._episode_starts[self._at]:
            return self.on_display(), {}
        options = with_keys(options or {}, ["bookmark", "resume", "clock", "reverse"], "reset option")
        if "reverse" in options and self.split != "test":
            raise ValueError("the reset option reverse is for tests. In training, give it to a phase.")
        seed = None if seed is None else whole_number(seed, "seed", 0, MAX_ENV_SEED)
        super().reset(seed=seed)
        if "bookmark" in options:
            self.start_from(options["bookmark"])
        if seed is None and not options and self._stream is not None:
            self.sync().restart_episode()
        else:
            reverse = flag(options["reverse"], "reverse") if "reverse" in options else None
            self._begin(seed, options.get("bookmark", options.get("resume")), options.get("clock"), reverse)
        self._load()
        return self.on_display(), {}

    def _begin(
        self, seed: int | None, bookmark: Bookmark | None, shared: Clock | None, reverse: bool | None
    ) -> None:
        if shared is not None and not (isinstance(shared, Clock) and shared.copies):
            raise ValueError("the clock to join must be a Clock made with copies=N.")
        clock = Clock(self.paradigm, self.split, self.log, reverse=reverse)
        if bookmark and bookmark.get("stream"):
            stream = Stream(self.paradigm, seed, self.split, clock)
            stream.load_state_dict(bookmark["stream"])
            clock.load_state_dict(bookmark["clock"], dealt=False)
            stream.clock = shared or clock
        else:
            if start := bookmark or (self.bookmark() if self._followed and seed is None else self.start):
                clock.load_state_dict(start["clock"], dealt=False)
            if self._stream is not None and self._stream.clock is shared:
                self.sync().withdraw()
            if seed is None and shared is None:
                seed = self.np_random_seed
            stream = Stream(self.paradigm, seed, self.split, shared or clock)
        self._stream, self._followed, self._responses = stream, None, []

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Bulk readers take the same steps from the stream, so a change to what happens belongs there."""
        try:
            response = index(action)
        except TypeError:
            response = int(action) if isinstance(action, np.bool_) else -1
        if not 0 <= response < self._actions:
            raise invalid_action(self.task, action)
        if not self._stop:
            self._load()
        at = self._at
        true, target = self._targets[at], self._endorsed[at]
        info = {"target": target, "true_target": true, "context": self._contexts[at], "phase": self._phase}
        self._responses.append(response)
        self.stepped_trials += true >= 0
        self.answered = response, target
        self._at = at = at + 1
        if at == self._stop:
            self._load()
            at = self._at
        elif self._reacts and true >= 0:
            self._version = response
            self._observations, self._targets, self._endorsed = self._versions[response]
        return self._observations[at], reward(response, target), False, self._episode_starts[at], info

    def _load(self) -> None:
        """Copy what `step` reads into lists, which are faster to index than arrays."""
        stream = self.sync()
        if stream.episode_starts is not self._loaded:
            self._loaded, chunk = stream.episode_starts, stream.chunk
            targets = chunk.targets.tolist()
            endorsed = targets if chunk.endorsed is chunk.targets else chunk.endorsed.tolist()
            self._versions = list(zip(map(self.task.observe, chunk.stimuli), targets, endorsed, strict=True))
            self._stimuli, self._contexts = chunk.stimuli, chunk.contexts.tolist()
            self._episode_starts: list[bool] = stream.episode_starts.tolist()
        self._version = stream.last_response
        self._observations, self._targets, self._endorsed = self._versions[self._version]
        self._at, self._stop, self._phase = stream.position, stream.stop, stream.phase_index

    def on_display(self) -> np.ndarray:
        """A new array for the step on display: the caller may have changed the one that `step` gave."""
        return self.task.observe(self._stimuli[self._version, self._at : self._at + 1])[0]

    def sync(self) -> Stream:
        """Hand the stream the responses that `step` has gathered. The caller may then read on from it."""
        if self._stream is None:
            raise gym.error.ResetNeeded("call env.reset() first.")
        if self._responses:
            responses, self._responses = self._responses, []
            self._stream.advance(np.array(responses, np.int16))
        self._stop = 0  # makes the next step look at the stream again
        return self._stream

    @property
    def clock(self) -> Clock:
        return self._followed or self.sync().clock

    def follow(self, clock: Clock) -> None:
        """Until the next reset, show the clock of copies that are stepped in this environment's place."""
        self._followed, self._stream, self._stop = clock, None, 0

    @property
    def identity(self) -> str:
        return f"{self.paradigm.fingerprint} {self.split}"

    def bookmark(self) -> Bookmark:
        """The present place in the curriculum, for `start_from` or `reset(options={"bookmark": ...})`."""
        stream = None if self._followed else self.sync().state_dict()
        return {"of": self.identity, "clock": self.clock.state_dict(), "stream": stream}

    def start_from(self, bookmark: Bookmark | None) -> None:
        """Choose where seeded resets return to: a bookmark's place, or with None the first trial."""
        self.start = self.checked(bookmark)

    def checked(self, bookmark: Any) -> Bookmark | None:
        if bookmark is not None and not (isinstance(bookmark, dict) and "clock" in bookmark):
            raise ValueError("the bookmark must be one that env.unwrapped.bookmark() returned.")
        if bookmark and bookmark.get("of", self.identity) != self.identity:
            raise ValueError("the bookmark belongs to another task, curriculum or split.")
        return bookmark

    def is_at(self, bookmark: Bookmark) -> bool:
        """Whether nobody has moved the environment since it gave that bookmark or went to it."""
        return self._stream is not None and self.sync().is_at(bookmark["stream"])

    def refuse_option(self, name: str, value: Any) -> None:
        if name in self.paradigm.options and not np.array_equal(value, self.paradigm.options[name]):
            raise ValueError(f"{name} cannot change once the environment is made. Pass it to gym.make.")

    def set_wrapper_attr(self, name: str, value: Any, **keys: Any) -> Any:
        self.refuse_option(name, value)
        return super().set_wrapper_attr(name, value, **keys)

    @property
    def np_random(self) -> np.random.Generator:
        """For wrappers. The trials come from a generator of their own."""
        return super().np_random

    @np_random.setter
    def np_random(self, value: np.random.Generator) -> None:
        raise ValueError("the trials do not come from np_random. Use env.reset(seed=...).")

    def close(self) -> None:
        if self.warns and (self._stream or self._followed):
            self.warns = False
            self.clock.warn_if_short()

    def __del__(self) -> None:
        TaskEnv.close(self)  # Stable-Baselines3 never closes an environment

    def render(self) -> Any:
        return render(self.task, self.sync().observation(), self.render_mode)


_STEP, _RESET = TaskEnv.step, TaskEnv.reset


def plain(env: gym.Env) -> TaskEnv | None:
    """The environment, if no wrapper, subclass or patch is in the way. Only then is it read in bulk."""
    if type(env) is TaskEnv and (env.step, env.reset) == (MethodType(_STEP, env), MethodType(_RESET, env)):
        return env
    return None


def invalid_action(task: Task, action: object) -> ValueError:
    choices = ", ".join(f"{number} ({name})" for number, name in enumerate(task.actions))
    return ValueError(f"action {action!r} is outside the action space. Valid choices: {choices}.")
