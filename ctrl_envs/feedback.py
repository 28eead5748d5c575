"""What a phase does to a task's targets: it may reverse them, endorse others, or withhold them."""

import numpy as np

from ctrl_envs.phases import Phase
from ctrl_envs.task import UNSCORED, Sequences, Task


def under_rules(
    task: Task, sequences: Sequences, phase: Phase, rng: np.random.Generator
) -> tuple[list[np.ndarray], list[np.ndarray], list[np.ndarray]]:
    """The stimuli, the true targets and the endorsed ones. A task that reacts has a version a response."""
    actions = len(task.actions)
    responses = range(actions if task.reacts else 1)
    versions = [task.react(sequences, last) for last in responses]
    stimuli, targets = [one.stimuli for one in versions], [one.targets for one in versions]
    if phase.reliable and not phase.reverse:
        return stimuli, targets, targets
    shifts = phase.reverse + _lies(rng, phase.validity, sequences.targets.shape, actions)

    def endorsed(original: np.ndarray) -> np.ndarray:
        return _moved(original, shifts, actions) if phase.feedback else np.full(original.shape, UNSCORED)

    # A task that shows its feedback in the stimulus has to show the same as reward does.
    as_told = sequences._replace(targets=endorsed(sequences.targets))
    stimuli = [task.react(as_told, last).stimuli for last in responses]
    return stimuli, [_moved(own, phase.reverse, actions) for own in targets], list(map(endorsed, targets))


def _lies(
    rng: np.random.Generator, validity: float, shape: tuple[int, ...], actions: int
) -> np.ndarray | int:
    """How far each step's feedback is from the truth. `rng` stays where it is, and so do the stimuli."""
    if validity == 1:
        return 0
    own = np.random.Generator(rng.bit_generator.jumped())  # type: ignore[attr-defined]
    return np.where(own.random(shape) < validity, 0, own.integers(1, actions, shape))


def _moved(targets: np.ndarray, shifts: np.ndarray | int, actions: int) -> np.ndarray:
    return np.where(targets == UNSCORED, UNSCORED, (targets.astype(np.int16) + shifts) % actions)
