"""Learning curves, overall and by context, and accuracy by rank distance."""

import math
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from ctrl_lab.analysis.measures import MASTERY
from ctrl_lab.analysis.results import Results
from ctrl_lab.drawing import (
    GREY,
    WIDTH,
    Plot,
    draw_curve,
    evenly,
    file_stem,
    legend,
    legend_entries,
    panels,
    trial_axis,
)
from ctrl_lab.report.styles import Styles, open_marker, shades, staggered

MAX_ENVS, MAX_LINES, MAX_SETTINGS, MAX_CONTEXTS, MAX_BOUNDARIES = 16, 20, 8, 8, 16
ONE_PANEL = 8  # lines
FAMILIES = {"supervised": "Supervised", "rl": "RL", "dopamine": "Dopamine", "own": "Your own"}


def plots(results: Results, styles: Styles) -> Iterator[Plot]:
    shown = results.conditions[results.conditions["condition"].isin(results.summary["condition"])]
    tested = shown[np.array([results.records[key].probes > 0 for key in shown.index], bool)]
    envs = list(tested.groupby("env_label", sort=False))
    envs = evenly(envs, 4) if len(envs) > MAX_ENVS else envs
    for number, (env, conditions) in enumerate(envs, 1):
        drawn = pd.concat(_spread(own, MAX_SETTINGS) for _, own in conditions.groupby("agent", sort=False))[
            :MAX_LINES
        ]
        sample = len(drawn) < len(conditions) or len(envs) < tested["env_label"].nunique()
        rest = " Only a sample of the conditions is drawn, and curves.csv has them all." if sample else ""
        changes = _phase_changes(_of(results.phases, drawn))
        changes = changes.where(changes < drawn["budget"].iloc[0])
        caption = "Means over seeds, with 95% bands. The dashed line is the overall score that mastery needs."
        if changes.notna().to_numpy().any():
            caption += (
                " Dotted lines mark changes of phase."
                if _shared(changes)
                else " Triangles mark each agent's median changes of phase."
            )
        figure = _learning_curves(_of(results.overall_curves, drawn), drawn, changes, styles)
        yield Plot(f"curves-{number}-{file_stem(env)}", env, caption + rest, figure)
        record, learners = results.records[drawn.index[0]], drawn[drawn["family"] != "reference"]
        if len(learners) and any(
            len(phase.weights) < len(record.contexts) for phase in record.curriculum.phases
        ):
            caption = "Each context apart. Dotted lines mark changes of phase, in the median run."
            figure = _by_context(_of(results.curves, learners), changes, styles)
            yield Plot(
                f"curves-{number}-{file_stem(env)}-contexts", f"{env}, by context", caption + rest, figure
            )
    ranked = shown[shown["condition"].isin(results.distances["condition"])]
    if 0 < ranked["env_label"].nunique() <= 3 and ranked["label"].nunique() <= 12:
        caption = "Final accuracy, by how many ranks a test trial lies from the decision boundary."
        yield Plot("distance", "Accuracy by rank distance", caption, _by_distance(results.distances, styles))


def _spread(table: pd.DataFrame, most: int) -> pd.DataFrame:
    return table.iloc[np.unique(np.linspace(0, len(table) - 1, most).round().astype(int))]


def _of(table: pd.DataFrame, conditions: pd.DataFrame) -> pd.DataFrame:
    return table[table["condition"].isin(conditions.index)]


def _shared(changes: pd.DataFrame) -> bool:
    return bool(changes.nunique(dropna=False).le(1).all())


def _phase_changes(visits: pd.DataFrame) -> pd.DataFrame:
    """For each condition, the trial at which its median run entered each later phase: infinite if never.

    Where there are too many to draw, it gives none.
    """
    visits = visits.assign(turn=visits.groupby(["condition", "seed"]).cumcount())
    starts = visits.pivot(index=["condition", "seed"], columns="turn", values="start").iloc[:, 1:]
    drawn = starts if starts.shape[1] <= MAX_BOUNDARIES else starts.iloc[:, :0]
    return drawn.fillna(float("inf")).groupby("condition").median()


