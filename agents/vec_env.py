"""Stable-Baselines3 `VecEnv`s whose copies share a clock: a native one, and one for wrappers."""

import secrets
from abc import abstractmethod
from collections.abc import Sequence
from copy import deepcopy
from os import PathLike
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from agents.archive import read_archive, write_archive
from agents.migrations import migrate_place
from ctrl_envs import TaskEnv
from ctrl_envs.checks import MAX_SEED, located, whole_number
from ctrl_envs.clock import Clock
from ctrl_envs.copies import SharedCopies, most_copies
from ctrl_envs.data import fingerprint
from ctrl_envs.env import Bookmark, plain
from ctrl_envs.render import render
from ctrl_envs.stream import Stream

Seeds = Sequence[int | None]
TRUNCATED = "TimeLimit.truncated"


def make_vec_env(
    env: str | gym.Env, n_envs: int = 1, seed: int | None = None, **options: Any
) -> SharedClockVecEnv:
    """Copies of an environment that go through one curriculum together, for a Stable-Baselines3 model.

    Args:
        env: An id, or an environment from `gym.make`. If it is wrapped, so is every copy.
        seed: Copy 0 shows the trials of `reset(seed=seed)`. A model's own seed overrides this one.
        options: Passed to `gym.make` with the id, such as `split` or `block_trials`.
    """
    if isinstance(env, str):
        env = gym.make(env, **options)
    elif options:
        raise ValueError(f"options ({', '.join(options)}) go with an id, not with a finished environment.")
    if not isinstance(core := getattr(env, "unwrapped", None), TaskEnv):
        raise ValueError(f"expected an environment of this suite, or its id, not {env}.")
    if core.copies > 1:
        raise ValueError("these copies share one clock and need no copies=N, which would shorten each phase.")
    n_envs = whole_number(n_envs, "n_envs", 1, most_copies(core))
    envs = TaskVecEnv(core, n_envs) if plain(env) else WrappedVecEnv(env, n_envs)
    envs.start_from(core.start)
    envs.seed(seed)
    return envs


def copies_of(env: gym.Env, count: int, seed: int) -> Any:
    """The same for any environment. One from elsewhere has no clock to share."""
    if isinstance(env.unwrapped, TaskEnv):
        return make_vec_env(env, count, seed)
    envs = DummyVecEnv(_makers(env, count))
    envs.action_space = deepcopy(envs.action_space)
    envs.seed(int(np.random.SeedSequence(seed).generate_state(1)[0]))
    return envs


