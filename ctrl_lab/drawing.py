"""What all figures share. Draw inside `style()`, which the report does."""

import math
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from ctrl_lab.analysis.stats import interval

# Paul Tol's colour-blind safe "vibrant" and "muted" colours.
COLOURS = (
    "#0077BB",
    "#CC3311",
    "#009988",
    "#EE7733",
    "#332288",
    "#EE3377",
    "#999933",
    "#33BBEE",
    "#882255",
    "#117733",
)
GREY = "#777777"
UNLABELLED = re.compile(r"_(child\d+|container\d+|nolegend_)")  # matplotlib's own names
WIDTH = 7.2  # inches: two columns of a journal page


class Plot(NamedTuple):
    name: str
    """The stem of its PNG and PDF files."""
    title: str
    caption: str
    figure: Figure


def file_stem(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", text)[:80].strip("-")


def words(column: str) -> str:
    return column.replace("_", " ").capitalize()


def evenly[Item](items: list[Item], most: int) -> list[Item]:
    """All the items, or every so many where there are too many to draw."""
    return items[:: math.ceil(len(items) / most)]


def style() -> AbstractContextManager[None]:
    settings: Any = {
        "font.size": 8,
        "axes.titlesize": 9,
        "axes.titlelocation": "left",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
        "legend.frameon": False,
        "lines.linewidth": 1.4,
        "pdf.fonttype": 42,  # editable text
        "savefig.dpi": 200,
        "text.parse_math": False,  # users' names stay text
    }
    return mpl.rc_context(settings)


def panels(
    rows: int, columns: int, height: float, width: float = WIDTH, **sharing: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, always as a 2-D array."""
    figure = Figure((width, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **sharing)


def draw_curve(axes: Axes, table: pd.DataFrame, x: str, y: str, **line: Any) -> None:
    """The mean over seeds in its confidence band. A run that stopped early keeps its last value."""
    draw_band(
        axes, table.pivot(index="seed", columns=x, values=y).ffill(axis=1), y.endswith("accuracy"), **line
    )


def draw_band(axes: Axes, by_seed: pd.DataFrame, is_share: bool, **line: Any) -> None:
    """The mean of each column in its confidence band."""
    whole = by_seed.notna().to_numpy().all()
    mean, low, high = (
        interval(by_seed) if whole else np.transpose([interval(by_seed[at].dropna()) for at in by_seed])
    )
    if is_share:
        low, high = np.clip([low, high], 0, 1)
    [drawn] = axes.plot(by_seed.columns, mean, **line)
    axes.fill_between(by_seed.columns, low, high, color=drawn.get_color(), alpha=0.16, linewidth=0)


def trial_axis(axes: Axes, boundaries: Sequence[float] = (), label: bool = True) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 4, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda trial, _: f"{trial:,.0f}"))
    axes.margins(x=0.01)
    axes.set_xlabel("Training trials" if label else "")
    for trial in np.unique(boundaries):
        axes.axvline(trial, color=GREY, linewidth=0.7, linestyle=":", zorder=0)


def plain_ticks(axis: Any) -> None:
    """For a logarithmic axis: 0.01 and 1,000 in place of powers."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 3) if high < 300 * low else (1,)))
    axis.set_minor_formatter(NullFormatter())


def legend_entries(axes: Any) -> dict[str, Any]:
    """Matplotlib would skip every label that starts with an underscore, as a user's name may."""
    drawn = [*(*one.lines, *one.patches, *one.collections, *one.containers) for one in np.ravel(axes)]
    return {label: one for one in drawn if (label := one.get_label()) and not UNLABELLED.fullmatch(label)}


def legend(figure: Figure, axes: Any, columns: int = 5, **options: Any) -> None:
    """One legend under the figure, with each label of those axes once."""
    if entries := legend_entries(axes):
        fitting = max(1, int(figure.get_figwidth() * 15 / (8 + max(map(len, entries)))))
        figure.legend(
            entries.values(),
            list(entries),
            loc="outside lower center",
            ncols=min(columns, fitting),
            **options,
        )
