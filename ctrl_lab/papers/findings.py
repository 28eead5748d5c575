"""What a replication hands to the report."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import pandas as pd

from ctrl_lab.analysis.labels import same_code
from ctrl_lab.analysis.results import Results
from ctrl_lab.analysis.stats import Interval
from ctrl_lab.drawing import Plot
from ctrl_lab.papers import find


class Claim(NamedTuple):
    """A statement of the paper, which holds if the whole interval of its measure is within the bounds.

    A plain number is tested as it is, and is shown with no interval.
    """

    claim: str
    paper: str
    """What the paper reports."""
    measure: str
    measured: Interval | float
    at_least: float = -math.inf
    at_most: float = math.inf

    def row(self, judged: bool = True) -> dict[str, object]:
        if isinstance(self.measured, Interval):
            value, low, high = map(float, self.measured)
            holds = self.at_least <= low and high <= self.at_most
        else:
            value, low, high = self.measured, math.nan, math.nan
            holds = self.at_least <= value <= self.at_most
        bounds = {"at least": self.at_least, "at most": self.at_most}
        return {
            "claim": self.claim,
            "paper": self.paper,
            "measured": value,
            "holds": holds if judged else None,
            "low": low,
            "high": high,
            "threshold": " and ".join(
                f"{side} {bound:g}" for side, bound in bounds.items() if math.isfinite(bound)
            ),
            "measure": self.measure,
        }


def seeds_of(results: Results) -> int:
    """How many seeds a replication has, or 0 unless every condition has the same ones under the same code."""
    roles = {run.condition.role for run in find(results.requests["paper"]).runs(range(1))}
    seeds = results.summary.groupby("role")["seed"].agg(tuple)
    one_code = all(same_code(a.sources, b.sources) for a, b in combinations(results.records.values(), 2))
    whole = set(seeds.index) == roles and seeds.nunique() == 1 and results.failures.empty
    return len(seeds.iloc[0]) if whole and one_code and len(results.records) == len(roles) else 0


def no_verdict(results: Results) -> str:
    """Why the claims of a replication have none, if so."""
    if "paper" not in results.requests:
        return ""
    fewest, seeds = find(results.requests["paper"]).FEWEST_SEEDS, seeds_of(results)
    if seeds >= fewest:
        return ""
    if seeds:
        return f"No verdict on the claims: they need {fewest} seeds, and have {seeds}."
    counts = results.leaderboard["seeds"].tolist() or [0]
    return (
        f"No verdict on the claims: conditions have from {min(counts)} to {max(counts)} seeds, and runs have "
        f"failed, are missing or come from other code. Every condition needs the same {fewest} seeds or more."
    )


class Findings(NamedTuple):
    claims: Sequence[Claim]
    plots: Sequence[Plot]
    tables: Mapping[str, pd.DataFrame] = {}
    """Each is shown in the report under its name, and written to NAME.csv."""
    notes: Sequence[str] = ()
