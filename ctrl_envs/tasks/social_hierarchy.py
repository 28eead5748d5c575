from dataclasses import dataclass, field
from functools import cache

import numpy as np

from ctrl_envs.checks import whole_number
from ctrl_envs.task import DISTANCE, Layout, Sequences, Task

AXES: tuple[str, ...] = ("popularity", "competence", "wealth", "age", "height", "strength", "wit", "kindness")
MAX_GRID_SIZE = 32
CANDIDATES = 2000  # random orders, of which a further axis takes the least correlated
MAX_TEST_PAIRS = 7200  # an axis; all there are on a 10 × 10 grid


@dataclass
class SocialHierarchy(Task):
    """Say which of two faces ranks higher on the cued axis (Russin et al. 2022).

    Face `i` has popularity `i // grid_size` and competence `i % grid_size`. Training pairs are one rank
    apart on the cued axis, and test pairs two or more. A sequence is one trial.

    Each of the `axes` past the paper's two has as many faces at each rank, in a fixed order that is nearly
    uncorrelated with the others.
    """

    grid_size: int = 4
    axes: int = field(default=2, kw_only=True)

    contexts = AXES[:2]
    actions = ("face 1", "face 2")
    episode_sequences = 192

    def __post_init__(self) -> None:
        self.grid_size = whole_number(self.grid_size, "grid_size", 3, MAX_GRID_SIZE)
        self.axes = whole_number(self.axes, "axes", 2, len(AXES))
        self.contexts, self.layout = AXES[: self.axes], _layout(self.grid_size, self.axes)
        self.test_sequences = min(_trials(self.grid_size, self.axes, far=True).shape[1], MAX_TEST_PAIRS)

    @property
    def ranks(self) -> np.ndarray:
        """Each face's rank, of shape (axes, faces)."""
        return _ranks(self.grid_size, self.axes).copy()

    def sample(self, rng: np.random.Generator, contexts: np.ndarray, variant: str) -> Sequences:
        trials = _trials(self.grid_size, self.axes, far=False)
        pairs = rng.integers(trials.shape[1], size=len(contexts))
        return _as_sequences(trials.reshape(-1, 4).take(contexts * trials.shape[1] + pairs, axis=0))

    def test(self, rng: np.random.Generator, contexts: np.ndarray, variant: str) -> Sequences:
        chosen = np.empty((len(contexts), 4), np.int16)
        for axis, trials in enumerate(_trials(self.grid_size, self.axes, far=True)):
            cued = contexts == axis
            chosen[cued] = trials[np.resize(rng.permutation(len(trials)), cued.sum())]
        return _as_sequences(chosen)

    def faces(self, observations: np.ndarray) -> np.ndarray:
        """The two faces of each observation, of shape (steps, 2)."""
        return observations[:, self.axes :].reshape(len(observations), 2, -1).argmax(axis=2)

    def trial_types(self, observations: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        first, second = self.ranks[contexts, self.faces(observations).T]
        return DISTANCE + abs(first - second).astype(str)

    def stimulus_features(self, observations: np.ndarray) -> dict[str, np.ndarray]:
        first, second = self.faces(observations).T
        return {"face_1": first, "face_2": second}

    def describe(self, observation: np.ndarray) -> str:
        first, second = self.faces(observation[None])[0]
        cues = observation[: self.axes]
        cue = f"{AXES[cues.argmax()]}: " if cues.any() else ""
        return f"{cue}face 1 = #{first}, face 2 = #{second}"


def _as_sequences(trials: np.ndarray) -> Sequences:
    return Sequences(trials[:, None, :3], trials[:, None, 3])


@cache
def _ranks(grid_size: int, axes: int) -> np.ndarray:
    ranks = list(np.divmod(np.arange(grid_size**2), grid_size))
    rng = np.random.RandomState(0)  # numpy promises that this generator's draws never change
    while len(ranks) < axes:
        orders = np.array([rng.permutation(ranks[0]) for _ in range(CANDIDATES)])
        overlaps = abs((2 * orders - grid_size + 1) @ np.transpose(ranks))
        ranks.append(orders[overlaps.max(axis=1).argmin()])
    return np.array(ranks)


@cache
def _layout(grid_size: int, axes: int) -> Layout:
    first, second = (tuple(f"face{slot}_{face}" for face in range(grid_size**2)) for slot in (1, 2))
    cues = AXES[:axes]
    return Layout(channels=(*cues, *first, *second), cues=cues, slots=(first, second))


@cache
def _trials(grid_size: int, axes: int, far: bool) -> np.ndarray:
    """For each axis, a row for each ordered pair: its three lit channels and its target."""
    by_axis = []
    for axis, rank in enumerate(_ranks(grid_size, axes)):
        apart = abs(rank[:, None] - rank)
        first, second = np.nonzero(apart > 1 if far else apart == 1)
        lit = [np.full_like(first, axis), axes + first, axes + len(rank) + second]
        by_axis.append(np.column_stack([*lit, rank[second] > rank[first]]))
    return np.array(by_axis, np.int16)
