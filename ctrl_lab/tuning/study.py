"""The search for one agent in one environment: which runs to make next, and which settings have won."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count, cycle, islice
from typing import Any

import numpy as np
import scipy

from ctrl_lab.analysis.measures import MEASURES, area_under_curve
from ctrl_lab.planning.conditions import Condition, Run
from ctrl_lab.planning.experiment import Experiment
from ctrl_lab.planning.grid import Cell, conditions
from ctrl_lab.storage.records import RunRecord
from ctrl_lab.tuning.space import Space, grid_of, values_at

REACHES = (0.2, 0.07)  # of the rounds that close in on the best point, as shares of each range
ROUNDS = len(REACHES) + 2


@dataclass
class Candidate:
    values: dict[str, Any]
    point: np.ndarray
    condition: Condition
    unused_seeds: Iterator[int]
    scores: dict[int, tuple[float, float] | None] = field(default_factory=dict)
    """By seed, the measure and the area under the curve, or None for a run that failed."""


class Study:
    """Half of the runs cover the space, a quarter close in on the best, and a quarter test the finalists.

    It draws from a fixed seed, so a second command asks for the same runs and finds them in the folder.
    """

    def __init__(self, cell: Cell, space: Space, runs: int, measure: str) -> None:
        self.cell, self.space, self.runs, self.measure = cell, space, runs, measure
        self.candidates: dict[str, Candidate] = {}
        self.finalists: list[Candidate] = []
        for end in (0.0, 1.0):  # a range that passes a setting's bounds is refused before any training
            self._condition(values_at(space, np.full(len(space), end)))

    def rounds(self) -> Iterator[list[tuple[Candidate, Run]]]:
        """Call `note` for each run of a round before asking for the next."""
        sampler, few = scipy.stats.qmc.LatinHypercube(len(self.space), rng=0), self.runs // 8
        yield self._runs(self._first_candidates(sampler, self.runs - 4 * few), self.runs - 4 * few)
        for reach in REACHES:
            centre = self._ranked(self.candidates.values())[0].point
            points = (centre + reach * (2 * sampler.random(few) - 1)).clip(0, 1)
            yield self._runs([self._candidate(point) for point in points], few)
        self.finalists = self._ranked(self.candidates.values())[: max(2, few)]
        yield self._runs(self.finalists, 2 * few)

    def _first_candidates(self, sampler: Any, runs: int) -> list[Candidate]:
        if (grid := grid_of(self.space, runs)) is not None:
            return [self._candidate(point) for point in grid]
        usual = {name: self.cell.defaults[name] for name in self.space}
        point = np.array([self.space[name].place_of(value) for name, value in usual.items()])
        first = [] if np.isnan(point).any() else [self._candidate(point, usual)]
        return [*first, *map(self._candidate, sampler.random(runs - len(first)))]

    def _candidate(self, point: np.ndarray, values: dict[str, Any] | None = None) -> Candidate:
        if (name := repr(values := values or values_at(self.space, point))) not in self.candidates:
            seeds = (seed for seed in count() if seed not in self.cell.experiment.seed_range)
            self.candidates[name] = Candidate(values, point, self._condition(values), seeds)
        return self.candidates[name]

    def _condition(self, values: dict[str, Any]) -> Condition:
        chosen = {name: [value] for name, value in values.items()}
        return next(conditions(self.cell._replace(sweeps=self.cell.sweeps | chosen)))

    def _runs(self, candidates: list[Candidate], runs: int) -> list[tuple[Candidate, Run]]:
        return [(one, Run(one.condition, next(one.unused_seeds))) for one in islice(cycle(candidates), runs)]

    def note(self, candidate: Candidate, seed: int, run: RunRecord | None) -> None:
        scores = (MEASURES[self.measure].function(run), area_under_curve(run)) if run else None
        candidate.scores[seed] = scores
        if scores and math.isnan(scores[0]):
            raise ValueError(f"a run on {self.cell.env.name} has no {self.measure}. Choose another measure.")

    def _ranked(self, candidates: Any) -> list[Candidate]:
        """A candidate with a failed run comes after all others."""
        measure = MEASURES[self.measure]

        def cost(candidate: Candidate) -> tuple[float, ...]:
            if None in candidate.scores.values():
                return 1, 0, 0
            values, areas = np.transpose(list(candidate.scores.values()))
            value = np.median(values) if measure.counts_trials else values.mean()
            return 0, value if measure.better == "lower" else -value, -np.nan_to_num(areas.mean())

        return sorted(candidates, key=cost)

    @property
    def best(self) -> Candidate:
        return self._ranked(self.finalists)[0]


def winner(cell: Cell, chosen: dict[str, Any], runs: int = 0) -> Experiment:
    """The cell as an experiment of its own. A value that is a list is wrapped, or it would be swept."""
    values = {name: values[0] for name, values in cell.sweeps.items()} | chosen
    settings = {
        cell.spelling(name): [value] if isinstance(value, list) else value for name, value in values.items()
    }
    keys = {
        "agent": [cell.agent],
        "set": settings,
        "tuned": list(map(cell.spelling, chosen)),
        "name": cell.name,
    }
    return cell.experiment.model_copy(update=keys | {"search_runs": runs})
