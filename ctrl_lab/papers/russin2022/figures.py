"""Figures 3, 4 and 5 of the paper, and the learned map of the faces."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ctrl_lab.analysis.results import Results
from ctrl_lab.drawing import COLOURS, GREY, Plot, draw_curve, legend, panels, trial_axis
from ctrl_lab.papers.russin2022.design import (
    BLOCK_TRIALS,
    CURRICULA,
    FIGURE_3,
    FIGURE_4,
    FIGURE_5,
    FIRST_AXIS,
    MAINTAINED,
    SECOND_AXIS,
)
from ctrl_lab.papers.russin2022.geometry import STAGES, face_map

AXIS_COLOURS = {FIRST_AXIS: COLOURS[0], SECOND_AXIS: COLOURS[1]}
CURRICULUM_LINES: dict[str, dict[str, Any]] = {
    "blocked": {"color": COLOURS[4], "linestyle": "-"},
    "interleaved": {"color": COLOURS[3], "linestyle": "--"},
}
BANDS = "Mean over seeds with 95% confidence bands."


def draw(results: Results) -> list[Plot]:
    switch = "The dotted line is the change of block."
    return [
        Plot("figure3", "Figure 3: accuracy over training", f"{BANDS} {switch}", accuracy(results.curves)),
        Plot(
            "figure4", "Figure 4: the effect of maintenance", f"{BANDS} γ = 1.", maintenance(results.summary)
        ),
        Plot(
            "figure5",
            "Figure 5: the geometry of the hidden layer",
            "Distances between faces, regressed on distance in the grid (2D) and on the cued axis (1D). "
            f"{BANDS} {switch}",
            coefficients(results.tracks),
        ),
        Plot(
            "face-map",
            "The learned map of the faces",
            "Classical scaling of the final distances between faces, averaged over seeds, at λ = 0.9. "
            "Blue lines join faces that differ in popularity alone, and red ones in competence alone.",
            face_maps(_mean_distances(results)),
        ),
    ]


def accuracy(curves: pd.DataFrame) -> Figure:
    figure, grid = panels(2, 2, 4.6, sharex=True, sharey=True)
    for letter, model, axes in zip("ABCD", FIGURE_3, grid.flat, strict=True):
        for curriculum, (axis, colour) in product(CURRICULA, AXIS_COLOURS.items()):
            rows = model.rows(curves, curriculum)
            line = CURRICULUM_LINES[curriculum] | {
                "color": colour,
                "label": f"{axis.capitalize()}, {curriculum}",
            }
            draw_curve(axes, rows[rows["context"] == axis], "trial", "accuracy", **line)
        trial_axis(axes, [BLOCK_TRIALS], label=letter in "CD")
        axes.set(
            title=f"{letter}   {model.name}",
            ylabel="Test accuracy" if letter in "AC" else "",
            ylim=(0.4, 1.02),
        )
    legend(figure, grid, columns=2)
    return figure


def maintenance(summary: pd.DataFrame) -> Figure:
    measures = {
        "test_accuracy": "A   At the end, in order",
        "area_under_curve": "B   Mean over training, in order",
        "settled_accuracy": "C   At the end, settled",
    }
    figure, [row] = panels(1, 3, 2.6, sharey=True)
    for axes, (measure, title) in zip(row, measures.items(), strict=True):
        for curriculum, line in CURRICULUM_LINES.items():
            rows = pd.concat([model.rows(summary, curriculum) for model in FIGURE_4])
            draw_curve(
                axes,
                rows,
                "maintenance",
                measure,
                marker="o",
                markersize=3,
                label=curriculum.capitalize(),
                **line,
            )
        axes.set(title=title, xlabel="Maintenance λ")
    row[0].set(ylabel="Test accuracy", ylim=(0.5, 1.02))
    legend(figure, row)
    return figure


def coefficients(tracks: pd.DataFrame) -> Figure:
    figure, grid = panels(2, 4, 3.9, sharex=True, sharey=True)
    for row, model in zip(grid, FIGURE_5, strict=True):
        for axes, (predictor, stage) in zip(row, product(("2d", "1d"), STAGES), strict=True):
            for curriculum, line in CURRICULUM_LINES.items():
                rows = model.rows(tracks, curriculum)
                draw_curve(axes, rows, "trial", f"{stage}_{predictor}", label=curriculum.capitalize(), **line)
            trial_axis(axes, [BLOCK_TRIALS], label=model == FIGURE_5[-1])
            axes.set(
                xticks=[0, 8000, 16000],
                title=f"{predictor.upper()}, {stage} control" if model == FIGURE_5[0] else "",
            )
            axes.axhline(0, color=GREY, linewidth=0.5, zorder=0)
        row[0].set_ylabel(f"λ = {model.maintenance:g}\nRegression coefficient β")
    legend(figure, grid)
    return figure


def _mean_distances(results: Results) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each curriculum, distances of shape (stage, cue, face, face), and the faces' ranks."""
    maps = {}
    for curriculum in CURRICULA:
        extras = list(
            results.extras(MAINTAINED.rows(results.summary, curriculum)["condition"].iloc[0]).values()
        )
        maps[curriculum] = np.mean([run["distances"] for run in extras], axis=0), np.array(extras[0]["ranks"])
    return maps


def face_maps(maps: dict[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    figure, grid = panels(2, 3, 4.8)
    titles = ["Before control", *(f"After control, {axis} cued" for axis in AXIS_COLOURS)]
    for row, (curriculum, ((before, after), ranks)) in zip(grid, maps.items(), strict=True):
        side = ranks.max() + 1
        for axes, title, distances in zip(row, titles, [before.mean(axis=0), *after], strict=True):
            points = face_map(distances, ranks).reshape(side, side, 2)
            for lines, (axis, colour) in zip(
                (points, points.swapaxes(0, 1)), AXIS_COLOURS.items(), strict=True
            ):
                axes.plot(lines[..., 0], lines[..., 1], color=colour, linewidth=1, label=f"Along {axis}")
            axes.plot(*points.reshape(-1, 2).T, "o", color="black", markersize=3)
            reach = 1.12 * abs(points).max()
            axes.set(xlim=(-reach, reach), ylim=(-reach, reach), xticks=[], yticks=[], aspect="equal")
            axes.set_title(title if curriculum == CURRICULA[0] else "", loc="center")
            axes.spines[:].set_visible(False)
        row[0].set_ylabel(curriculum.capitalize(), fontsize=9)
    legend(figure, grid)
    return figure
