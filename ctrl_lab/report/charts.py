"""The figure that an experiment file asks for with `[figure]`."""

import textwrap
from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np
import pandas as pd

from ctrl_envs.checks import one_of
from ctrl_lab.analysis.labels import column_of, setting_names
from ctrl_lab.analysis.measures import CONDITION_COLUMNS, MASTERIES, MEASURES, SHARE
from ctrl_lab.analysis.results import Results
from ctrl_lab.analysis.stats import Interval, interval, median_interval
from ctrl_lab.drawing import COLOURS, GREY, Plot, file_stem, legend, panels, words
from ctrl_lab.planning.chart import Chart
from ctrl_lab.planning.conditions import Run
from ctrl_lab.report.cells import text
from ctrl_lab.report.styles import agent_colours, label_styles, open_marker, shades
from ctrl_lab.storage.records import ENV

BY_CONTEXT = ("accuracy", "balanced_accuracy", "hit_rate", "false_alarm_rate", "settled_accuracy")
AXES = ("x", "colour", "panel")


def check_columns(chart: Chart, runs: Sequence[Run]) -> Chart:
    """The chart with its columns spelt as the tables will have them."""
    records = [condition.record for condition in {run.condition for run in runs}]
    settings = setting_names(records)
    columns = {name: column_of(name, settings) for name in sorted({*one.given for one in records})}
    valid = {
        name.removeprefix(ENV): column for name, column in columns.items() if not column.startswith("env_")
    }
    valid |= {name: name for name in (*columns.values(), *CONDITION_COLUMNS, "context")}
    names = {axis: valid[one_of(name, valid, "column")] for axis in AXES if (name := getattr(chart, axis))}
    names["y"] = one_of(chart.y, BY_CONTEXT if "context" in names.values() else MEASURES, "measure")
    return chart.model_copy(update=names)


