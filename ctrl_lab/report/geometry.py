"""A picture of a distance matrix and its map."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ctrl_lab.analysis.representations import flat_map
from ctrl_lab.drawing import COLOURS, evenly, legend, panels, style

MAX_NAMED = 24


def plot_geometry(distances: pd.DataFrame) -> Figure:
    """Colours show a label's first column, and the size of a point grows with its second."""
    points, labels = flat_map(distances), distances.index.to_frame(index=False)
    groups = labels.groupby(labels.columns[0], sort=False).indices
    ranks = labels.iloc[:, 1].factorize(sort=True)[0] if labels.shape[1] > 1 else np.ones(len(labels))
    with style():
        figure, [[matrix, plane]] = panels(1, 2, 3.4)
        figure.colorbar(matrix.imshow(distances, cmap="viridis"), shrink=0.7, label="Distance")
        named = evenly(list(groups.items()), MAX_NAMED)
        ticks = [rows.mean() for _, rows in named], [str(name) for name, _ in named]
        matrix.set_xticks(*ticks, rotation=90 if len(named) > 3 else 0)
        matrix.set_yticks(*ticks, rotation=0 if len(named) > 3 else 90, va="center")
        for place, (name, rows) in enumerate(groups.items()):
            look = (
                {"color": COLOURS[place], "label": str(name)}
                if len(groups) <= len(COLOURS)
                else {"color": COLOURS[0]}
            )
            plane.scatter(
                *points.iloc[rows].to_numpy().T,
                8 + 50 * ranks[rows] / max(ranks.max(), 1),
                alpha=0.7,
                linewidths=0,
                **look,
            )
        plane.set_aspect("equal", adjustable="datalim")
        plane.set(xlabel="First dimension", ylabel="Second dimension")
        plane.set_title(
            f"Larger points have a higher {labels.columns[1]}" if labels.shape[1] > 1 else "", fontsize=8
        )
        legend(figure, plane)
    return figure
