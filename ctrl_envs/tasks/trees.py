from dataclasses import dataclass

import numpy as np

from ctrl_envs.checks import one_of
from ctrl_envs.task import DISTANCE, UNSCORED, Layout, Sequences, Task

LEVELS, MIDDLE = 5, 2
GARDENS = ("north", "south")
FEATURES = np.array(np.divmod(np.arange(LEVELS**2), LEVELS))  # each tree's leafiness and branchiness
BUMPS = np.exp(-((FEATURES[:, :, None] - FEATURES[:, None]) ** 2).sum(axis=0) / 2)
LEAVES, BRANCHES = FEATURES - MIDDLE
VALUES = {
    "cardinal": np.array([LEAVES, BRANCHES]),
    "diagonal": np.array([LEAVES + BRANCHES, LEAVES - BRANCHES]),
}
"""For each rule, garden and tree, its signed distance from the boundary."""


@dataclass
class Trees(Task):
    """Accept leafy trees in the north garden and branchy ones in the south (Flesch et al. 2018).

    A tree is a Gaussian bump, one level wide, on the 5 × 5 grid of leafiness by branchiness. Under the
    `diagonal` rule the north garden takes trees whose two levels sum to more than the middle, and the south
    garden those that are more leafy than branchy. A tree on the boundary is shown but not scored. The test
    has each tree four times in each garden, shuffled.
    """

    rule: str = "cardinal"

    layout = Layout(channels=(*GARDENS, *(f"leaf{x}_branch{y}" for x, y in FEATURES.T)), cues=GARDENS)
    contexts = GARDENS
    actions = ("reject", "accept")
    episode_sequences = 200
    test_sequences = 4 * LEVELS**2
    shuffled_test = True

    def __post_init__(self) -> None:
        self.rule = one_of(self.rule, VALUES, "rule")

    def sample(self, rng: np.random.Generator, contexts: np.ndarray, variant: str) -> Sequences:
        return _judge(self.rule, contexts, rng.integers(LEVELS**2, size=len(contexts)))

    def test(self, rng: np.random.Generator, contexts: np.ndarray, variant: str) -> Sequences:
        trees = np.empty_like(contexts)
        for garden in range(len(GARDENS)):
            trees[contexts == garden] = rng.permutation(self.test_sequences) % LEVELS**2
        return _judge(self.rule, contexts, trees)

    def observe(self, stimuli: np.ndarray) -> np.ndarray:
        return _OBSERVATIONS.take(stimuli, axis=0)

    def trial_types(self, observations: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        return DISTANCE + abs(VALUES[self.rule][contexts, observations[:, 2:].argmax(axis=1)]).astype(str)

    def stimulus_features(self, observations: np.ndarray) -> dict[str, np.ndarray]:
        leaves, branches = 1 + FEATURES[:, observations[:, 2:].argmax(axis=1)]
        return {"leafiness": leaves, "branchiness": branches}

    def describe(self, observation: np.ndarray) -> str:
        leaves, branches = 1 + FEATURES[:, observation[2:].argmax()]
        return f"{GARDENS[observation[:2].argmax()]} garden: leafiness {leaves}, branchiness {branches}"


_OBSERVATIONS = np.array([[*garden, *bump] for garden in np.eye(2) for bump in BUMPS], np.float32)


def _judge(rule: str, gardens: np.ndarray, trees: np.ndarray) -> Sequences:
    values = VALUES[rule][gardens, trees]
    targets = np.where(values == 0, UNSCORED, values > 0)
    return Sequences((gardens * LEVELS**2 + trees).astype(np.int16)[:, None], targets[:, None])
