"""A stream joins a task, a curriculum and a seed, and makes steps in bulk. Every interface reads from it."""

from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.checks import CHUNK_STEPS, MAX_ENV_SEED, one_of, whole_number
from ctrl_envs.clock import Clock
from ctrl_envs.feedback import under_rules
from ctrl_envs.order import shuffled_test, test_as_trained, training_order
from ctrl_envs.paradigm import Paradigm
from ctrl_envs.task import UNSCORED

SPLITS, TEST_ORDERS = ("train", "test"), ("shuffled", "training")
FIRST_CHUNK_SEQUENCES = 128  # another number would change the trials of every seed


class Chunk(NamedTuple):
    """Steps drawn ahead. A task that reacts has one version of them for each possible last response."""

    stimuli: np.ndarray  # (versions, steps, ...)
    targets: np.ndarray  # (versions, steps): the correct actions, by which responses are scored
    endorsed: np.ndarray  # (versions, steps): the actions that feedback says are correct
    contexts: np.ndarray
    sequence_starts: np.ndarray


class Steps(NamedTuple):
    """Consecutive steps. Row `i` of every field describes the same step."""

    observations: np.ndarray
    targets: np.ndarray
    contexts: np.ndarray
    phases: np.ndarray
    episode_starts: np.ndarray

    @classmethod
    def join(cls, pieces: list[Steps]) -> Steps:
        return pieces[0] if len(pieces) == 1 else cls(*map(np.concatenate, zip(*pieces, strict=True)))


def reward(responses: Any, targets: Any) -> Any:
    """For one step or an array of them."""
    return (responses == targets) * 1.0


