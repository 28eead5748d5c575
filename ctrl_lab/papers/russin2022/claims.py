"""Each claim of the paper's Results, as a measure with a threshold."""

from itertools import product

import numpy as np
import pandas as pd

from ctrl_lab.analysis.results import Results
from ctrl_lab.analysis.stats import Interval, difference, interval
from ctrl_lab.papers.findings import Claim
from ctrl_lab.papers.russin2022.design import (
    BLOCK_TRIALS,
    CURRICULA,
    FIGURE_3,
    FIGURE_4,
    FIGURE_5,
    FIRST_AXIS,
    MAINTAINED,
    MLP,
    PFC,
    WEAK,
    Model,
)

SOLVED = 0.98
WORSE_AXIS = "final test accuracy on the worse axis"
ADVANTAGE = "final test accuracy, blocked minus interleaved"


def of(results: Results) -> list[Claim]:
    return [*_forgetting(results), *_switch_cost(results), *_representations(results)]


def _forgetting(results: Results) -> list[Claim]:
    curve = MLP.rows(results.curves[results.curves["context"] == FIRST_AXIS], "blocked")
    at_switch, at_end = (curve.loc[curve["trial"] == n * BLOCK_TRIALS, "accuracy"] for n in (1, 2))
    return [
        Claim(
            "The MLP learns interleaved trials",
            "100% (Figure 3A)",
            WORSE_AXIS,
            _worse_axis(results, MLP, "interleaved"),
            at_least=SOLVED,
        ),
        Claim(
            "The blocked MLP learns its first axis",
            "good performance in the first block (Figure 3A)",
            "test accuracy on it when the first block ends",
            interval(at_switch),
            at_least=SOLVED,
        ),
        Claim(
            "The blocked MLP then forgets that axis",
            "catastrophic forgetting (Figure 3A)",
            "final test accuracy on it",
            interval(at_end),
            at_most=0.75,
        ),
        Claim(
            "The PFC model learns interleaved trials",
            "100% (Figure 3B)",
            WORSE_AXIS,
            _worse_axis(results, PFC, "interleaved"),
            at_least=SOLVED,
        ),
        Claim(
            "The blocked PFC model keeps both axes",
            "forgetting is alleviated (Figure 3B)",
            WORSE_AXIS,
            _worse_axis(results, PFC, "blocked"),
            at_least=SOLVED,
        ),
    ]


def _switch_cost(results: Results) -> list[Claim]:
    def final(model: Model, curriculum: str) -> pd.Series:
        return model.rows(results.summary, curriculum)["test_accuracy"]

    def advantage(model: Model) -> Interval:
        return difference(final(model, "blocked"), final(model, "interleaved"))

    worst_blocked = min((interval(final(model, "blocked")) for model in FIGURE_4), key=lambda one: one.value)
    by_maintenance = pd.DataFrame({model.maintenance: final(model, "interleaved") for model in FIGURE_4})
    slopes = np.polyfit(by_maintenance.columns, by_maintenance.T, 1)[0]
    return [
        Claim(
            "Maintenance of 0.9 spares blocked learning",
            "little effect (Figure 3C)",
            WORSE_AXIS,
            _worse_axis(results, MAINTAINED, "blocked"),
            at_least=SOLVED,
        ),
        Claim(
            "Maintenance of 0.9 gives an advantage of blocking",
            "interleaved is consistently lower (Figure 3C)",
            ADVANTAGE,
            advantage(MAINTAINED),
            at_least=0.1,
        ),
        *_on_one_test(results),
        Claim(
            "Blocked accuracy depends little on maintenance",
            "little dependence (Figure 4)",
            "final test accuracy at the worst λ",
            worst_blocked,
            at_least=0.85,
        ),
        Claim(
            "Interleaved accuracy falls with maintenance",
            "a consistent decline (Figure 4)",
            "slope of final test accuracy on λ",
            interval(slopes),
            at_most=-0.1,
        ),
        Claim(
            "Weak control still protects blocked learning",
            "good performance at γ = 0.1 (Figure 3D)",
            WORSE_AXIS,
            _worse_axis(results, WEAK, "blocked"),
            at_least=SOLVED,
        ),
        Claim(
            "Weak control removes the switch cost",
            "the deficit disappears at γ = 0.1 (Figure 3D)",
            ADVANTAGE,
            advantage(WEAK),
            at_least=-0.02,
            at_most=0.02,
        ),
    ]


def _on_one_test(results: Results) -> list[Claim]:
    blocked, interleaved = (_shuffled(results, MAINTAINED, curriculum) for curriculum in CURRICULA)
    if blocked.isna().any():  # older runs did not sit that test
        return []
    claim = Claim(
        "That advantage remains when both curricula sit one shuffled test",
        "interleaved is consistently lower (Figure 3C)",
        f"{ADVANTAGE}, on the shuffled test",
        difference(blocked, interleaved),
        at_least=0.1,
    )
    return [claim]


def _representations(results: Results) -> list[Claim]:
    last, claims = results.tracks[results.tracks["trial"] == 2 * BLOCK_TRIALS], []
    for model in FIGURE_5:
        for curriculum in CURRICULA:
            rows, case = model.rows(last, curriculum), f"λ = {model.maintenance:g}, {curriculum}"
            gain = (
                "rise of the 1D coefficient from before to after control",
                interval(rows["after_1d"] - rows["before_1d"]),
            )
            claims.append(
                Claim(
                    f"The hidden layer holds a 2D map ({case})",
                    "strong 2D structure (Figure 5)",
                    "final 2D coefficient before control",
                    interval(rows["before_2d"]),
                    at_least=0.5,
                )
            )
            if (model, curriculum) == (MAINTAINED, "interleaved"):
                claims.append(
                    Claim(
                        f"Control fails to compress ({case})",
                        "no compression (Figure 5)",
                        *gain,
                        at_most=0.25,
                    )
                )
            else:
                claims.append(
                    Claim(
                        f"Control compresses the irrelevant axis ({case})",
                        "strong 1D compression (Figure 5)",
                        *gain,
                        at_least=0.5,
                    )
                )
    return claims


def _worse_axis(results: Results, model: Model, curriculum: str) -> Interval:
    return interval(model.rows(results.contexts, curriculum).groupby("seed")["accuracy"].min())


def _shuffled(results: Results, model: Model, curriculum: str) -> pd.Series:
    extras = results.extras(model.rows(results.summary, curriculum)["condition"].iloc[0])
    return pd.Series({seed: stored.get("shuffled_accuracy", np.nan) for seed, stored in extras.items()})


def probe_table(results: Results) -> pd.DataFrame:
    """Final test accuracy under the three ways of testing."""
    rows = []
    for model, curriculum in product((*FIGURE_3, FIGURE_4[-1]), CURRICULA):
        in_order, settled = model.rows(results.summary, curriculum)[
            ["test_accuracy", "settled_accuracy"]
        ].mean()
        rows.append((model.name, curriculum, in_order, _shuffled(results, model, curriculum).mean(), settled))
    return pd.DataFrame(rows, columns=["model", "curriculum", "in_order", "shuffled", "settled"])