class SharedClockVecEnv(VecEnv):
    """Copies of an environment that go through one curriculum together: their total of trials counts.

    `seed` followed by `reset` returns to the starting point. In the middle of training either call is
    ambiguous, because new and loaded models make the same ones, so `start_from` has to come first.
    """

    core: TaskEnv
    start: Bookmark | None = None
    guarded = True
    """Whether ambiguous calls are refused. If not, `reset` alone goes on with the curriculum."""
    _clock: Clock | None = None
    _next_seeds: Seeds | None = None
    _trials_at_start = 0
    _chosen_at: int | None = None  # the trial at which start_from was called

    @abstractmethod
    def _begin(self, seeds: Seeds) -> np.ndarray:
        """Start every copy on the clock, and give the observations."""

    @abstractmethod
    def _restart_episodes(self) -> np.ndarray: ...

    @abstractmethod
    def _copies_state(self) -> dict[str, Any]: ...

    @abstractmethod
    def _return_to(self, bookmark: Bookmark) -> None: ...

    @abstractmethod
    def phases(self) -> list[int]:
        """The phase of each copy's step on display."""

    @property
    def clock(self) -> Clock:
        if self._clock is None:
            raise gym.error.ResetNeeded("call envs.reset() first.")
        return self._clock

    @property
    def begun(self) -> bool:
        """Whether the next `reset` goes on with the curriculum."""
        return self._clock is not None and self._next_seeds is None and self._chosen_at != self.clock.trials

    def start_from(self, bookmark: Bookmark | None) -> None:
        """Choose where the next reset and all seeded ones go: to a bookmark, or with None to trial 0."""
        self.start = self.core.checked(bookmark)
        self._chosen_at = self._clock.trials if self._clock else None

    def seed(self, seed: int | None = None) -> Seeds:
        self._refuse_in_training("A seed would take them back to their starting point")
        self._next_seeds = _spread(seed, self.num_envs)
        return self._next_seeds

    def _refuse_in_training(self, ambiguity: str) -> None:
        if (
            self.guarded
            and self.begun
            and self.core.split == "train"
            and self.clock.trials != self._trials_at_start
        ):
            raise ValueError(
                f"these copies are at trial {self.clock.trials:,} of their curriculum. {ambiguity}. "
                "First call envs.start_from(envs.bookmark()) to go on from here, "
                "or envs.start_from(None) to start again."
            )

    def set_options(self, options: Any = None) -> None:
        if options:
            raise ValueError("copies that share a clock take no reset options. See envs.start_from.")

    def reset(self) -> np.ndarray:
        if self.begun:
            if len(self.core.paradigm.curriculum.phases) > 1:
                self._refuse_in_training(
                    'A reset may mean a new model, an evaluation (which needs copies with split="test"), '
                    "or a further call of learn (which takes reset_num_timesteps=False)"
                )
            return self._restart_episodes()
        seeds, self._next_seeds = self._next_seeds or _spread(None, self.num_envs), None
        self._chosen_at = None
        self._clock = Clock(self.core.paradigm, self.core.split, self.core.log, self.num_envs)
        if self.start:
            self._clock.load_state_dict(self.start["clock"], dealt=False)
        self._trials_at_start, observations = self._clock.trials, self._begin(seeds)
        if self.start and "streams" in self.start:  # which hold trials that the clock has already dealt
            self.go_to(self.start)
            return self._restart_episodes()
        return observations

    def bookmark(self) -> Bookmark:
        """The present place of the clock and of each copy, as plain data."""
        copies = self._copies_state()
        return {"of": self.core.identity, "clock": self.clock.state_dict(), **copies}

    def go_to(self, bookmark: Bookmark) -> None:
        """Undo whatever has moved the copies since that bookmark."""
        if len(bookmark["streams"]) != self.num_envs:
            raise ValueError(f"this place is for {len(bookmark['streams'])} copies, not {self.num_envs}.")
        if self._clock is None:
            self.reset()
        self._next_seeds = self._chosen_at = None
        self._return_to(bookmark)
        self.clock.load_state_dict(bookmark["clock"])

    def save(self, path: str | PathLike) -> None:
        """Write the place in the curriculum, which a Stable-Baselines3 model's own file does not hold."""
        about = {"protocol": self.core.paradigm.to_data(), "split": self.core.split, "copies": self.num_envs}
        write_archive(path, about | {"bookmark": self.bookmark()})

    def load(self, path: str | PathLike) -> None:
        """Go to the place that `save` wrote, and make it the starting point."""
        with located(path):
            saved = read_archive(path)
            if "copies" not in saved:
                raise ValueError("this file does not come from a VecEnv's save.")
            migrate_place(saved, self.core, saved["format_version"])
            if f"{fingerprint(saved['protocol'])} {saved['split']}" != self.core.identity:
                raise ValueError("this place is in another task, curriculum or split.")
            self.go_to(saved["bookmark"])
        self.start_from(saved["bookmark"])


