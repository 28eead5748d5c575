"""Where a learner stands in its curriculum, and how it has done so far."""

import math
import warnings
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.checks import located, with_keys
from ctrl_envs.paradigm import Paradigm
from ctrl_envs.phases import MAX_PHASES, Curriculum, Phase, as_weights

CRITERION_STREAK = 150
NEVER = 2**62


class ShortTrainingWarning(UserWarning):
    """Training ended before the curriculum's last phase."""


class Visit(NamedTuple):
    """The start of a phase."""

    phase: int
    start: int
    """The trials that came before it."""
    last_error: int
    """The number of the last wrong trial before it, counted from 1; 0 if there was none."""


class Clock:
    """The one owner of the place in a curriculum: it counts trials and moves through the phases.

    Trials are numbered from 1 in the order in which they are dealt, and are answered in that order. Several
    copies of an environment may share a clock: then the total over all of them counts.
    """

    def __init__(
        self,
        paradigm: Paradigm,
        split: str = "train",
        log: bool = False,
        copies: int = 0,
        reverse: bool | None = None,
    ) -> None:
        """A test is one endless phase. Unless `reverse` says otherwise, it has the last phase's rule."""
        if split == "test":
            last = paradigm.curriculum.phases[-1]
            variant = last.variant if paradigm.test_order == "training" else None
            endless = Curriculum(
                [Phase(variant=variant, reverse=last.reverse if reverse is None else reverse)]
            )
            paradigm = Paradigm(paradigm.task, endless.fitted(paradigm.task))
        self.paradigm = paradigm
        self.copies = copies
        """How many copies share the clock, or 0 if it belongs to one environment."""
        self.trials = 0  # answered
        self._waiting = 0  # dealt and not yet answered
        self.last_error = 0
        self.trials_to_criterion: int | None = None
        self._final_start: int | None = None
        self.visits: list[Visit] = []
        self.log: list[np.ndarray] | None = [] if log else None  # rows: phase, context, target, response
        self.shown: list[tuple[Any, ...]] = []  # with a log: chunk, versions, positions, episode starts
        self.revision = 0  # changes whenever streams have to draw anew
        self._enter(0)

    def _enter(self, index: int) -> None:
        self._set_phase(index)
        self.start = self.trials + self._waiting
        self.revision += 1
        self.weights = self._shares(self.phase.weights)
        self._recent = np.empty((2, 0), np.int16)  # context and correctness of the last `window` trials
        self._context_accuracy = dict.fromkeys(self.phase.weights, 0.0)
        self._reweighted = self.start
        if len(self.visits) < MAX_PHASES:
            self.visits.append(Visit(index, self.start, self.last_error))
        if self._final_start is None and index == len(self.paradigm.curriculum.phases) - 1:
            self._final_start = self.start

    def _set_phase(self, index: int) -> None:
        curriculum = self.paradigm.curriculum
        self.phase_index, self.phase = index, curriculum.phases[index]
        self._can_end = curriculum.repeat or index < len(curriculum.phases) - 1
        self._adapts = self.phase.adapts

    def _shares(self, weights: dict[str, float]) -> np.ndarray:
        shares = np.array([weights.get(context, 0) for context in self.paradigm.task.contexts])
        return shares / shares.sum()

    @property
    def waiting(self) -> int:
        """The trials that have been dealt and not yet answered."""
        return self._waiting

    def reversed_at(self, trial: int) -> bool:
        """The rule of a trial that has just been answered. A phase is in force once it has had a trial."""
        index = self.phase_index - 1 if self.start >= max(trial, 1) else self.phase_index
        return self.paradigm.curriculum.phases[index].reverse

    def warn_if_short(self) -> None:
        """For the end of training. Less than an episode was only a look at the task."""
        if self.trials >= self.paradigm.task.episode_sequences and self._final_start is None:
            phases = len(self.paradigm.curriculum.phases)
            warnings.warn(
                f"training on {type(self.paradigm.task).__name__} ended in phase {self.phase_index + 1} of "
                f"{phases}. Train for longer. If N copies of the environment feed one learner, each counts "
                "its own trials: make them with copies=N, or use agents.sb3.make_vec_env.",
                ShortTrainingWarning,
                stacklevel=1,
            )

    def deal(self, trials: int) -> None:
        """Hand out trials that are answered later. A negative number takes some back."""
        self._waiting += trials

    def record(self, phases: Any, contexts: np.ndarray, targets: np.ndarray, responses: np.ndarray) -> None:
        """Take note of the next trials' responses."""
        before, self.trials = self.trials, self.trials + len(targets)
        self._waiting = max(self._waiting - len(targets), 0)
        wrong = responses != targets
        errors = wrong.nonzero()[0]
        if self.trials_to_criterion is None and self._final_start is not None:
            self._seek_criterion(errors + (before + 1), self._final_start)
        if len(errors):
            self.last_error = before + 1 + int(errors[-1])
            if self.visits[-1].start > before:
                self._amend_visits(errors + (before + 1))
        if self.phase.window:
            in_phase = np.array([contexts, ~wrong], np.int16)[:, max(self.start - before, 0) :]
            self._recent = np.hstack([self._recent, in_phase])[:, -self.phase.window :]
        if self.log is not None:
            self.log.append(np.array(np.broadcast_arrays(phases, contexts, targets, responses), np.int16))

    def _amend_visits(self, errors: np.ndarray) -> None:
        """A phase can begin while earlier trials still wait for their responses."""
        for place in reversed(range(len(self.visits))):
            visit = self.visits[place]
            if visit.start < errors[0]:
                break
            self.visits[place] = visit._replace(last_error=int(errors[errors <= visit.start][-1]))

    def _seek_criterion(self, errors: np.ndarray, final_start: int) -> None:
        if self.trials - max(self.last_error, final_start) >= CRITERION_STREAK:
            edges = np.concatenate([[self.last_error], errors, [self.trials + 1]])
            long_enough = edges[1:] - np.maximum(edges[:-1], final_start) > CRITERION_STREAK
            if long_enough.any():
                self.trials_to_criterion = int(edges[long_enough.argmax()])

    def settle(self) -> None:
        """Go on to the next phase, or to new weights, if that is due."""
        if self.room() <= 0 or self._until_mastery() <= 0:
            self._enter((self.phase_index + 1) % len(self.paradigm.curriculum.phases))
        elif self._until_reweighting() <= 0:
            self._reweight()

    def room(self) -> int:
        """How many more trials the phase's length allows to be dealt."""
        if self._can_end and self.phase.trials:
            return self.start + self.phase.trials - self.trials - self._waiting
        return NEVER

    def certain(self) -> int:
        """How many responses can come, whatever they are, before the phase or its weights may change."""
        if self.start > self.trials:  # a shared clock has moved on while trials of the last phase are out
            return self.start - self.trials
        return max(1, min(self.room() + self._waiting, self._until_mastery(), self._until_reweighting()))

    def _until_mastery(self) -> int:
        phase, least = self.phase, NEVER
        if self._can_end and phase.streak:
            least = phase.streak - (self.trials - max(self.last_error, self.start))
        if self._can_end and phase.accuracy is not None and phase.window:
            needed = math.ceil(round(phase.accuracy * phase.window, 6))
            least = min(least, max(phase.window - self._recent.shape[1], needed - int(self._recent[1].sum())))
        return least

    def _until_reweighting(self) -> int:
        window = self.phase.window
        return self._reweighted + window - self.trials if self._adapts and window else NEVER

    def _reweight(self) -> None:
        contexts, correct = self._recent
        for index in set(contexts.tolist()):
            self._context_accuracy[self.paradigm.task.contexts[index]] = float(
                correct[contexts == index].mean()
            )
        weights = self.phase.reweight(dict(self._context_accuracy))
        with located(f"{type(self.phase).__name__}.reweight"):
            self.weights = self._shares(with_keys(as_weights(weights), self.phase.weights, "context"))
        self._reweighted = self.trials
        self.revision += 1

    _STATE = (
        *("trials", "_waiting", "last_error", "trials_to_criterion", "_final_start", "revision", "log"),
        *("phase_index", "start", "_reweighted", "weights", "_recent", "_context_accuracy", "visits"),
    )

    def state_dict(self) -> dict[str, Any]:
        return {name.lstrip("_"): copy(getattr(self, name)) for name in self._STATE}

    def load_state_dict(self, state: dict[str, Any], dealt: bool = True) -> None:
        """Without `dealt`, the trials that were waiting for a response are taken back."""
        vars(self).update({name: copy(state[name.lstrip("_")]) for name in self._STATE})
        self.visits = [Visit(*visit) for visit in self.visits]
        self._waiting *= dealt
        self._set_phase(self.phase_index)
