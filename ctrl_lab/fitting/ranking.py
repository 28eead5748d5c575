"""Which agent predicts people best, and whether any beats the baseline."""

import numpy as np
import pandas as pd

from ctrl_lab.analysis.stats import difference, interval
from ctrl_lab.fitting.behaviour import with_intervals
from ctrl_lab.fitting.model import INSTRUCTED


def model_table(fits: pd.DataFrame) -> pd.DataFrame:
    """Each agent's mean held-out loss, best first, and its paired excess over the best and the baseline.

    The intervals of the excesses hold together for all pairs of agents, since the data chose the best.
    """
    losses = fits.pivot(index="participant", columns="agent", values="held_out_loss")
    order, pairs = losses.mean().sort_values().index, max(1, losses.shape[1] * (losses.shape[1] - 1) // 2)
    rows, winners, level = [], losses.idxmin(axis=1), 1 - 0.05 / pairs
    for agent in order:
        excess, above = (difference(losses[agent], losses[other], level) for other in (order[0], INSTRUCTED))
        rows.append(
            [agent, *map(float, (*interval(losses[agent]), *excess, (winners == agent).mean(), *above))]
        )
    columns = "held_out_loss", "low", "high", *with_intervals("excess"), "best_for"
    table = pd.DataFrame(rows, columns=["agent", *columns, *with_intervals("above_instructed")])
    if "held_out_joint_loss" in fits:
        joint = fits.pivot(index="participant", columns="agent", values="held_out_joint_loss").dropna()
        each = [(*interval(joint[one]), *difference(joint[one], joint[INSTRUCTED], level)) for one in order]
        table[with_intervals("held_out_joint_loss", "joint_above_instructed")] = np.array(each, float)
    return table


def verdict(models: pd.DataFrame) -> str:
    """Whether any agent predicts people better than knowing the answer does."""
    sentences = []
    for column, what in (
        ("above_instructed", "choices"),
        ("joint_above_instructed", "choices with their times"),
    ):
        if column not in models:
            continue
        ahead, clear = (models.loc[models[name] < 0, "agent"] for name in (column, f"{column}_high"))
        if len(clear):
            sentences.append(f"On {what}, the {INSTRUCTED} baseline is beaten by {', '.join(clear)}.")
        elif len(ahead):
            sentences.append(f"On {what}, no agent clearly beats the {INSTRUCTED} baseline.")
        else:
            sentences.append(f"On {what}, no agent beats the {INSTRUCTED} baseline.")
    return " ".join(sentences)