class TaskVecEnv(SharedClockVecEnv):
    """Steps all copies with a few array operations. `core` is never stepped, but shows their clock."""

    def __init__(self, core: TaskEnv, n_envs: int) -> None:
        self.core, self.num_envs = core, n_envs
        # Its own action space, because models seed it and draw from it.
        super().__init__(n_envs, core.observation_space, deepcopy(core.action_space))

    def _begin(self, seeds: Seeds) -> np.ndarray:
        self._copies = SharedCopies(
            [Stream(self.core.paradigm, s, self.core.split, self.clock) for s in seeds]
        )
        self.core.follow(self.clock)
        return self._copies.observations()

    def _restart_episodes(self) -> np.ndarray:
        self._copies.restart_episodes(range(self.num_envs))
        return self._copies.observations()

    def _copies_state(self) -> dict[str, Any]:
        return {"streams": [self._copies.stream(copy).state_dict() for copy in range(self.num_envs)]}

    def _return_to(self, bookmark: Bookmark) -> None:
        for copy, state in enumerate(bookmark["streams"]):
            if not (stream := self._copies.stream(copy)).is_at(state):
                stream.load_state_dict(state)
                self._copies.replace(copy, stream)
        self.core.follow(self.clock)

    def phases(self) -> list[int]:
        return [stream.phase_index for stream in self._copies.streams]

    def step_async(self, actions: np.ndarray) -> None:
        if self._clock is None:
            raise gym.error.ResetNeeded("call envs.reset() first.")
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        rewards, truncations, *about = self._copies.step(self._actions)
        observations = self._copies.observations()
        infos = [
            {"target": target, "true_target": true, "context": context, "phase": phase, TRUNCATED: False}
            for target, true, context, phase in zip(*(column.tolist() for column in about), strict=True)
        ]
        # The stream runs on through an episode's end, so the last observation is also the next one's first.
        for copy in truncations.nonzero()[0].tolist():
            infos[copy] |= {TRUNCATED: True, "terminal_observation": observations[copy].copy()}
        return observations, rewards.astype(np.float32), truncations, infos

    def _chosen(self, indices: VecEnvIndices) -> list[int]:
        return list(range(self.num_envs)) if indices is None else np.ravel(indices).tolist()  # type: ignore[arg-type]

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [
            getattr(self if attr_name == "clock" else self.core, attr_name) for _ in self._chosen(indices)
        ]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise NotImplementedError("these copies are rows of one array. Pass options to make_vec_env.")

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list:
        if method_name == "get_wrapper_attr":
            return self.get_attr(args[0], indices)
        if method_name != "render":
            raise NotImplementedError(f"these copies are rows of one array, and have no {method_name}().")
        seen = self._copies.observations()
        return [render(self.core.task, seen[copy], self.render_mode) for copy in self._chosen(indices)]

    def get_images(self) -> Sequence[np.ndarray | None]:
        return self.env_method("render")

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._chosen(indices)]

    def close(self) -> None:
        self.core.close()


class WrappedVecEnv(SharedClockVecEnv, DummyVecEnv):
    """Steps each copy through its wrappers."""

    def __init__(self, env: gym.Env, n_envs: int) -> None:
        DummyVecEnv.__init__(self, _makers(env, n_envs))
        self.action_space = deepcopy(self.action_space)
        self._cores: list[Any] = [env.unwrapped for env in self.envs]
        self.core = self._cores[0]

    def _begin(self, seeds: Seeds) -> np.ndarray:
        shown = [
            env.reset(seed=s, options={"clock": self.clock}) for env, s in zip(self.envs, seeds, strict=True)
        ]
        if any(core.clock is not self.clock for core in self._cores):
            self._clock = None
            raise ValueError("a wrapper's reset must pass `seed` and `options` on to its environment.")
        self.reset_infos = [info for _, info in shown]
        return np.array([observation for observation, _ in shown], self.observation_space.dtype)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self.core.refuse_option(attr_name, value)
        DummyVecEnv.set_attr(self, attr_name, value, indices)

    def phases(self) -> list[int]:
        return [core.sync().phase_index for core in self._cores]

    def _restart_episodes(self) -> np.ndarray:
        return np.asarray(DummyVecEnv.reset(self))

    def _copies_state(self) -> dict[str, Any]:
        streams = [core.sync().state_dict() for core in self._cores]
        return {"streams": streams, "rngs": [core.np_random.bit_generator.state for core in self._cores]}

    def _return_to(self, bookmark: Bookmark) -> None:
        """Only the copies that have moved are reset, because a reset also clears what wrappers hold."""
        for copy, (env, core) in enumerate(zip(self.envs, self._cores, strict=True)):
            if not core.is_at(own := {"clock": bookmark["clock"], "stream": bookmark["streams"][copy]}):
                env.reset(options={"resume": own, "clock": self.clock})
                if "rngs" in bookmark:  # wrappers draw from these
                    core.np_random.bit_generator.state = bookmark["rngs"][copy]


def _makers(env: gym.Env, count: int) -> list[Any]:
    """Copy 0 is the given object, and the others are deep copies."""
    try:
        return [lambda env=env: env for env in [env, *(deepcopy(env) for _ in range(count - 1))]]
    except TypeError as error:
        raise ValueError(
            f"a wrapper holds something that cannot be copied ({error}). Leave it out, or set n_envs=1."
        ) from error


def _spread(seed: int | None, count: int) -> list[int | None]:
    """A seed for each copy. With the usual `seed + i`, runs with neighbouring seeds would share streams."""
    seed = whole_number(secrets.randbits(63) if seed is None else seed, "seed", 0, MAX_SEED)
    return [seed, *(np.random.SeedSequence(seed).generate_state(count - 1, np.uint64) & MAX_SEED).tolist()]