def _learning_curves(
    curves: pd.DataFrame, conditions: pd.DataFrame, changes: pd.DataFrame, styles: Styles
) -> Any:
    """Many lines are split by family. Every panel has the references."""
    is_reference = conditions["family"] == "reference"
    references, learners = conditions[is_reference], conditions[~is_reference]
    split = len(learners) > ONE_PANEL and learners["family"].nunique() > 1
    parts = list(learners.groupby("family", sort=False)) if split else [("", learners)]
    figure, [row] = panels(1, len(parts), 2.7, WIDTH, sharex=True, sharey=True)
    lines, edge = dict(list(curves.groupby("condition"))), min(curves.loc[curves["trial"] > 0, "trial"])
    last = curves["trial"].max()
    for axes, (family, part) in zip(row, parts, strict=True):
        keys = [*references.index, *part.index]
        for place, key in enumerate(keys):
            draw_curve(
                axes,
                lines[key],
                "trial",
                "balanced_accuracy",
                **styles[key],
                **staggered(place, len(keys)),
            )
            if not _shared(changes):
                starts = changes.loc[key]
                below = {"transform": axes.get_xaxis_transform(), "clip_on": False}
                axes.plot(
                    starts, [0.02] * len(starts), "^", color=styles[key]["color"], markersize=4, **below
                )
        trial_axis(axes, changes.iloc[0].dropna() if _shared(changes) else ())
        if not (_shared(changes) and (changes.to_numpy() > last / 4).any()):  # a late block needs its room
            axes.set_xscale("symlog", linthresh=edge, linscale=0.3)
            powers = 10 ** np.arange(0, 10, 2 if len(parts) > 3 else 1)
            ticks = [0, *(trial for trial in powers if 2 * edge <= trial <= last)]
            axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
            axes.minorticks_off()
        axes.tick_params(labelsize=7)
        axes.axhline(MASTERY, color=GREY, linewidth=0.6, linestyle="--", zorder=0)
        axes.set(title=FAMILIES.get(family, ""), xlim=(0, 1.02 * last))
    row[0].set(ylabel="Balanced test accuracy", ylim=_limits(row[0]))
    if split or max(map(len, conditions["label"])) > 44:
        figure.set_figheight(2.9 + len(conditions) / 24)
        legend(figure, row, columns=6)
    else:
        figure.legend((entries := legend_entries(row[0])).values(), list(entries), loc="outside right center")
    return figure


def _by_context(curves: pd.DataFrame, changes: pd.DataFrame, styles: Styles) -> Any:
    """A panel for each agent, in which the contexts go from light to dark."""
    contexts = curves["context"].unique()[:MAX_CONTEXTS]
    agents = list(curves.groupby("condition", sort=False))
    rows = math.ceil(len(agents) / 4)
    columns = math.ceil(len(agents) / rows)
    height = 0.9 + (1.5 if rows > 1 else 1.9) * rows
    margin = 2.8 if len(contexts) > 3 else 1.8  # for the legend
    figure, grid = panels(rows, columns, height, min(WIDTH, margin + 1.8 * columns), sharey=True)
    for at, (axes, (key, own)) in enumerate(zip(grid.flat, agents, strict=False)):
        for place, (context, shade) in enumerate(
            zip(contexts, shades(styles[key]["color"], len(contexts)), strict=True)
        ):
            style = (
                open_marker(place, shade)
                | staggered(place, len(contexts))
                | {"markersize": 3.5, "linewidth": 1.1}
            )
            draw_curve(axes, own[own["context"] == context], "trial", "balanced_accuracy", **style)
        trial_axis(axes, changes.loc[key].dropna(), label=at >= len(agents) - columns)
        axes.locator_params(axis="x", nbins=2 if columns > 2 else 4)
        axes.set_title(
            textwrap.fill(styles[key]["label"], 96 // max(columns, 2), break_on_hyphens=False), fontsize=8
        )
    for axes in grid.flat[len(agents) :]:
        axes.remove()
    grid[0, 0].set_ylim(_limits(grid[0, 0]))
    figure.supylabel("Balanced test accuracy", fontsize=8)
    keys = [
        Line2D([], [], **open_marker(place, shade)) for place, shade in enumerate(shades(GREY, len(contexts)))
    ]
    figure.legend(
        keys,
        contexts,
        title="Context",
        loc="outside lower center",
        ncols=min(len(contexts), int(figure.get_figwidth() / 1.15)),
    )
    return figure


def _by_distance(distances: pd.DataFrame, styles: Styles) -> Any:
    envs = list(distances.groupby("env_label", sort=False))
    count = distances["label"].nunique()
    figure, [row] = panels(
        1, len(envs), 2.7 + count / 24, min(WIDTH, 3.6 * len(envs) + 0.3 * count), sharey=True
    )
    for axes, (env, table) in zip(row, envs, strict=True):
        for place, (key, own) in enumerate(table.groupby("condition", sort=False)):
            shift = 0.035 * (place - (count - 1) / 2)  # clear of each other
            shifted = own.assign(distance=own["distance"] + shift)
            draw_curve(axes, shifted, "distance", "accuracy", **styles[key])
        axes.set(xlabel="Rank distance", xticks=sorted(table["distance"].unique()))
        axes.set_title(env.replace(" ", "\n"), fontsize=9 if len(envs) < 3 else 7)
    row[0].set(ylabel="Test accuracy", ylim=_limits(row[0]))
    legend(figure, row, columns=6)
    return figure


def _limits(axes: Any) -> tuple[float, float]:
    return max(min(0.4, axes.get_ylim()[0]), -0.03), 1.04
