"""A curriculum says what comes when: a list of phases, as plain data."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import accumulate, islice
from typing import Any

from ctrl_envs.checks import MAX_TRIALS, flag, located, number, one_of, whole_number, with_keys
from ctrl_envs.task import Task

MAX_PHASES = 10_000
MAX_WINDOW = 100_000
DEFAULT_WINDOW = 100


@dataclass(frozen=True)
class Phase:
    """A stretch of training. It ends on `trials`, `streak` or `accuracy`, whichever comes first."""

    contexts: Sequence[str] | Mapping[str, float] | None = None
    """Names, or names with weights. By default, all of the task's, equally often."""
    trials: int | None = None
    streak: int | None = None
    """End on this many correct responses in a row."""
    accuracy: float | None = None
    """End when this share of the last `window` responses is correct."""
    window: int | None = None
    """100 trials by default."""
    variant: str | None = None
    run_length: int | None = None
    """Change context after every this many sequences, in place of independent draws."""
    switch_probability: float | None = None
    """Change context with this probability after each sequence, in place of independent draws."""
    _: KW_ONLY
    reverse: bool = False
    """Whether the correct action moves on by one, so that two buttons change places."""
    validity: float = 1.0
    """The share of trials whose feedback is true. On the rest, reward and target endorse another action."""
    feedback: bool = True
    """Without it, responses are recorded and scored, but nothing is learned from them."""

    def __post_init__(self) -> None:
        def clean(name: str, check: Any, *limits: float) -> None:
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, check(value, name, *limits))

        clean("contexts", lambda contexts, _: as_weights(contexts))
        for name in ("trials", "streak", "run_length"):
            clean(name, whole_number, 1, MAX_TRIALS)
        for name in ("accuracy", "switch_probability"):
            clean(name, number, 0, 1)
        clean("window", whole_number, 1, MAX_WINDOW)
        object.__setattr__(self, "validity", number(self.validity, "validity", 0, 1))
        for name in ("reverse", "feedback"):
            object.__setattr__(self, name, flag(getattr(self, name), name))
        if self.validity < 1 and not self.feedback:
            raise ValueError("validity has no effect without feedback.")
        if self.accuracy is not None or self.adapts:
            object.__setattr__(self, "window", self.window or DEFAULT_WINDOW)
        elif self.window is not None:
            raise ValueError("window has no effect without accuracy.")
        if self.run_length is not None and self.switch_probability is not None:
            raise ValueError("give run_length or switch_probability, not both.")
        if self.in_runs and (self.adapts or len(set(self.weights.values()) - {0}) > 1):
            raise ValueError(
                "contexts take equal turns under run_length or switch_probability: drop the weights."
            )

    def reweight(self, accuracy: Mapping[str, float]) -> Mapping[str, float]:
        """Override this to react to performance.

        After every `window` trials it gets the accuracy on each of the phase's contexts in the latest window
        that showed it (0 before any did), and returns their new weights. It keeps no state, because
        copies of an environment share their phases.
        """
        return self.weights

    @property
    def weights(self) -> dict[str, float]:
        return dict(self.contexts) if isinstance(self.contexts, Mapping) else {}

    @property
    def adapts(self) -> bool:
        return type(self).reweight is not Phase.reweight

    @property
    def reliable(self) -> bool:
        """Whether every trial gets true feedback."""
        return self.feedback and self.validity == 1

    @property
    def rules(self) -> tuple[Any, ...]:
        """All that decides a sequence's steps and their feedback, once its context is drawn."""
        return self.variant, self.reverse, self.validity, self.feedback

    @property
    def in_runs(self) -> bool:
        return self.run_length is not None or self.switch_probability is not None

    @property
    def shortest(self) -> int | None:
        """The fewest trials after which it can end, or None if it has no end."""
        ends = self.trials, self.streak, None if self.accuracy is None else self.window
        return min(filter(None, ends), default=None)

    def __str__(self) -> str:
        total, equal = sum(self.weights.values()), len(set(self.weights.values())) == 1
        names = [name if equal else f"{name} {weight / total:.0%}" for name, weight in self.weights.items()]
        ends = [
            self.trials and f"{self.trials:,} trials",
            self.streak and f"{self.streak:,} correct in a row",
            self.accuracy is not None and f"{self.accuracy:.1%} of the last {self.window} correct",
        ]
        parts = [
            ", ".join(names) or "all contexts",
            self.variant and f"variant {self.variant}",
            self.run_length and f"in runs of {self.run_length}",
            self.switch_probability is not None and f"switching with probability {self.switch_probability:g}",
            self.adapts and "weighted by performance",
            self.reverse and "reversed",
            self.validity < 1 and f"true feedback on {self.validity * 100:g}% of trials",
            not self.feedback and "without feedback",
            self.shortest and "until " + " or ".join(end for end in ends if end),
        ]
        return "; ".join(part for part in parts if part)

    def fitted(self, task: Task) -> Phase:
        """The same phase with its contexts and variant spelt out in the task's own names."""
        if len(task.actions) < 2 and (self.reverse or self.validity < 1):
            raise ValueError("reverse and validity need a task with at least two actions.")
        weights = with_keys(self.weights or dict.fromkeys(task.contexts, 1), task.contexts, "context")
        return replace(
            self,
            contexts={name: weights[name] for name in task.contexts if weights.get(name)},
            variant=task.variants[0]
            if self.variant is None
            else one_of(self.variant, task.variants, "variant"),
        )