def plot(name: str, chart: Chart, results: Results) -> Plot:
    """One point for each condition, and for each context if the chart names that column."""
    columns = [column for axis in AXES if (column := getattr(chart, axis))]
    table = results.contexts if "context" in columns else results.scores
    if chart.y in MASTERIES and table["trials_to_mastery"].isna().all() and "old_trials_to_mastery" in table:
        chart = chart.model_copy(update={"y": "old_trials_to_mastery"})
    needed = ["condition", "label", "env_label", "earliest_mastery", *columns, chart.y]
    table = table.reindex(columns=list(dict.fromkeys(needed)))
    chart = _told_apart(chart, table)
    parts = list(table.groupby(chart.panel, sort=False, dropna=False)) if chart.panel else [("", table)]
    numeric = pd.api.types.is_numeric_dtype(table[chart.x]) and table[chart.x].notna().all()
    categories = list(dict.fromkeys(map(text, table[chart.x])))
    styles = _styles(chart.colour, table, results.conditions)
    height = 3 if numeric else 1.2 + 0.36 * len(categories)
    figure, [row] = panels(1, len(parts), height, sharex=True, sharey=True)
    for axes, (panel, part) in zip(row, parts, strict=True):
        groups = list(_points(part, chart).groupby("colour", sort=False))
        for place, (colour, own) in enumerate(groups):
            style = styles[colour] | {"elinewidth": 1, "linestyle": ""}
            if numeric:
                own = own.sort_values("x")
                line = "-" if own["x"].is_unique else ""
                axes.errorbar(own["x"], own["value"], _errors(own), **style | {"linestyle": line})
            else:
                shift = 0.7 * (place - (len(groups) - 1) / 2) / len(groups)
                at = [categories.index(text(x)) + shift for x in own["x"]]
                axes.errorbar(own["value"], at, xerr=_errors(own), **style)
        _decorate(axes, chart, numeric, sorted(set(table[chart.x])) if numeric else categories)
        title = panel if isinstance(panel, str) else f"{words(str(chart.panel))} {text(panel)}"
        axes.set_title(textwrap.fill(title, 60 // len(parts), break_long_words=False))
    row[0].set_ylabel(words(chart.y) if numeric else "")
    named = not chart.colour or chart.colour in CONDITION_COLUMNS
    legend(figure, row, columns=6, title=None if named else words(str(chart.colour)))
    caption = "Mean over seeds, with 95% intervals."
    if _counts_trials(chart):
        caption = (
            "Median over seeds, with 95% intervals. A median or an interval that was not reached is left out."
        )
    if chart.y == "trials_to_mastery" and "old_trials_to_mastery" in results.scores.dropna(axis=1, how="all"):
        caption += " So are runs that were scored by the old rule, which the tables give."
    return Plot(f"figure-{file_stem(name)}", chart.title or name, caption, figure)


def _told_apart(chart: Chart, table: pd.DataFrame) -> Chart:
    """An agent's name stands for its labels, where several of them would otherwise share one point."""
    columns = [column for axis in AXES if (column := getattr(chart, axis))]
    if table.groupby(columns, dropna=False)["label"].nunique().max() == 1:
        return chart
    return chart.model_copy(update={axis: "label" for axis in AXES if getattr(chart, axis) == "agent"})


def _points(table: pd.DataFrame, chart: Chart) -> pd.DataFrame:
    keys = [
        table["condition"],
        table[chart.x],
        table[chart.colour].map(text) if chart.colour else [""] * len(table),
    ]
    groups = table.groupby([np.asarray(key) for key in keys], sort=False, dropna=False)
    rows = [(x, colour, *map(float, _summarised(runs, chart))) for (_, x, colour), runs in groups]
    return pd.DataFrame(rows, columns=["x", "colour", "value", "low", "high"]).replace(np.inf, np.nan)


def _summarised(runs: pd.DataFrame, chart: Chart) -> Interval:
    if _counts_trials(chart):
        return median_interval(runs[chart.y], runs["earliest_mastery"] if chart.y in MASTERIES else None)
    return interval(runs[chart.y]).within(*(MEASURES[chart.y].bounds if chart.y in MEASURES else SHARE))


def _counts_trials(chart: Chart) -> bool:
    return chart.y in MEASURES and MEASURES[chart.y].counts_trials


def _styles(column: str | None, table: pd.DataFrame, conditions: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Agents keep their colours, and the values of a numeric setting get an ordered scale."""
    values = table[column].drop_duplicates() if column else pd.Series([""])
    agents = agent_colours(conditions)
    if column == "label":
        return {style["label"]: style for style in label_styles(conditions).values()}
    if column == "agent":
        colours = [agents[agent] for agent in values]
    elif column is None or pd.api.types.is_numeric_dtype(values):
        values = values.sort_values()
        colours = shades(next(iter(agents.values())) if len(agents) == 1 else COLOURS[0], len(values))
    else:
        colours = list(islice(cycle(COLOURS), len(values)))
    return {
        text(v): open_marker(at, c) | {"label": text(v)}
        for at, (v, c) in enumerate(zip(values, colours, strict=True))
    }


def _errors(points: pd.DataFrame) -> np.ndarray:
    return np.abs([points["value"] - points["low"], points["high"] - points["value"]])


def _decorate(axes: Any, chart: Chart, numeric: bool, ticks: list[Any]) -> None:
    for place, (label, level) in enumerate(chart.marks.items()):
        draw = axes.axhline if numeric else axes.axvline
        draw(
            level,
            color=GREY,
            linewidth=0.9,
            linestyle=("-", "--", ":", "-.")[place % 4],
            label=label,
            zorder=0,
        )
    if numeric:
        axes.set(xlabel=words(chart.x), xscale="log" if chart.logarithmic else "linear")
        if len(ticks) <= 11 or chart.logarithmic:
            axes.set_xticks(ticks, map(text, ticks))
            axes.minorticks_off()
    else:
        axes.set(xlabel=words(chart.y), ylim=(len(ticks) - 0.5, -0.5))
        axes.set_yticks(
            range(len(ticks)), [textwrap.fill(tick, 26, break_long_words=False) for tick in ticks]
        )
        for row in range(0, len(ticks), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f3f4f6", linewidth=0, zorder=-1)
