from itertools import permutations, product

import numpy as np

from ctrl_envs.task import UNSCORED, Layout, Sequences, Task

DIMENSIONS = {
    "colour": ("red", "green", "yellow", "blue"),
    "shape": ("triangle", "star", "cross", "circle"),
    "number": ("one", "two", "three", "four"),
}
FEEDBACK = (*(f"sorted by {name}" for name in (*DIMENSIONS, "nothing")), "wrong", "right")
KEYS, SORTED_BY, WRONG = 4, 12, 16  # the key cards, and the first channel of each part of the feedback
CARDS = np.array(list(permutations(range(KEYS), len(DIMENSIONS))))
MATCHED = np.array([[(*card, key).index(key) for card in CARDS] for key in range(KEYS)], np.uint8)
"""For each key card and card, the dimension that they share, or 3 for none."""
_LIT = [
    *(CARDS + KEYS * np.arange(len(DIMENSIONS))),
    *product(range(SORTED_BY, WRONG), (WRONG, WRONG + 1)),
    (),
]
OBSERVATIONS = np.array([np.isin(range(WRONG + 2), lit) for lit in _LIT], np.float32)
"""A stimulus is a row of this table: first the cards, then each possible feedback, and last a blank."""
SHORTEST_RUN, LONGEST_RUN = 8, 16


class CardSorting(Task):
    """Put each card on the key card that shares its colour, shape or number (Grant and Berg 1948).

    Nothing says which. The step after each card shows what the response sorted by, and whether it was right.
    A sequence is 8 to 16 cards under one rule, where people get a new rule after a streak. As in Nelson
    (1976), a card matches no key card in two ways.
    """

    layout = Layout(channels=(*(value for values in DIMENSIONS.values() for value in values), *FEEDBACK))
    contexts = tuple(DIMENSIONS)
    actions = ("one red triangle", "two green stars", "three yellow crosses", "four blue circles")
    episode_sequences = 12
    test_sequences = 32
    reacts = True
    # An observer who keeps a rule until it fails makes 1 error at the start of an episode, and 1.5 at each
    # change of rule. An episode of the test has each rule four times, and so 8 changes in 144 cards.
    ideal_accuracy = 1 - (1 + 1.5 * 8) / 144

    def sample(self, rng: np.random.Generator, contexts: np.ndarray, variant: str) -> Sequences:
        cards = rng.integers(len(CARDS), size=(len(contexts), LONGEST_RUN))
        targets = np.full((len(contexts), 2 * LONGEST_RUN), UNSCORED, np.int8)
        targets[:, ::2] = CARDS.take(len(DIMENSIONS) * cards + contexts[:, None])
        lengths = 2 * rng.integers(SHORTEST_RUN, LONGEST_RUN + 1, size=len(contexts))
        return Sequences(cards.astype(np.uint8).repeat(2, axis=1), targets, lengths)

    def react(self, sequences: Sequences, last_response: int) -> Sequences:
        stimuli, targets = sequences.stimuli.copy(), sequences.targets
        matched = MATCHED[last_response].take(stimuli[:, ::2])
        feedback = len(CARDS) + 2 * matched + (targets[:, ::2] == last_response)
        stimuli[:, 1::2] = np.where(targets[:, ::2] == UNSCORED, len(OBSERVATIONS) - 1, feedback)
        return Sequences(stimuli, targets)

    def observe(self, stimuli: np.ndarray) -> np.ndarray:
        return OBSERVATIONS.take(stimuli, axis=0)

    def stimulus_features(self, observations: np.ndarray) -> dict[str, np.ndarray]:
        values = observations[:, :SORTED_BY].reshape(-1, len(DIMENSIONS), KEYS).argmax(axis=2).T
        names = [np.array(each)[own] for each, own in zip(DIMENSIONS.values(), values, strict=True)]
        is_card = observations[:, :SORTED_BY].any(axis=1)
        return dict(zip(DIMENSIONS, np.where(is_card, names, ""), strict=True))
