"""Scoring an agent on one pass through the test split, with no learning."""

import re
from typing import Any, NamedTuple, cast

import gymnasium as gym
import numpy as np

from agents.base import Agent, intact
from ctrl_envs import UNSCORED
from ctrl_envs.env import plain
from ctrl_envs.stream import Chunk


class Answers(NamedTuple):
    """For each trial that was answered: its place in the pass, its correct action, and the response."""

    trials: np.ndarray
    targets: np.ndarray
    responses: np.ndarray


class TestPass:
    """The trials that a test environment shows first, after `reset(seed=seed)`.

    Scores are counts, with the axes (group, correct action, wrong or right).
    """

    __test__ = False  # not one of pytest's

    def __init__(
        self, env: gym.Env, seed: int, reverse: bool | None = None, deterministic: bool = True
    ) -> None:
        core: Any = env.unwrapped
        usual = reverse in (None, core.paradigm.curriculum.phases[-1].reverse)
        self._start: dict[str, Any] = {"seed": seed}
        if not usual:
            self._start["options"] = {"reverse": reverse}
        env.reset(**self._start)
        if not usual and core.clock.phase.reverse != reverse:
            raise ValueError("a wrapper's reset must pass `seed` and `options` on to its environment.")
        self.task, self.deterministic, stream = core.task, deterministic, core.sync()
        chunk, starts = stream.chunk, stream.episode_starts
        self._steps = np.flatnonzero(chunk.targets[0] != UNSCORED)
        observations = self.task.observe(chunk.stimuli[0])
        self.contexts = chunk.contexts[self._steps].astype(int)
        self._switched = _after_a_switch(chunk.contexts, chunk.sequence_starts, starts)[self._steps]
        types = np.asarray(self.task.trial_types(observations, chunk.contexts.astype(int)), str)[self._steps]
        names, places = np.unique(types, return_inverse=True)
        self.type_names = sorted(filter(None, names.tolist()), key=_natural_order)
        self._types = np.array([[*self.type_names, ""].index(name) for name in names], int)[places]
        episode = starts.cumsum() - 1
        step = np.arange(len(episode)) - np.flatnonzero(starts)[episode]
        self.in_bulk = bool(plain(env)) and not _joins_episodes(chunk, episode, self._steps)
        """Whether no episode depends on a wrapper or on the one before, so that they can lie side by side."""
        self.episodes: np.ndarray | None = None
        """The observations as (episodes, steps, channels), if they are certain whatever the responses."""
        if not self.in_bulk:
            self._env = env
            return
        shape = len(chunk.stimuli), episode[-1] + 1, step.max() + 1  # a version for each last response
        self._episodes = np.zeros((*shape, observations.shape[1]), np.float32)  # shorter ones end in blanks
        self._episodes[:, episode, step] = [observations, *map(self.task.observe, chunk.stimuli[1:])]
        self._targets = np.full(shape, UNSCORED)
        self._targets[:, episode, step] = chunk.targets
        self._places = (episode * shape[2] + step)[self._steps]
        self.episodes = None if self.task.reacts else self._episodes[0]

    def answers(self, agent: Any) -> Answers:
        if not self.in_bulk:
            return self._through_the_environment(agent)
        if self.episodes is not None and isinstance(agent, Agent) and intact(agent).responses:
            actions, _ = agent.predict(self.episodes, deterministic=self.deterministic)
            return self.answers_from(self._checked(actions, self.episodes.shape[:2]))
        targets, responses = self._step_by_step(agent)
        return Answers(np.arange(len(self._steps)), targets.take(self._places), responses.take(self._places))

    def answers_from(self, responses: np.ndarray) -> Answers:
        """From a response to each step of `episodes`."""
        return Answers(
            np.arange(len(self._steps)), self._targets[0].take(self._places), responses.take(self._places)
        )

    def _step_by_step(self, agent: Any) -> np.ndarray:
        """Through Stable-Baselines3's interface, which takes one step of each episode."""
        answered = targets, responses = np.empty((2, *self._targets.shape[1:]), int)
        rows, versions, state = np.arange(len(targets)), np.zeros(len(targets), int), None
        for step in range(targets.shape[1]):
            targets[:, step] = self._targets[versions, rows, step]
            responses[:, step], state = self._predict(
                agent, self._episodes[versions, rows, step], state, step == 0
            )
            if self.task.reacts:
                versions = np.where(targets[:, step] == UNSCORED, versions, responses[:, step])
        return answered

    def _through_the_environment(self, agent: Any) -> Answers:
        """The task's own log decides, because a wrapper may change, repeat or skip steps."""
        env, core = self._env, cast(Any, self._env.unwrapped)
        logging, core.log = core.log, True
        (observation, _), core.log = env.reset(**self._start), logging
        stream, state, start, trials, places = core.sync(), None, True, list[int](), list[int]()
        chunk, clock = stream.chunk, stream.clock
        while core.sync().chunk is chunk:
            first, before = self._steps.searchsorted(stream.position), clock.trials
            actions, state = self._predict(agent, np.array(observation)[None], state, start)
            observation, _, terminated, truncated, _ = env.step(int(actions[0]))
            count = min(core.clock.trials - before, len(self._steps) - first)
            trials += range(first, first + count)
            places += range(before, before + count)
            if start := terminated or truncated:
                (observation, _), state = env.reset(), None
        return Answers(np.array(trials, int), *np.hstack(clock.log)[2:, places])

    def _predict(
        self, agent: Any, observations: np.ndarray, state: Any, start: bool
    ) -> tuple[np.ndarray, Any]:
        starts = np.full(len(observations), start)
        actions, state = agent.predict(
            observations, state=state, episode_start=starts, deterministic=self.deterministic
        )
        return self._checked(actions, starts.shape), state

    def _checked(self, given: Any, shape: tuple[int, ...]) -> np.ndarray:
        actions = np.asarray(given)
        if actions.shape != shape:
            raise ValueError(
                f"predict got {shape[0]} observations and gave actions of shape {actions.shape}."
            )
        if (
            actions.dtype.kind not in "iub"
            or actions.min() < 0
            or (self.in_bulk and actions.max() >= len(self.task.actions))
        ):
            raise ValueError(
                f"predict must give whole numbers below {len(self.task.actions)}, not {np.unique(actions)}."
            )
        return actions

    def by_context(self, answers: Answers) -> np.ndarray:
        return self._tally(self.contexts, len(self.task.contexts), answers)

    def by_switch(self, answers: Answers) -> np.ndarray:
        """Rows: sequences in the context of the one before, and sequences after a switch."""
        return self._tally(self._switched + 1, 3, answers)[1:]

    def by_type(self, answers: Answers) -> np.ndarray:
        """A row for each of `type_names`. Trials without a type are left out."""
        return self._tally(self._types, len(self.type_names) + 1, answers)[:-1]

    def _tally(self, groups: np.ndarray, size: int, answers: Answers) -> np.ndarray:
        actions, right = len(self.task.actions), answers.responses == answers.targets
        cells = (groups[answers.trials] * actions + answers.targets) * 2 + right
        return np.bincount(cells, minlength=size * actions * 2).reshape(size, actions, 2)


def _natural_order(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(9), name)


def _joins_episodes(chunk: Chunk, episode: np.ndarray, trial_steps: np.ndarray) -> bool:
    """Whether a step up to an episode's first response depends on the last response of the episode before."""
    if len(chunk.stimuli) == 1:
        return False
    steps = np.arange(len(episode))
    previous_trial = np.append(-1, trial_steps)[trial_steps.searchsorted(steps)]
    opening = (previous_trial < 0) | (episode[previous_trial] != episode)
    return any((table[:, opening] != table[0, opening]).any() for table in (chunk.stimuli, chunk.targets))


def _after_a_switch(
    contexts: np.ndarray, sequence_starts: np.ndarray, episode_starts: np.ndarray
) -> np.ndarray:
    """For each step, 1 or 0; or -1 in an episode's first sequence, which follows nothing."""
    switched = (np.diff(contexts[sequence_starts], prepend=0) != 0).astype(int)
    switched[episode_starts[sequence_starts]] = -1
    return switched[sequence_starts.cumsum() - 1]
