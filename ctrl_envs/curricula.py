"""A library of curricula, written with the public API. Each is a function of the task, so it fits any."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ctrl_envs.checks import number, whole_number
from ctrl_envs.phases import MAX_PHASES, Curriculum, Phase
from ctrl_envs.task import Task

BLOCK_TRIALS = 8192


def interleaved(task: Task) -> Curriculum:
    """An independent draw of the context for each sequence."""
    return Curriculum([Phase()])


def blocked(task: Task, block_trials: int = BLOCK_TRIALS) -> Curriculum:
    """One block for each context, in the declared order."""
    return alternating(task, len(task.contexts), block_trials)


def shortblocks(task: Task, block_trials: int = 500) -> Curriculum:
    """Short blocks, so that nearly all of the budget falls to the last context."""
    return blocked(task, block_trials)


def shaping(task: Task, streak: int = 100) -> Curriculum:
    """The task's easier variants, each until a streak of correct responses, then the task proper."""
    if not task.shaping:
        raise ValueError(f"{type(task).__name__} declares no easier variants for shaping.")
    return Curriculum([*(Phase(variant=variant, streak=streak) for variant in task.shaping), Phase()])


def alternating(task: Task, blocks: int = 8, block_trials: int = 2048) -> Curriculum:
    """A number of blocks in which the contexts take turns."""
    trials = whole_number(block_trials, "block_trials")
    places = range(whole_number(blocks, "blocks", 1, MAX_PHASES))
    return Curriculum([Phase([task.contexts[place % len(task.contexts)]], trials) for place in places])


def miniblocks(task: Task, run_length: int = 16) -> Curriculum:
    """A change of context after every `run_length` sequences."""
    return Curriculum([Phase(run_length=run_length)])


def turns(task: Task) -> Curriculum:
    """A change of context after every sequence."""
    return miniblocks(task, 1)


def switching(task: Task, switch_probability: float = 0.1) -> Curriculum:
    """A change of context with a fixed probability after each sequence."""
    return Curriculum([Phase(switch_probability=switch_probability)])


def fade(task: Task, stages: int = 4, block_trials: int = 1024) -> Curriculum:
    """Rounds of blocks, then interleaving. In round k, from 0, each other context has weight k / stages."""
    stages = whole_number(stages, "stages", 1, (MAX_PHASES - 1) // len(task.contexts))
    trials = whole_number(block_trials, "block_trials")
    rounds = [
        Phase(dict.fromkeys(task.contexts, stage / stages) | {context: 1}, trials)
        for stage in range(stages)
        for context in task.contexts
    ]
    return Curriculum([*rounds, Phase()])


def rehearsal(task: Task, share: float = 0.1, block_trials: int = BLOCK_TRIALS) -> Curriculum:
    """Blocks in which a share of the sequences comes from the earlier contexts."""
    share, trials = number(share, "share", 0, 0.99), whole_number(block_trials, "block_trials")
    return Curriculum(
        [
            Phase(dict.fromkeys(task.contexts[:place], share / max(place, 1)) | {context: 1 - share}, trials)
            for place, context in enumerate(task.contexts)
        ]
    )


def mastery(task: Task, accuracy: float = 0.95, window: int = 200) -> Curriculum:
    """Each context alone until an accuracy is reached, then interleaving."""
    alone = [Phase([context], accuracy=accuracy, window=window) for context in task.contexts]
    return Curriculum([*alone, Phase()])


def reversal(
    task: Task, block_trials: int = BLOCK_TRIALS, reversals: int = 1, validity: float = 1.0
) -> Curriculum:
    """Interleaving in which the correct action moves on by one after a block, and back after the next."""
    trials = whole_number(block_trials, "block_trials")
    blocks = range(1 + whole_number(reversals, "reversals", 0, MAX_PHASES - 1))
    return Curriculum([Phase(trials=trials, reverse=block % 2 == 1, validity=validity) for block in blocks])


@dataclass(frozen=True)
class FavourWeakest(Phase):
    """A phase that weights each context by its recent error rate."""

    floor: float = 0.05
    """Added to every weight, so that no context drops out."""

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "floor", number(self.floor, "floor", 1e-6, 1e6))

    def reweight(self, accuracy: Mapping[str, float]) -> Mapping[str, float]:
        return {context: 1 - share + self.floor for context, share in accuracy.items()}


def adaptive(task: Task, window: int = 100, floor: float = 0.05) -> Curriculum:
    """Interleaving in which a context's weight is its recent error rate plus `floor`."""
    return Curriculum([FavourWeakest(window=window, floor=floor)])


LIBRARY: dict[str, Callable[..., Curriculum]] = {
    "interleaved": interleaved,
    "blocked": blocked,
    "shortblocks": shortblocks,
    "shaping": shaping,
    "alternating": alternating,
    "miniblocks": miniblocks,
    "turns": turns,
    "switching": switching,
    "fade": fade,
    "rehearsal": rehearsal,
    "mastery": mastery,
    "adaptive": adaptive,
    "reversal": reversal,
}