class Stream:
    """The steps of one copy of an environment.

    A reader may run through `chunk` from `position` up to `stop` on its own, because those steps are certain
    whatever the responses. It then hands the responses to `advance`. `take` and `answer` do the same in bulk.
    """

    def __init__(
        self, paradigm: Paradigm, seed: int | None, split: str = "train", clock: Clock | None = None
    ) -> None:
        self.paradigm, self.task, self.split = paradigm, paradigm.task, one_of(split, SPLITS, "split")
        self.clock = clock or Clock(paradigm, self.split)
        entropy = None if seed is None else whole_number(seed, "seed", 0, MAX_ENV_SEED)
        # The key keeps the splits and starting points apart from each other and from any default_rng(seed).
        key = [0xC7A1, SPLITS.index(self.split)]
        if self.clock.trials:
            key.append(self.clock.trials)
        self.rng = np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=key))
        self.last_response = int(self.rng.integers(len(self.task.actions))) if self.task.reacts else 0
        self.position = self.stop = self.revision = self.phase_index = self.drawn = 0
        self.begun = 0  # sequences of the episode that began before the chunk
        self.chunk_sequences = FIRST_CHUNK_SEQUENCES
        self.chunk = Chunk(*np.empty((5, 0), bool))
        self.show(0)

    def show(self, position: int) -> None:
        """Put that step on display, or the first of a new chunk if the clock has moved on."""
        self.position = position
        self._prepare()
        if self.clock.copies:
            self.clock.deal(self.shows_trial())
            self.stop = self.position + 1
        else:
            self.stop = self._after(self.clock.certain())

    def advance(self, responses: np.ndarray) -> None:
        """Answer that many steps from `position` on, and show the next."""
        chunk, end = self.chunk, self.position + len(responses)
        first, last = self._trial_steps.searchsorted((self.position, end))
        if self.clock.log is not None:
            scored = chunk.targets[0, self.position : end] != UNSCORED
            before = np.append(self.last_response, responses[scored])[scored.cumsum() - scored]
            self.note_shown(before * self.task.reacts, np.arange(self.position, end))
        if last > first:
            steps = self._trial_steps[first:last]
            responses = responses[steps - self.position]
            versions: Any = 0
            if self.task.reacts:
                versions = np.append(self.last_response, responses[:-1])
                self.last_response = int(responses[-1])
            self.clock.record(
                self.phase_index, chunk.contexts[steps], chunk.targets[versions, steps], responses
            )
        self.show(end)

    def note_shown(self, versions: Any, positions: Any) -> None:
        if self.clock.log is not None:
            self.clock.shown.append((self.chunk, versions, positions, self.episode_starts[positions]))

    def restart_episode(self) -> None:
        """Begin an episode with the next whole sequence. The steps skipped count for nothing."""
        position = self._sequence_end()
        if position > self.position and (stand_in := self._stand_in()) is not None:
            self.position, self.stop, position = stand_in, stand_in + 1, stand_in
        self.begun = -int(np.count_nonzero(self.chunk.sequence_starts[:position]))
        self._index()
        if position > self.position:
            self.withdraw()
            self.show(position)

    def _stand_in(self) -> int | None:
        """A sequence's first trial, in place of one on display whose phase a shared clock has since left."""
        if self.revision == self.clock.revision or not self.shows_trial():
            return None
        firsts = self._trial_steps[self.chunk.sequence_starts[self._trial_steps]]
        return int(firsts[firsts.searchsorted(self.position) % len(firsts)]) if len(firsts) else None

    def withdraw(self) -> None:
        """Give the trial on display back to a shared clock, unanswered."""
        if self.clock.copies:
            self.clock.deal(-self.shows_trial())

    def take(self, trials: int) -> tuple[Steps, np.ndarray]:
        """The steps up to the end of that many trials, at most `clock.certain()`. Hand them back to `answer`.

        They have the true targets, and come with the endorsed ones. From a task that reacts, take one trial
        at a time unless every response will be correct.
        """
        pieces, endorsed = [], []
        while trials:
            self._prepare()
            end = self._after(trials)
            span, chunk = slice(self.position, end), self.chunk
            shown: Any = self._if_right(span) if self.task.reacts else (0, span)
            targets, observations = chunk.targets[shown], self.task.observe(chunk.stimuli[shown])
            phases = np.full(len(targets), self.phase_index, np.int16)
            pieces.append(
                Steps(observations, targets, chunk.contexts[span], phases, self.episode_starts[span])
            )
            endorsed.append(chunk.endorsed[shown])
            self.note_shown(*shown)
            dealt = int(np.count_nonzero(targets != UNSCORED))
            self.position, trials = end, trials - dealt
            self.clock.deal(dealt)
        return Steps.join(pieces), np.concatenate(endorsed)

    def _if_right(self, span: slice) -> Any:
        """The chunk's version and position for each of these steps, if every response is correct."""
        targets, last = self.chunk.targets[:, span], self.last_response
        scored = targets[0] != UNSCORED
        targets = targets.compress(scored, axis=1)
        responses = np.append(last, targets[0])
        if (targets != targets[0]).any():  # each correct response depends on the one before
            responses[1:] = [last := each[last] for each in zip(*targets.tolist())]  # noqa: B905
        self.last_response, before = int(responses[-1]), responses[scored.cumsum() - scored]
        return before, np.arange(span.start, span.stop)

    def answer(self, steps: Steps, responses: np.ndarray) -> None:
        """Give the responses to the trials among the steps just taken."""
        scored = steps.targets != UNSCORED
        self.clock.record(steps.phases[scored], steps.contexts[scored], steps.targets[scored], responses)
        if self.task.reacts:
            self.last_response = int(responses[-1])
        self.show(self.position)

    def observation(self) -> np.ndarray:
        """A new array for the step on display."""
        return self.task.observe(self.chunk.stimuli[self.last_response, self.position][None])[0]

    def shows_trial(self) -> bool:
        return bool(self.chunk.targets[0, self.position] != UNSCORED)

    def _after(self, trials: int) -> int:
        """The position after that many more trials, or the chunk's end."""
        last = int(self._trial_steps.searchsorted(self.position)) + trials - 1
        return int(self._trial_steps[last]) + 1 if last < len(self._trial_steps) else len(self.chunk.contexts)

    def _sequence_end(self) -> int:
        """Where the next sequence starts: at `position` itself, unless one is under way."""
        ahead = self.chunk.sequence_starts[self.position :]
        return self.position + (int(ahead.argmax()) if ahead.any() else len(ahead))

    def _prepare(self) -> None:
        clock, old = self.clock, self.chunk
        clock.settle()
        if self.position < len(old.contexts) and self.revision == clock.revision:
            return
        if self.revision != clock.revision:
            self.drawn, self.chunk_sequences = 0, FIRST_CHUNK_SEQUENCES
        before = clock.paradigm.curriculum.phases[self.phase_index]
        self.begun += int(np.count_nonzero(old.sequence_starts[: self.position]))
        if before.feedback != clock.phase.feedback:  # no memory passes into or out of a test
            self.begun = 0
        new = self._draw()
        # A sequence under way goes on if the new phase could have drawn it, and is cut short if not.
        rest = slice(self.position, self._sequence_end())
        if (
            rest.stop > rest.start
            and before.rules == clock.phase.rules
            and clock.weights[old.contexts[rest.start]]
        ):
            new = Chunk(
                *(np.concatenate([a[:, rest], b], 1) for a, b in zip(old[:3], new[:3], strict=True)),
                *(np.concatenate([a[rest], b]) for a, b in zip(old[3:], new[3:], strict=True)),
            )
        self.chunk, self.position = new, 0
        self.revision, self.phase_index = clock.revision, clock.phase_index
        self._index()

    def _draw(self) -> Chunk:
        task, phase = self.task, self.clock.phase
        variant = str(phase.variant)
        if self.split == "test":
            shuffled = self.paradigm.test_order == "shuffled"
            contexts = (
                shuffled_test(self.rng, task, self.begun)
                if shuffled
                else test_as_trained(self.rng, self.paradigm)
            )
            sequences = task.test(self.rng, contexts, variant)
        else:
            count, previous = self.chunk_sequences, self.chunk.contexts[-1] if self.drawn else 0
            contexts = training_order(self.rng, phase, self.clock.weights, count, self.drawn, previous)
            sequences = task.sample(self.rng, contexts, variant)
        chunk = _flatten(*under_rules(task, sequences, phase, self.rng), sequences.lengths, contexts)
        self.drawn += len(contexts)
        self.chunk_sequences = max(
            1, min(4 * len(contexts), len(contexts) * CHUNK_STEPS // len(chunk.contexts))
        )
        return chunk

    def _index(self) -> None:
        self._trial_steps = (self.chunk.targets[0] != UNSCORED).nonzero()[0]
        starts, per_episode = self.chunk.sequence_starts.nonzero()[0], self.task.episode_sequences
        self.episode_starts = np.zeros(len(self.chunk.contexts), bool)
        self.episode_starts[starts[-self.begun % per_episode :: per_episode]] = True

    _NUMBERS = (
        *("position", "stop", "revision", "phase_index"),
        *("drawn", "begun", "chunk_sequences", "last_response"),
    )

    def state_dict(self) -> dict[str, Any]:
        """All that the stream needs to go on, apart from its clock."""
        numbers = {name: getattr(self, name) for name in self._NUMBERS}
        return numbers | {"rng": self.rng.bit_generator.state, "chunk": self.chunk._asdict()}

    def is_at(self, state: dict[str, Any]) -> bool:
        """Whether the stream has stayed where it was when it gave or loaded that state."""
        same_draw = self.chunk.contexts is state["chunk"]["contexts"]
        return same_draw and (self.position, self.begun) == (state["position"], state["begun"])

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in self._NUMBERS})
        self.rng.bit_generator.state = state["rng"]
        # Up to format 3, feedback was always true.
        self.chunk = Chunk(**{"endorsed": state["chunk"]["targets"]} | state["chunk"])
        self._index()


def _flatten(
    stimuli: list[np.ndarray],
    targets: list[np.ndarray],
    endorsed: list[np.ndarray],
    lengths: np.ndarray | None,
    contexts: np.ndarray,
) -> Chunk:
    count, longest = targets[0].shape
    used = None if lengths is None else (np.arange(longest) < lengths[:, None]).ravel().nonzero()[0]

    def in_a_row(table: np.ndarray) -> np.ndarray:
        steps = table.reshape(len(table), count * longest, *table.shape[3:])
        return steps if used is None else steps.take(used, axis=1)

    starts = np.zeros((1, count, longest), bool)
    starts[..., 0] = True
    contexts = contexts.astype(np.int16).repeat(longest).reshape(starts.shape)
    true = in_a_row(np.array(targets, np.int16))
    told = true if endorsed is targets else in_a_row(np.array(endorsed, np.int16))
    return Chunk(in_a_row(np.array(stimuli)), true, told, in_a_row(contexts)[0], in_a_row(starts)[0])
