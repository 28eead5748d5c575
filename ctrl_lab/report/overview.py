"""The report's first picture: agents by environments."""

import textwrap
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from ctrl_lab.analysis.leaderboard import mastery
from ctrl_lab.analysis.results import Results
from ctrl_lab.drawing import Plot, panels
from ctrl_lab.report import cells
from ctrl_lab.report.styles import Styles

MAX_ROWS, MAX_COLUMNS, MAX_GIVEN = 30, 20, 10
FAMILIES = ("own", "supervised", "rl", "dopamine", "reference")
SCALE = ListedColormap(colormaps["YlGnBu"](np.linspace(0.12, 0.92, 256)))
DOT = 0.36  # the width of a column of what agents are given, in cells


def fits(results: Results) -> bool:
    board = results.leaderboard
    return board["label"].nunique() <= MAX_ROWS and board["env_label"].nunique() <= MAX_COLUMNS


def by_family(conditions: pd.DataFrame) -> pd.DataFrame:
    """One condition of each label."""
    agents = conditions.drop_duplicates("label")
    return agents.sort_values("family", key=lambda family: family.map(FAMILIES.index), kind="stable")


def speed_heading(board: pd.DataFrame) -> str:
    if "old_trials_to_mastery" not in board:
        return "Trials to mastery"
    mixed = board["trials_to_mastery"].notna().any()
    return "Trials to mastery (old rule for runs before 0.5.0)" if mixed else "Trials to mastery (old rule)"


def plot(results: Results, styles: Styles) -> Plot:
    board, conditions = results.leaderboard.query("seeds > 0"), results.conditions
    agents = by_family(conditions)
    labels = agents["label"].tolist()[:MAX_ROWS]
    ids = dict(conditions[["env_label", "env"]].to_numpy())
    envs = list(ids)[:MAX_COLUMNS]
    board = board[board["label"].isin(labels) & board["env_label"].isin(envs)]
    given = [_given(results, label) for label in labels]
    feedbacks = [own[0] for own in given if own]
    kinds = list(dict.fromkeys(chain(feedbacks, *given)))[:MAX_GIVEN]

    rows, columns = [_wrapped(label, 34) for label in labels], [_heading(ids[env], env) for env in envs]
    cell_width = max(0.38 if len(envs) > 8 else 0.52, 0.125 * _lines(columns))
    width = 0.3 + 0.062 * _longest(rows) + cell_width * (len(envs) + DOT * len(kinds))
    height = 0.75 + 0.058 * _longest([*columns, *kinds]) + len(rows) * (0.11 + 0.115 * _lines(rows))
    figure, [[axes]] = panels(1, 1, height, max(width, 2.6))
    place = board["label"].map(labels.index).to_numpy(int), board["env_label"].map(envs.index).to_numpy(int)
    by_speed = _draw_cells(figure, axes, board, place, (len(labels), len(envs)))

    dots = -0.55 - DOT * (len(kinds) - 0.5 - np.arange(len(kinds)))
    for row, (key, own) in enumerate(zip(agents.index, given, strict=False)):
        at = dots[np.isin(kinds, own)]
        axes.plot(at, [row] * len(at), "o", color=styles[key]["color"], markersize=4)
    left = -0.55 - DOT * len(kinds)
    changes = np.flatnonzero(np.diff(agents["family"].map(FAMILIES.index)[:MAX_ROWS]))
    axes.hlines(changes + 0.5, left, len(envs) - 0.5, "#555555", linewidth=0.6)
    axes.set(xlim=(left, len(envs) - 0.5), ylim=(len(labels) - 0.5, -0.5), frame_on=False)
    axes.set_xticks(
        [*dots, *range(len(envs))],
        [*(kind[:40] for kind in kinds), *columns],
        rotation=90,
        fontsize=7,
        ma="left",
    )
    axes.set_yticks(range(len(labels)), rows)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    for tick in axes.get_xticklabels()[: len(kinds)]:
        tick.set(color="#666666")
    caption = (
        "A coloured cell gives the median trials to mastery. A grey cell gives the mean final balanced "
        "accuracy, where at least half of the runs fell short."
        if by_speed
        else "Each cell gives the mean balanced test accuracy at the end of training."
    )
    caption += " Dots show what an agent is given."
    if marked_rows(board).any():
        caption += " A star marks failed runs, or runs that ended before the last phase."
    caption += "" if fits(results) else " Only the first agents and environments are shown."
    return Plot("overview", "Agents by tasks", caption, figure)


