"""The figures of a fit: people in black, and each agent in its own colour."""

import math
import textwrap
from collections.abc import Iterator
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd

from ctrl_envs import UNSCORED, Task
from ctrl_lab.drawing import GREY, WIDTH, Plot, draw_band, legend, panels, trial_axis, words
from ctrl_lab.fitting.behaviour import PEOPLE
from ctrl_lab.report.styles import Styles, label_styles

BINS, PER_ROW, MATRICES_EACH, MAX_LEVELS = 12, 4, 8, 16
ENDS = {"": "", "_low": "_high", "_high": "_low"}  # of errors, and of accuracy


def plots(
    fits: pd.DataFrame, trials: pd.DataFrame, summary: pd.DataFrame, effects: pd.DataFrame, task: Task
) -> Iterator[Plot]:
    names = fits["agent"].unique()
    styles = label_styles(pd.DataFrame({"label": names, "agent": names, "family": ""}, names))
    styles = {
        PEOPLE: {"color": "black", "marker": "o", "markersize": 3.5, "label": PEOPLE, "zorder": 3}
    } | styles
    if len(effects):
        caption = "Means over people, with 95% intervals. Missed trials are left out."
        errors = {f"errors{end}": 1 - effects[f"accuracy{other}"] for end, other in ENDS.items()}
        measures = {"errors": "Share of errors", "rt": "Seconds, when correct"}
        yield Plot(
            "effects", "Types of trial", caption, _dots(effects.assign(**errors), "type", measures, styles)
        )
    caption = "Each dot is one person, and the bar is the mean. Lower is better. The dashed line is guessing."
    yield Plot("held-out", "Predicting held-out choices", caption, _losses(fits, styles, len(task.actions)))
    caption = "Means over people, with 95% bands. A curve ends where fewer than half of its group are left."
    yield Plot("learning-curves", "Learning curves", caption, _curves(trials, styles))
    if len(tested := trials[trials["test"]]):
        caption, measures = "In the test, with 95% intervals.", {"test_accuracy": "Test accuracy"}
        if summary["switch_cost"].notna().any():
            caption += " A switch cost is the loss of accuracy after a new context."
            measures["switch_cost"] = "Switch cost"
        yield Plot("switch-costs", "Each group's test", caption, _dots(summary, "group", measures, styles))
        groups = tested["group"].unique().tolist()
        size = max(1, MATRICES_EACH // tested["context"].nunique())
        for part, own in enumerate(batched(groups, size, strict=False)):
            name = f"choice-matrices-{part + 1}" if part else "choice-matrices"
            figure = _matrices(tested[tested["group"].isin(own)], task)
            yield Plot(name, "Choice matrices", "Shares of the responses in the test.", figure)


def _losses(fits: pd.DataFrame, styles: Styles, actions: int) -> Any:
    agents = list(fits.groupby("agent", sort=False)["held_out_loss"])
    figure, [[axes]] = panels(1, 1, 0.9 + 0.4 * len(agents), 4.4)
    for row, (agent, losses) in enumerate(agents):
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(losses))
        axes.scatter(losses, row + jitter, 7, styles[agent]["color"], alpha=0.55, linewidths=0)
        axes.vlines(losses.mean(), row - 0.35, row + 0.35, "black")
    axes.axvline(np.log(actions), color=GREY, linewidth=0.8, linestyle="--")
    axes.set(xlabel="Nats a held-out choice", ylim=(len(agents) - 0.5, -0.5), xlim=(0, None))
    axes.set_yticks(range(len(agents)), [_wrapped(agent) for agent, _ in agents])
    return figure


def _curves(trials: pd.DataFrame, styles: Styles) -> Any:
    first, width = trials["trial"].min(), math.ceil((np.ptp(trials["trial"]) + 1) / BINS)
    binned = trials.assign(
        trial=first + (trials["trial"] - first) // width * width + width // 2, seed=trials["person"]
    )
    means = (
        binned.groupby(["group", "source", "seed", "trial"], sort=False)["correct"]
        .mean()
        .dropna()
        .reset_index()
    )
    groups = list(means.groupby("group", sort=False))
    rows, columns = max(1, math.ceil(len(groups) / PER_ROW)), int(np.clip(len(groups), 1, PER_ROW))
    figure, grid = panels(rows, columns, 0.6 + 2 * rows, min(WIDTH, 2.4 + 2 * columns), sharey=True)
    for axes, (group, table) in zip(grid.flat, groups, strict=False):
        left = table.groupby("trial")["seed"].transform("nunique") >= table["seed"].nunique() / 2
        for source, own in table[left].groupby("source", sort=False):
            by_person = own.pivot(index="seed", columns="trial", values="correct")
            draw_band(axes, by_person, is_share=True, **styles[source] | {"markersize": 3})
        trial_axis(axes)
        axes.set(title=_wrapped(group), xlabel="Trial")
    for axes in grid.flat[max(len(groups), 1) :]:
        axes.set_visible(False)
    for axes in grid[:, 0]:
        axes.set(ylabel="Accuracy", ylim=np.clip(axes.get_ylim(), 0, 1.02))
    legend(figure, grid)
    return figure


