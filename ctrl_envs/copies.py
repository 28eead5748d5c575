"""Many streams stepped together with numpy: the engine of the vector environments."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.checks import CHUNK_STEPS, MAX_VALUES
from ctrl_envs.env import TaskEnv, invalid_action
from ctrl_envs.stream import Stream, reward
from ctrl_envs.task import UNSCORED

MAX_COPIES, MAX_BYTES = 16_384, 2 * 10**9


class Outcome(NamedTuple):
    """For each copy, the step just answered."""

    rewards: np.ndarray
    truncations: np.ndarray
    targets: np.ndarray
    """Those that feedback endorses."""
    true_targets: np.ndarray
    contexts: np.ndarray
    phases: np.ndarray


class Copies:
    """One stream for each seed, each with a clock of its own.

    The streams' chunks lie side by side in flat arrays, so a step of all copies is a few array operations.
    """

    def __init__(self, streams: Sequence[Stream]) -> None:
        self.task, self.streams = streams[0].task, list(streams)
        self._at, self._stops, self._phases, self._revisions, self._versions = np.zeros(
            (5, len(streams)), int
        )
        self._capacity = CHUNK_STEPS * 5 // 4  # steps a copy
        size, like = self._capacity * len(self.streams), self.streams[0].chunk.stimuli
        self._stimuli = np.zeros((len(like), size, *like.shape[2:]), like.dtype)
        self._targets, self._endorsed = np.zeros((2, len(like), size), np.int16)
        self._contexts, self._responses = np.zeros((2, size), np.int16)
        self._episode_starts = np.zeros(size, bool)
        self._loaded: list[np.ndarray | None] = [None] * len(self.streams)
        for copy in range(len(self.streams)):
            self._load(copy)

    def _load(self, copy: int) -> None:
        stream, base = self.streams[copy], copy * self._capacity
        chunk = stream.chunk
        if stream.episode_starts is not self._loaded[copy]:
            if len(chunk.contexts) > self._capacity or not np.can_cast(
                chunk.stimuli.dtype, self._stimuli.dtype
            ):
                return self._grow(copy)
            span = slice(base, base + len(chunk.contexts))
            self._stimuli[:, span], self._targets[:, span] = chunk.stimuli, chunk.targets
            self._endorsed[:, span] = chunk.endorsed
            self._contexts[span], self._episode_starts[span] = chunk.contexts, stream.episode_starts
            self._loaded[copy] = stream.episode_starts
            self._phases[copy], self._revisions[copy] = stream.phase_index, stream.revision
        self._at[copy], self._versions[copy] = base + stream.position, stream.last_response
        self._stops[copy] = base + self._stop_of(stream)

    def _stop_of(self, stream: Stream) -> int:
        """How far a copy may run before its stream has to hear of it."""
        return stream.stop

    def observations(self) -> np.ndarray:
        return self.task.observe(self._shown(self._stimuli))

    def _shown(self, versions: np.ndarray) -> np.ndarray:
        return versions[self._versions, self._at] if self.task.reacts else versions[0].take(self._at, axis=0)

    def step(self, actions: Any, resting: np.ndarray | None = None) -> Outcome:
        """Answer each copy's step. A resting copy ignores its action and stays where it is."""
        responses = self._checked(actions)
        targets, endorsed = self._shown(self._targets).astype(int), self._shown(self._endorsed).astype(int)
        contexts, phases = self._contexts[self._at].astype(int), self._phases.copy()
        self._responses[self._at] = responses
        self._at += 1
        if resting is not None:
            self._at -= resting
            targets[resting] = endorsed[resting] = UNSCORED
        self._record(phases, contexts, targets, responses)
        if self.task.reacts:
            np.copyto(self._versions, responses, where=targets != UNSCORED)
        self._show_next()
        truncations = self._episode_starts[self._at]
        if resting is not None:
            truncations &= ~resting
        return Outcome(reward(responses, endorsed), truncations, endorsed, targets, contexts, phases)

    def _checked(self, actions: Any) -> np.ndarray:
        responses = np.asarray(actions)
        if responses.shape != self._at.shape:
            raise ValueError(
                f"give one action for each of {len(self._at)} copies, not shape {responses.shape}."
            )
        if responses.dtype.kind not in "iub":
            raise invalid_action(self.task, responses[0])
        responses = responses.astype(np.int64, copy=False)
        if responses.view(np.uint64).max() >= len(self.task.actions):  # negative ones wrap to huge
            raise invalid_action(self.task, int(responses[responses.view(np.uint64).argmax()]))
        return responses

    def _record(self, *answered: np.ndarray) -> None:
        """Each stream hears of its responses when its copy has run as far as it may."""

    def _show_next(self) -> None:
        for copy in (self._at == self._stops).nonzero()[0].tolist():
            self._catch_up(copy)
            self._load(copy)

    def _catch_up(self, copy: int) -> None:
        """Bring a stream to where its copy stands."""
        stream, at = self.streams[copy], self._at[copy]
        if at > (first := copy * self._capacity + stream.position):
            stream.advance(self._responses[first:at])

    def _grow(self, copy: int) -> None:
        """Make room for a copy's new chunk, keeping every copy's place and responses."""
        count, old, chunk = len(self.streams), self._capacity, self.streams[copy].chunk
        self._capacity = max(old, len(chunk.contexts) * 5 // 4)

        def widen(array: np.ndarray, axis: int = 0) -> np.ndarray:
            before, after = array.shape[:axis], array.shape[axis + 1 :]
            padding = [(0, 0)] * (array.ndim + 1)
            padding[axis + 1] = (0, self._capacity - old)
            return np.pad(array.reshape(*before, count, old, *after), padding).reshape(*before, -1, *after)

        self._stimuli = widen(self._stimuli, 1).astype(np.result_type(self._stimuli, chunk.stimuli))
        self._targets, self._endorsed = widen(self._targets, 1), widen(self._endorsed, 1)
        self._contexts = widen(self._contexts)
        self._responses, self._episode_starts = widen(self._responses), widen(self._episode_starts)
        for places in (self._at, self._stops):
            places += np.arange(count) * (self._capacity - old)
        self._load(copy)

    def restart_episodes(self, copies: Sequence[int]) -> None:
        for copy in copies:
            if not self._episode_starts[self._at[copy]]:
                self._catch_up(copy)
                self.streams[copy].restart_episode()
                self._load(copy)

    def stream(self, copy: int) -> Stream:
        """A copy's stream, brought up to date."""
        self._catch_up(copy)
        self._load(copy)
        return self.streams[copy]

    def replace(self, copy: int, stream: Stream) -> None:
        self.streams[copy] = stream
        self._load(copy)


class SharedCopies(Copies):
    """Streams on one clock, which hears of every vector step."""

    def _stop_of(self, stream: Stream) -> int:
        return len(stream.chunk.contexts)

    def _record(self, *answered: np.ndarray) -> None:
        clock, scored = self.streams[0].clock, answered[2] != UNSCORED
        clock.record(*(column[scored] for column in answered))
        if clock.log is None:
            return
        for copy in scored.nonzero()[0].tolist():
            self.streams[copy].note_shown(self._versions[copy], [(self._at[copy] - 1) % self._capacity])

    def _show_next(self) -> None:
        """Copies are dealt their steps one by one, where a phase may end between two of them."""
        clock = self.streams[0].clock
        clock.settle()
        due = (self._at == self._stops) | (self._revisions != clock.revision) | (clock.room() < len(self._at))
        for copy in due.nonzero()[0].tolist():
            self._catch_up(copy)
            self.streams[copy].show(self.streams[copy].position)
            self._load(copy)
        clock.deal(int(np.count_nonzero(self._shown(self._targets) != UNSCORED)) - clock.waiting)

    def _catch_up(self, copy: int) -> None:
        self.streams[copy].position = int(self._at[copy]) - copy * self._capacity
        self.streams[copy].last_response = int(self._versions[copy])


def most_copies(single: TaskEnv) -> int:
    """How many copies fit in memory. Each keeps a chunk of steps in its stream, and again in `Copies`."""
    chunk = Stream(single.paradigm, 0, single.split).chunk
    size = sum(field.nbytes for field in chunk) * max(1, CHUNK_STEPS / len(chunk.contexts))
    return max(1, min(MAX_COPIES, int(MAX_BYTES / (2.5 * size)), MAX_VALUES // len(single.layout.channels)))
