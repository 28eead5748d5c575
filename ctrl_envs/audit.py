"""A trial run of a task, so that a mistake in a new one is named before any training."""

from collections.abc import Sequence

import numpy as np

from ctrl_envs.checks import CHUNK_STEPS, MAX_VALUES, located, one_of, whole_number
from ctrl_envs.task import BLANK, UNSCORED, Layout, Sequences, Task, Timing, task_options

MAX_NAMES = 1000  # contexts, actions or variants
MAX_CHANNELS = 30_000
LOG_COLUMNS = ("trial", "phase", "context", "target", "response", "shown")
SAMPLES = 64  # sequences for each context


def audit(task: Task) -> None:
    name = type(task).__name__
    twin = type(task)(**task_options(task))  # as a test environment or a loaded agent will build it
    with located(name):
        _check_declarations(task)
    shapes = set()
    for variant in task.variants:
        for method, count in (("sample", SAMPLES), ("test", task.test_sequences)):
            with located(f"{name}.{method}, variant {variant!r}"):
                _check_size(task, len(task.contexts) * count, 1)
                contexts = np.tile(np.arange(len(task.contexts)), count)
                first, *again = (
                    getattr(copy, method)(np.random.default_rng(0), contexts.copy(), variant)
                    for copy in (task, task, twin)
                )
                _check_sequences(task, first, contexts)
                shapes.add(first.stimuli.shape[2:])
                if len(shapes) > 1:
                    raise ValueError(f"a step's stimulus needs one shape throughout, not {sorted(shapes)}.")
                if not all(all(map(np.array_equal, first, other, strict=True)) for other in again):
                    raise ValueError(
                        "the same options and seed gave different trials. "
                        "Draw every random number from `rng`, and keep no state between calls."
                    )
        for response in range(len(task.actions) if task.reacts else 0):
            with located(f"{name}.react, variant {variant!r}"):
                reacted = task.react(first, response)
                _check_sequences(task, Sequences(*reacted[:2], first.lengths), contexts)
                if not np.array_equal(reacted.targets == UNSCORED, first.targets == UNSCORED):
                    raise ValueError("it must not change which steps are scored.")


def _check_declarations(task: Task) -> None:
    if not isinstance(getattr(task, "layout", None), Layout):
        raise ValueError("set layout = Layout(channels=[...]).")
    _check_names(task.layout.channels, "channels", MAX_CHANNELS)
    for what in ("contexts", "actions", "variants"):
        _check_names(getattr(task, what), what, MAX_NAMES)
    for variant in task.shaping:
        one_of(variant, task.variants, "shaping variant")
    if not isinstance(task.timing, Timing):
        raise ValueError(f"timing must be a Timing, not {task.timing!r}.")
    counts = {"episode_sequences": task.episode_sequences, "test_sequences": task.test_sequences}
    for what, count in (counts | dict(zip(Timing._fields[:3], task.timing, strict=False))).items():
        if not isinstance(count, int | np.integer):
            raise ValueError(f"{what} must be an int, not {count!r}.")
        whole_number(count, what)
    if type(task).react is not Task.react and not task.reacts:
        raise ValueError("set reacts = True, or react is never called.")


def _check_names(names: object, what: str, most: int) -> None:
    listed = list(names) if isinstance(names, Sequence) and not isinstance(names, str) else []
    if not all(isinstance(name, str) for name in listed) or not 1 <= len(set(listed)) == len(listed) <= most:
        raise ValueError(f"{what} must be a list of 1 to {most:,} different strings, not {names!r:.200}.")


def _check_size(task: Task, sequences: int, longest: int) -> None:
    """An environment holds the observations of a whole draw, once for each response that it reacts to."""
    versions, channels = len(task.actions) if task.reacts else 1, len(task.layout.channels)
    if versions * max(sequences * longest, CHUNK_STEPS) * channels > MAX_VALUES:
        raise ValueError(
            f"{versions * sequences:,} sequences of {longest:,} steps and {channels:,} channels are over "
            f"the limit of {MAX_VALUES:,} values in memory."
        )


def _check_sequences(task: Task, sequences: Sequences, contexts: np.ndarray) -> None:
    if not isinstance(sequences, Sequences) or not all(
        isinstance(field, np.ndarray) for field in sequences[: 2 if sequences.lengths is None else 3]
    ):
        raise ValueError("it must return Sequences(stimuli, targets) of numpy arrays.")
    stimuli, targets, lengths = sequences
    if targets.ndim != 2 or stimuli.shape[:2] != targets.shape or len(targets) != len(contexts):
        raise ValueError(
            "stimuli need the shape (sequences, steps, ...) and targets (sequences, steps). "
            f"For {len(contexts)} sequences they have {stimuli.shape} and {targets.shape}."
        )
    longest = targets.shape[1]
    _check_size(task, len(targets), longest)
    lengths = np.full(len(targets), longest) if lengths is None else lengths
    if lengths.shape != contexts.shape or not _within(lengths, 1, longest):
        raise ValueError(f"each sequence needs a length from 1 to {max(longest, 1)}.")
    used = np.arange(longest) < lengths[:, None]
    if not _within(targets[used], UNSCORED, len(task.actions) - 1):
        raise ValueError(f"targets must be actions from 0 to {len(task.actions) - 1}, or UNSCORED.")
    scored = contexts[(used & (targets != UNSCORED)).any(axis=1)]
    if unscored := np.setdiff1d(contexts, scored).tolist():
        raise ValueError(f"no step of context {task.contexts[unscored[0]]!r} is scored.")
    _check_observations(task, stimuli[used])
    _check_labels(task, task.observe(stimuli[used][:SAMPLES]), contexts.repeat(lengths.astype(int))[:SAMPLES])


def _check_labels(task: Task, observations: np.ndarray, contexts: np.ndarray) -> None:
    types = np.asarray(task.trial_types(observations, contexts))
    features = task.stimulus_features(observations)
    if types.shape != contexts.shape or not all(isinstance(name, str) for name in types):
        raise ValueError("trial_types must give a string for each step.")
    for name, values in features.items():
        if name in LOG_COLUMNS or np.shape(values) != contexts.shape:
            raise ValueError(f"feature {name!r} needs a value for each step, and no name from {LOG_COLUMNS}.")


def _check_observations(task: Task, stimuli: np.ndarray) -> None:
    width = len(task.layout.channels)
    indices = np.can_cast(stimuli.dtype, np.int64) and _within(stimuli, BLANK, width - 1)
    if type(task).observe is Task.observe and not indices:
        raise ValueError(
            f"stimuli must be integers: channel indices from 0 to {width - 1}, or BLANK. "
            "For any other kind, override observe."
        )
    seen = task.observe(stimuli)
    if not (
        isinstance(seen, np.ndarray)
        and seen.shape == (len(stimuli), width)
        and seen.dtype == np.float32
        and 0 <= seen.min() <= seen.max() <= 1
        and not np.may_share_memory(seen, stimuli)
    ):
        raise ValueError(f"observe must return a new float32 array of shape (steps, {width}), within [0, 1].")


def _within(values: np.ndarray, low: int, high: int) -> bool:
    return values.dtype.kind in "biuf" and bool(
        ((low <= values) & (values <= high) & (values % 1 == 0)).all()
    )
