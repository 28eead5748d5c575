from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from ctrl_envs.checks import whole_number
from ctrl_envs.task import Layout, Sequences, Task

SMALLEST, SHOWINGS, TEST_SHOWINGS = 2, 10, 2


@dataclass
class SetSize(Task):
    """Learn the one correct key for each of a few pictures, from feedback alone (Collins and Frank 2012).

    A sequence is a block that shows each picture of one set ten times, and is an episode of its own. The
    contexts are the set sizes, from 2 to `largest`. Each size has `sets` sets of pictures, and each picture
    has a channel and a key that never change. The test shows every picture, and so measures what has lasted.
    """

    sets: int = 10
    largest: int = 6

    actions = ("left", "middle", "right")
    episode_sequences = 1

    def __post_init__(self) -> None:
        self.sets = self.test_sequences = whole_number(self.sets, "sets", 1, 100)
        self.largest = whole_number(self.largest, "largest", SMALLEST, 12)
        sizes = range(SMALLEST, self.largest + 1)
        pictures = [(size, own, 1 + one) for size in sizes for own in range(self.sets) for one in range(size)]
        self.contexts, self.layout = tuple(map(str, sizes)), Layout([_name(*one) for one in pictures])
        self._sizes, _, self._numbers = np.transpose(pictures)
        self._keys = np.random.default_rng(0).integers(len(self.actions), size=len(pictures))

    def sample(self, rng: np.random.Generator, contexts: np.ndarray, variant: str) -> Sequences:
        return self._blocks(rng, contexts, rng.integers(self.sets, size=len(contexts)), SHOWINGS)

    def test(self, rng: np.random.Generator, contexts: np.ndarray, variant: str) -> Sequences:
        sets = contexts.argsort(kind="stable").argsort() % self.sets
        return self._blocks(rng, contexts, sets, TEST_SHOWINGS)

    def _blocks(
        self, rng: np.random.Generator, contexts: np.ndarray, sets: np.ndarray, showings: int
    ) -> Sequences:
        sizes, places = SMALLEST + contexts[:, None], np.arange(showings * self.largest)
        order = (rng.random((len(contexts), len(places))) + (places >= showings * sizes)).argsort(axis=1)
        pictures = self._sizes.searchsorted(sizes) + sets[:, None] * sizes + order % sizes
        return Sequences(pictures, self._keys[pictures], showings * sizes[:, 0])

    def trial_types(self, observations: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        return "set size " + (SMALLEST + contexts).astype(str)

    def stimulus_features(self, observations: np.ndarray) -> dict[str, np.ndarray]:
        pictures = observations.argmax(axis=1)
        return {"set_size": self._sizes[pictures], "stimulus": self._numbers[pictures]}

    def derived_columns(self, columns: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
        """People get new pictures in every block, so each block takes the next set of its size."""
        rows = zip(
            columns["block"], columns["episode"], columns["set_size"], columns["stimulus"], strict=True
        )
        used, shown, episodes = Counter[int](), list[str](), list[str]()
        for episode, ((block, _, text), own) in enumerate(groupby(rows, lambda row: row[:3])):
            size, stimuli = whole_number(text, "set_size", SMALLEST, self.largest), [row[3] for row in own]
            numbers = {stimulus: number for number, stimulus in enumerate(dict.fromkeys(stimuli), 1)}
            if "" in numbers or len(numbers) > size:
                raise ValueError(f"block {block} has set size {size}, and the stimuli {list(numbers)}.")
            if used[size] == self.sets:
                raise ValueError(
                    f"there are over {self.sets} blocks of set size {size}. Raise the option sets."
                )
            shown += [_name(size, used[size], numbers[stimulus]) for stimulus in stimuli]
            episodes += [str(episode)] * len(stimuli)
            used[size] += 1
        return {"shown": shown, "episode": episodes, "context": list(columns["set_size"])}


def _name(size: int, own: int, number: int) -> str:
    return f"picture {number} of {size} in set {own + 1}"