def _given(results: Results, label: str) -> list[str]:
    """What an agent learns from, and then what else it is handed."""
    conditions = results.conditions
    own = conditions[(conditions["label"] == label) & (conditions["family"] != "reference")]
    records = [results.records[key] for key in own["condition"]]
    return [kind for record in records for kind in (record.feedback, *record.advantages)]


def _draw_cells(figure: Any, axes: Any, board: pd.DataFrame, place: Any, shape: tuple[int, int]) -> bool:
    """Returns whether the colours show speed. If no agent reached mastery, they show accuracy."""
    trials, accuracy = mastery(board).to_numpy(), board["balanced_accuracy"].to_numpy(float)
    mastered = np.isfinite(trials) & (board["family"] != "reference").to_numpy()
    values, filled = np.full((2, *shape), np.nan)
    if by_speed := bool(mastered.any()):
        longest = max(board["budget"].max(), 20)
        norm: Any = LogNorm(np.clip(trials[mastered].min(), 8, longest / 10), longest, clip=True)
        values[place] = np.where(mastered, np.maximum(trials, 1), np.nan)
    else:
        norm, values[place] = Normalize(min(0.5, *accuracy), 1), accuracy
    filled[place] = 0
    edges = np.arange(shape[1] + 1) - 0.5, np.arange(shape[0] + 1) - 0.5
    axes.pcolormesh(*edges, filled, cmap=ListedColormap(["#EDEFF2"]), edgecolors="white", linewidth=1)
    scale = SCALE.reversed() if by_speed else SCALE
    mesh = axes.pcolormesh(*edges, values, cmap=scale, norm=norm, edgecolors="white", linewidth=1)
    for row, column, fast, count, score, marked in zip(
        *place, mastered, trials, accuracy, marked_rows(board), strict=True
    ):
        dark = np.isfinite(values[row, column]) and np.mean(scale(norm(values[row, column]))[:3]) < 0.52
        text = cells.outcome(count if fast else np.inf, score) + ("*" if marked else "")
        colour = "white" if dark else "black" if fast else "#555555"
        axes.text(
            column,
            row,
            text,
            ha="center",
            va="center",
            fontsize=6.5 if shape[1] > 8 else 7.5,
            color=colour,
            in_layout=False,
        )
    bar = figure.colorbar(
        mesh,
        location="bottom",
        aspect=30,
        shrink=min(1, 2.6 / figure.get_figwidth()),
        pad=0.01,
        anchor=(1, 1),
    )
    bar.set_label(speed_heading(board) if by_speed else "Balanced accuracy", fontsize=7)
    bar.outline.set_visible(False)
    if by_speed:
        bar.ax.xaxis.set(
            major_locator=LogLocator(subs=(1, 3) if norm.vmax < 100 * norm.vmin else (1,)),
            minor_locator=NullLocator(),
        )
        bar.ax.xaxis.set_major_formatter(FuncFormatter(lambda trial, _: f"{trial:,.0f}"))
    return by_speed


def marked_rows(board: pd.DataFrame) -> np.ndarray:
    return ((board["failed"] > 0) | (board["note"] != "")).to_numpy()


def _heading(env: str, label: str) -> str:
    task, _, curriculum = env.removesuffix("-v0").partition("-")
    return "\n".join(_wrapped(part, 26) for part in (task, curriculum, label[len(env) + 1 :]) if part)


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(text, width, max_lines=4, break_on_hyphens=False)


def _lines(texts: list[str]) -> int:
    return max(text.count("\n") + 1 for text in texts)


def _longest(texts: list[str]) -> int:
    return max(len(line[:40]) for text in texts for line in text.split("\n"))
