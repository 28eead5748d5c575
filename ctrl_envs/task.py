"""What a task declares. A task says what is shown and what is correct, and knows no schedule or agent."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.checks import one_of, signature

BLANK = -1  # in place of a channel: nothing is lit
UNSCORED = -1  # in place of a target: no response is scored
DISTANCE = "distance "  # and a number: the name of a type in a task with ranks


@dataclass(frozen=True)
class Layout:
    """The meaning of an observation's channels."""

    channels: Sequence[str]
    """The name of each element of an observation."""
    cues: Sequence[str] = ()
    """The names of the channels that announce a context."""
    slots: Sequence[Sequence[str]] = ()
    """Groups of channels that share one vocabulary, in the same order. By default, all but the cues."""
    sequential: bool = False
    """Whether cues and stimuli come one at a time, each on a step of its own."""

    def __post_init__(self) -> None:
        if len(self._index) != len(self.channels):
            raise ValueError("a layout's channels need different names.")
        if len({len(slot) for slot in self.slots}) > 1:
            raise ValueError("a layout's slots share one vocabulary, so they need the same length.")
        for group in (self.cues, *self.slots):
            self.indices(group)

    @cached_property
    def _index(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.channels)}

    def indices(self, names: Sequence[str]) -> np.ndarray:
        known = self._index
        return np.array([known[n if n in known else one_of(n, known, "channel")] for n in names], dtype=int)

    @property
    def slot_indices(self) -> np.ndarray:
        """Channel indices, of shape (slots, vocabulary)."""
        if not self.slots:
            return np.delete(np.arange(len(self.channels)), self.indices(self.cues))[None]
        return np.array([self.indices(slot) for slot in self.slots])


class Timing(NamedTuple):
    """How long steps last, in milliseconds, for agents that run in continuous time."""

    stimulus: int = 400
    delay: int = 400
    """The length of a blank step."""
    outcome: int = 400
    """The window after a scored step in which its reward arrives, with the same observation on."""
    outcome_overlaps: bool = False
    """Whether that window takes no time of its own and runs during the next step."""


class Sequences(NamedTuple):
    """Sequences of steps, one a row. Each is self-contained: its targets follow from its own stimuli."""

    stimuli: np.ndarray
    """Of shape (sequences, steps, ...): what `Task.observe` turns into observations."""
    targets: np.ndarray
    """Of shape (sequences, steps): the correct action, or `UNSCORED`."""
    lengths: np.ndarray | None = None
    """How many steps of each row are used. By default, all."""


class Task(ABC):
    """Subclass this, set `layout` and `contexts`, and fill `sample`.

    The constructor's arguments are the task's options. Keep each as an attribute, as a dataclass does.
    A task keeps no other state, and draws every random number from the `rng` that it is given.
    """

    layout: Layout
    contexts: Sequence[str] = ("default",)
    actions: Sequence[str] = ("left", "right")
    variants: Sequence[str] = ("full",)
    """The first is the task proper."""
    shaping: Sequence[str] = ()
    """The easier variants that lead up to it, in order."""
    timing = Timing()
    episode_sequences = 100
    test_sequences = 100
    """The size of the test set, for each context."""
    shuffled_test = False
    """Whether the test is shuffled even under `test_order="training"`."""
    reacts = False
    """Whether steps depend on the last response, through `react`."""
    ideal_accuracy = 1.0
    """The ideal observer's expected score in the shuffled test, if no agent can be perfect."""

    @abstractmethod
    def sample(self, rng: np.random.Generator, contexts: np.ndarray, variant: str) -> Sequences:
        """One training sequence for each context index."""

    def test(self, rng: np.random.Generator, contexts: np.ndarray, variant: str) -> Sequences:
        """The test set: `contexts` holds each context `test_sequences` times."""
        return self.sample(rng, contexts, variant)

    def react(self, sequences: Sequences, last_response: int) -> Sequences:
        """The sequences as they are after that response. Which steps are scored must stay the same.

        Stimuli that show feedback should take it from `sequences.targets`, which then follow the phase.
        """
        return sequences

    def observe(self, stimuli: np.ndarray) -> np.ndarray:
        """A new float32 observation for each step. By default a stimulus lists the channels that are lit."""
        width = len(self.layout.channels)
        lit = stimuli.reshape(len(stimuli), -1).T
        cells = np.zeros(len(stimuli) * width + 1, np.float32)  # blanks land in the spare last cell
        cells[np.where(lit == BLANK, -1, lit + np.arange(0, len(cells) - 1, width))] = 1
        return cells[:-1].reshape(-1, width)

    def describe(self, observation: np.ndarray) -> str:
        """What a person sees."""
        return "  ".join(compress(self.layout.channels, observation)) or "."

    def trial_types(self, observations: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        """The name of each step's type, or "" for none. The steps are consecutive, in whole sequences."""
        return np.full(len(contexts), "")

    def stimulus_features(self, observations: np.ndarray) -> dict[str, np.ndarray]:
        """Columns of the trial log, with a value for each of these consecutive steps.

        By default there is one: the description of the stimulus, which for a blank step is the one before.
        """
        shown = latest(np.arange(len(observations)), observations.max(axis=1) > 0).clip(0)
        return {"stimulus": np.array([self.describe(observation) for observation in observations[shown]])}

    def derived_columns(self, columns: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
        """For `fit`: the columns that follow from one person's others, if the data lack `shown`."""
        return {}


def task_options(task: Task) -> dict[str, Any]:
    """The arguments that build this task again."""
    names = signature(type(task)).parameters
    if lost := [name for name in names if not hasattr(task, name)]:
        raise ValueError(
            f"{type(task).__name__} must keep its argument {lost[0]!r} as an attribute of that name, "
            "as a dataclass does."
        )
    return {name: getattr(task, name) for name in names}


def latest(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each step, the value at the last step so far that counts, or -1."""
    step = np.maximum.accumulate(np.where(counts, np.arange(len(values)), -1))
    return np.where(step >= 0, values[step], -1)


def delayed(sequences: Sequences) -> Sequences:
    """Follow each stimulus with a blank step, and ask for its response there."""
    stimuli, targets = (np.repeat(array, 2, axis=1) for array in sequences[:2])
    stimuli, targets = stimuli.astype(np.result_type(stimuli, np.int8)), targets.astype(np.int16)
    stimuli[:, 1::2], targets[:, ::2] = BLANK, UNSCORED
    return Sequences(stimuli, targets, None if sequences.lengths is None else 2 * sequences.lengths)