def _dots(table: pd.DataFrame, by: str, measures: dict[str, str], styles: Styles) -> Any:
    """A panel for each measure that has values, with a band for each value of `by`."""
    measures = {name: label for name, label in measures.items() if table[name].notna().any()} or measures
    bands, sources = table[by].unique().tolist(), list(table.groupby("source", sort=False))
    height, width = 1.1 + len(bands) * (0.1 + 0.09 * len(sources)), min(WIDTH, 1.2 + 3.2 * len(measures))
    figure, [row] = panels(1, len(measures), height, width, sharey=True)
    for axes, (measure, label) in zip(row, measures.items(), strict=True):
        for place, (source, own) in enumerate(sources):
            at = own[by].map(bands.index) + 0.8 * (place - (len(sources) - 1) / 2) / len(sources)
            reach = [(own[measure] - own[f"{measure}_{end}"]).abs() for end in ("low", "high")]
            axes.errorbar(own[measure], at, xerr=reach, linestyle="", elinewidth=1, **styles[source])
        for stripe in range(0, len(bands), 2):
            axes.axhspan(stripe - 0.5, stripe + 0.5, color="#f3f4f6", linewidth=0, zorder=-1)
        if measure == "switch_cost":
            axes.axvline(0, color=GREY, linewidth=0.7, zorder=0)
        axes.locator_params(axis="x", nbins=5)
        axes.set(xlabel=label, ylim=(len(bands) - 0.5, -0.5))
    row[0].set_yticks(range(len(bands)), map(_wrapped, bands))
    legend(figure, row, 6)
    return figure


def _matrices(trials: pd.DataFrame, task: Task) -> Any:
    """Over two features of the stimulus if there are two buttons, and otherwise over the target."""
    features = [name for name in trials if str(name).startswith("feature ")]
    actions = range(len(task.actions))
    by_feature = len(features) == len(actions) == 2 and (trials[features].nunique() <= MAX_LEVELS).all()
    keys = trials[["group", "context"]].drop_duplicates()
    columns = sorted(
        keys.itertuples(index=False), key=lambda k: (list(trials["group"].unique()).index(k[0]), k[1])
    )
    sources = list(trials.groupby("source", sort=False))
    side = min(1.4, 6.2 / len(columns))
    margin = 1.0 if side < 1.4 else 1.6
    figure, grid = panels(len(sources), len(columns), 0.8 + side * len(sources), margin + side * len(columns))
    for row, (source, table) in zip(grid, sources, strict=True):
        for axes, (group, context) in zip(row, columns, strict=True):
            own = table[(table["group"] == group) & (table["context"] == context)]
            if by_feature:
                sums = own.groupby(features)[[0, 1]].sum()
                shares = (sums[1] / sums.sum(axis=1)).unstack()
                shares = shares.reindex(
                    index=np.unique(trials[features[0]]), columns=np.unique(trials[features[1]])
                )
            else:
                sums = own[own["target"] != UNSCORED].groupby("target")[list(actions)].sum().reindex(actions)
                shares = sums.div(sums.sum(axis=1), axis=0)
            image = axes.imshow(
                shares.to_numpy(float),
                cmap="RdBu" if by_feature else "Blues",
                vmin=0,
                vmax=1,
                origin="lower",
                aspect="equal",
            )
            ends = [
                ([0, len(names) - 1], [str(names[0]), str(names[-1])])
                for names in (shares.columns, shares.index)
            ]
            axes.set_xticks(*ends[0] if source == sources[-1][0] else ([],))
            axes.set_yticks(*ends[1] if axes is row[0] else ([],))
            axes.spines[:].set_visible(False)
            if source == PEOPLE:
                axes.set_title(f"{_wrapped(group, 12)}\n{task.contexts[context]}", fontsize=7, loc="center")
        row[0].set_ylabel(_wrapped(source, 12))
    up, across = (
        (words(name.removeprefix("feature ")) for name in features)
        if by_feature
        else ("Correct action", "Response")
    )
    figure.supxlabel(across, fontsize=8)
    figure.supylabel(up, fontsize=8)
    figure.colorbar(
        image, ax=grid, shrink=0.8, pad=0.02, label=f"Share of {task.actions[1]}" if by_feature else "Share"
    )
    return figure


def _wrapped(text: str, width: int = 20) -> str:
    return textwrap.fill(text, width, max_lines=3)