def as_weights(contexts: Any) -> dict[str, float]:
    """A weight for each context, from one name, several names, or names with weights."""
    if not isinstance(contexts, Mapping):
        several = isinstance(contexts, Iterable) and not isinstance(contexts, str)
        names = [str(name) for name in (contexts if several else [contexts])]
        if len(set(names)) < len(names):
            raise ValueError(f"contexts {names} names one twice. Give weights to favour it.")
        contexts = dict.fromkeys(names, 1)
    weights = {
        str(name): number(weight, f"the weight of {name!r}", 0, 1e12) for name, weight in contexts.items()
    }
    if not any(weights.values()):
        raise ValueError("contexts needs at least one context with a weight above 0.")
    return weights


@dataclass(frozen=True)
class Curriculum:
    """Phases in order. After the last one's end it goes on, unless `repeat` starts the list again."""

    phases: Sequence[Phase]
    repeat: bool = False
    source: str = field(default="curriculum", compare=False, repr=False)
    """Where it came from, for error messages."""

    def __post_init__(self) -> None:
        with located(self.source):
            if not isinstance(self.phases, Iterable):
                raise ValueError(f"give a list of phases, not {self.phases!r}.")
            object.__setattr__(self, "phases", tuple(islice(self.phases, MAX_PHASES + 1)))
            object.__setattr__(self, "repeat", flag(self.repeat, "repeat"))
            if not 1 <= len(self.phases) <= MAX_PHASES:
                found = "more" if self.phases else "none"
                raise ValueError(f"it needs from 1 to {MAX_PHASES:,} phases, and has {found}.")
            for place, phase in enumerate(self.phases, 1):
                if not isinstance(phase, Phase):
                    raise ValueError(f"phase {place} must be a Phase, not {phase!r}.")
                if not phase.shortest and (self.repeat or place < len(self.phases)):
                    lost = "the repeat" if place == len(self.phases) else f"phase {place + 1}"
                    raise ValueError(
                        f"{lost} can never be reached, because phase {place} has no end. "
                        "Give it trials, streak or accuracy."
                    )

    @property
    def earliest_starts(self) -> list[int]:
        """For each phase, the fewest trials that can come before it."""
        return list(accumulate((phase.shortest or 0 for phase in self.phases[:-1]), initial=0))

    @property
    def withholds_feedback(self) -> bool:
        return not all(phase.feedback for phase in self.phases)

    def divided(self, copies: int) -> Curriculum:
        """One copy's part of each phase's length, rounded up."""
        return replace(
            self, phases=[replace(p, trials=p.trials and math.ceil(p.trials / copies)) for p in self.phases]
        )

    def fitted(self, task: Task) -> Curriculum:
        """The same curriculum in the task's own names. Streams and clocks need this form."""
        phases = []
        for place, phase in enumerate(self.phases, 1):
            with located(f"{self.source}, phase {place}"):
                phases.append(phase.fitted(task))
        return replace(self, phases=phases)
