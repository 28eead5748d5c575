"""An agent has one colour and one marker in every figure, and its other settings get further ones."""

import zlib
from itertools import cycle, islice
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap, to_hex, to_rgb

# Cool colours learn from targets, and warm ones from reward.
COLOURS = {
    **{"mlp": "#33BBEE", "pfc": "#0066BB", "lstm": "#009988", "pfc-learned": "#332288"},
    **{"ewc": "#88BB44", "replay": "#117733", "xdg": "#8899EE", "gated-delta": "#446688"},
    **{
        "ppo": "#EE7733",
        "ppo-pfc": "#CC3311",
        "a2c": "#DDAA22",
        "dqn": "#885522",
        "recurrent-ppo": "#EE8899",
    },
    **{"dopamine": "#AA3399", "basal-ganglia": "#771144"},
    **{"random": "#999999", "majority": "#555555", "memoryless": "#BBAA88"},
    **{
        "hebbian": "#44AA66",
        "her": "#FF9900",
        "q-learning": "#BB7700",
        "rlwm": "#DD2255",
        "instructed": "#777777",
    },
}
OWN_COLOURS = ("#994455", "#EE3377", "#999933", "#225555", "#9966FF", "#00CC77")
SPARE_COLOURS = ("#000000", "#E69F00", "#00DDDD", "#FF44FF", "#66DD00", "#0000FF", "#FF0000")
MARKERS = "osD^v<>ph*X"
Styles = dict[str, dict[str, Any]]


def shades(colour: str, count: int) -> list[str]:
    """From light to dark."""
    rgb = np.array(to_rgb(colour))
    scale = LinearSegmentedColormap.from_list("", [0.6 + 0.4 * rgb, rgb, 0.25 * rgb], 255)
    return [
        to_hex(scale(place))
        for place in np.linspace(max(0.5 - 0.1 * (count - 1), 0), min(0.5 + 0.4 * (count - 1), 1), count)
    ]


def agent_colours(conditions: pd.DataFrame) -> dict[str, str]:
    """A user's agent gets a colour by its name, or the next one that is free."""
    colours: dict[str, str] = {}
    for agent in conditions["agent"].unique():
        first = zlib.crc32(agent.encode()) % len(OWN_COLOURS)
        spare = list(islice(cycle(OWN_COLOURS), first, first + len(OWN_COLOURS)))
        colours[agent] = COLOURS.get(agent) or next((c for c in spare if c not in colours.values()), spare[0])
    return colours


def label_styles(conditions: pd.DataFrame) -> Styles:
    """By condition. Those with the same label, in different environments, look alike."""
    colours, styles = agent_colours(conditions), {}
    spare = [colour for colour in SPARE_COLOURS if colour not in colours.values()]
    for agent, own in conditions.drop_duplicates("label").groupby("agent", sort=False):
        first = list(dict.fromkeys([*COLOURS, *colours])).index(agent)
        palette = shades(colours[agent], len(own))
        if len(own) - 1 <= len(spare):  # otherwise it is a long sweep, whose order matters more
            palette, spare = [colours[agent], *spare[: len(own) - 1]], spare[len(own) - 1 :]
        for place, (row, colour) in enumerate(zip(own.itertuples(), palette, strict=True)):
            line = {"linestyle": ":"} if row.family == "reference" else {}
            styles[row.label] = open_marker(first + place, colour) | line | {"label": row.label}
    return {key: styles[label] for key, label in conditions["label"].items()}


def open_marker(place: int, colour: str) -> dict[str, Any]:
    """Open markers of different shapes stay visible where lines coincide."""
    shape = MARKERS[place % len(MARKERS)]
    return {
        "color": colour,
        "marker": shape,
        "markersize": 4.5,
        "markerfacecolor": "white",
        "markeredgewidth": 1,
    }


def staggered(place: int, count: int) -> dict[str, Any]:
    """Markers at other points along each line, so that lines which lie on one another all show."""
    gap = 0.2 + 0.02 * count
    return {"markevery": (gap * (place + 0.5) / count, gap)}
