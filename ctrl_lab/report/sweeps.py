"""A figure for each sweep of a numeric setting: accuracy and speed against its value."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ctrl_lab.analysis.labels import column_of, setting_names
from ctrl_lab.analysis.measures import MASTERIES, MEASURES
from ctrl_lab.analysis.results import Results
from ctrl_lab.drawing import GREY, Plot, evenly, file_stem, legend, panels, plain_ticks, words
from ctrl_lab.report.cells import text
from ctrl_lab.report.styles import agent_colours, open_marker, shades

MAX_SWEEPS, MAX_LINES, FEWEST_VALUES = 8, 12, 3


def plots(results: Results) -> Iterator[Plot]:
    board, colours, number = results.leaderboard.query("seeds > 0"), agent_colours(results.conditions), 0
    records = [results.records[key] for key in board["condition"]]
    alike = [
        r.digest("task", "phases", "wrappers", "settings", "sources")
        + repr([v for k, v in r.sources.items() if ":" not in k])
        for r in records
    ]
    settings = setting_names(results.records.values())
    untuned = np.array([not record.tuned for record in records], bool)
    for _, sweep in board[untuned].groupby(np.array(alike)[untuned], sort=False):
        given = dict.fromkeys(
            column_of(name, settings) for key in sweep["condition"] for name in results.records[key].given
        )
        levels = {name: count for name in given if (count := sweep[name].nunique(dropna=False)) > 1}
        numeric = [name for name in levels if pd.api.types.is_numeric_dtype(sweep[name].infer_objects())]
        x = max(numeric, key=levels.__getitem__, default="")
        if not x or levels[x] < FEWEST_VALUES or number == MAX_SWEEPS:
            continue
        number += 1
        agent = sweep["agent"].iloc[0]
        env = sweep["env"].iloc[0]
        others = [name for name in levels if name != x]
        lines = list(sweep.groupby(others, dropna=False)) if others else [((), sweep)]
        caption = "Means of accuracy and medians of trials, with 95% intervals over seeds."
        if len(lines) > MAX_LINES:
            caption += " Only a sample of the lines is drawn."
        figure = _draw(evenly(lines, MAX_LINES), x, colours[agent], ", ".join(map(words, others)))
        yield Plot(f"sweep-{number}-{file_stem(x)}", f"{agent} on {env}, by {x}", caption, figure)


def _draw(lines: list[tuple[Any, pd.DataFrame]], x: str, colour: str, title: str) -> Any:
    first = lines[0][1]
    measures = [
        name for name in ("balanced_accuracy", *MASTERIES) if name in first and first[name].notna().any()
    ]
    figure, [row] = panels(1, len(measures), 3.15 if title else 2.7, 3.6 * len(measures), sharex=True)
    never = 2.5 * first["budget"].iloc[0]
    for place, ((values, own), shade) in enumerate(zip(lines, shades(colour, len(lines)), strict=True)):
        own, style = own.sort_values(x), open_marker(place, shade)
        for axes, name in zip(row, measures, strict=True):
            limits = (1, never) if MEASURES[name].counts_trials else (0, 1)
            value, low, high = own[[name, f"{name}_low", f"{name}_high"]].to_numpy(float).T.clip(*limits)
            sparse = {"markevery": (place % 3, 3)} if len(own) > 16 else {}
            axes.plot(own[x], value, label=", ".join(map(text, values)), **style, **sparse)
            axes.fill_between(own[x].astype(float), low, high, color=shade, alpha=0.15, linewidth=0)
    values = np.unique(np.concatenate([own[x].dropna().to_numpy(float) for _, own in lines]))
    for axes, name in zip(row, measures, strict=True):
        axes.set(xlabel=words(x), ylabel=MEASURES[name].label)
        if values[0] > 0 and np.median(values) < values.mean() / 1.3:  # spread on a logarithmic scale
            axes.set_xscale("log")
            plain_ticks(axes.xaxis)
    row[0].set_ylim(min(0.45, row[0].get_ylim()[0]), 1.03)
    if len(row) > 1:
        row[1].set(yscale="log")
        row[1].set_ylim(min(row[1].get_ylim()[0], never / 30), 1.25 * never)
        ticks = [
            tick
            for tick in np.outer(10.0 ** np.arange(10), [1, 3]).ravel()
            if row[1].get_ylim()[0] <= tick < never / 1.5
        ]
        row[1].set_yticks([*ticks, never], [*(f"{tick:,.0f}" for tick in ticks), "never"])
        row[1].minorticks_off()
        row[1].axhline(never / 1.5, color=GREY, linewidth=0.7, linestyle=":", zorder=0)
    if title:
        legend(figure, row, columns=6, title=title)
    return figure
