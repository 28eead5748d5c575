"""Figures of one network's activity over time."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from ctrl_envs.tasks.one_two_ax import SYMBOLS
from ctrl_lab.analysis.results import Results
from ctrl_lab.drawing import COLOURS, GREY, WIDTH, Plot, legend, panels, trial_axis
from ctrl_lab.papers.schroll2012.design import GATING, SHAPING, stored
from ctrl_lab.papers.schroll2012.example import LOOP_LAYERS, OUTCOME, SAMPLE

LOOPS, SLOTS = ("Loop I", "Loop II"), ("Slow slot", "Fast slot")
LAYER_NAMES = (
    "Cortex",
    "Subthalamic\nnucleus",
    "External\npallidum",
    "Striatum",
    "Internal\npallidum",
    "Thalamus",
)
PRESSES = "Under each stimulus is the button pressed, left or right, with a cross if it was wrong."


def draw(results: Results) -> list[Plot]:
    shaped = stored(results, SHAPING)
    loops, slots = (table["example"].dropna().iloc[0] for table in (shaped, stored(results, GATING)))
    return [
        Plot(
            "schroll-update",
            "Activity through the loops as memory updates",
            "The first network after training; a line is a cell. A new stimulus drives the subthalamic "
            "nucleus, which excites the whole internal pallidum and so clears the thalamus. The external "
            "pallidum ends that pulse, and the striatum opens the loop for the new item.",
            update(loops["update"]),
        ),
        Plot(
            "schroll-dopamine",
            "Dopamine over training, and the recruitment of loop II",
            f"A: the first network, {OUTCOME} ms into each outcome. Baseline is 0.5. B: every network.",
            dopamine(loops["training"], shaped["recruitment"].dropna()),
        ),
        Plot(
            "schroll-sequence-basal-ganglia",
            "Gates, memory and prediction error: basal-ganglia",
            "The first network. A gate is the rate of the loop's most active thalamic cell, memory is its "
            f"cortex, and the error is the motor loop's dopamine less its baseline. {PRESSES}",
            sequence(loops, LOOPS),
        ),
        Plot(
            "schroll-sequence-dopamine",
            "Gates, memory and prediction error: dopamine",
            f"The first run. A gate is how far a slot opens for the stimulus. {PRESSES}",
            sequence(slots, SLOTS),
        ),
    ]


def update(recording: dict[str, Any]) -> Figure:
    figure, axes = panels(len(LOOP_LAYERS), 2, 5.4, sharex=True, sharey="row")
    seconds = np.arange(len(recording["cortex"])) * SAMPLE / 1000
    onsets = np.linspace(0, seconds[-1] + SAMPLE / 1000, len(recording["shown"]) + 1)
    for row, layer, name in zip(axes, LOOP_LAYERS, LAYER_NAMES, strict=True):
        row[0].set_ylabel(name)
        by_stimulus = layer in LOOP_LAYERS[:3]  # the other layers' cells stand for no one stimulus
        for one, rates in zip(row, np.swapaxes(recording[layer], 0, 1), strict=True):
            style = {"label": SYMBOLS} if by_stimulus else {"color": "#333333", "alpha": 0.6}
            one.plot(seconds, rates, linewidth=0.8, **style)
            one.margins(x=0)
            _dividers(one, onsets[1:-1])
    for column, name in zip(axes.T, LOOPS, strict=True):
        above = column[0].secondary_xaxis("top")
        above.set_xticks((onsets[1:] + onsets[:-1]) / 2, _symbols(recording["shown"]), fontweight="bold")
        above.tick_params(length=0)
        above.spines["top"].set_visible(False)
        column[0].set_title(name)
        column[-1].set_xlabel("Time (s)")
    figure.align_ylabels()
    legend(figure, axes, len(SYMBOLS), title="Cell for")
    return figure


def dopamine(training: dict[str, Any], recruitment: Any) -> Figure:
    figure = Figure((WIDTH, 3.6), layout="constrained")
    axes = figure.subplot_mosaic("0B;1B;2B", width_ratios=[3, 1])
    levels = np.transpose(training["levels"])
    for row, (name, level) in enumerate(zip((*LOOPS, "Motor loop"), levels, strict=True)):
        one = axes[str(row)]
        one.vlines(np.arange(len(level)) + 1, 0.5, level, COLOURS[0], linewidth=0.4)
        one.axhline(0.5, color=COLOURS[0], linewidth=0.6)
        trial_axis(one, training["starts"][1:], label=row == 2)
        one.set(ylabel=name, ylim=(-0.03, 1.05), yticks=[0, 0.5, 1])
        one.tick_params(labelbottom=row == 2)
    for step, start in enumerate(training["starts"], 1):
        axes["0"].text(start, 1.07, f" Step {step}", color=GREY)
    if training["recruited_at"] >= 0:
        axes["1"].plot(training["recruited_at"], 0.38, "^", color=COLOURS[1])
        axes["1"].text(training["recruited_at"], 0.18, "recruited ", color=COLOURS[1], ha="right")
    axes["0"].set_title("A  Dopamine", pad=14)
    counts = recruitment.value_counts()
    axes["B"].bar(counts.index, counts)
    axes["B"].set(xlabel="Trial of step 2", ylabel="Networks")
    axes["B"].set_title("B  Loop II recruited", pad=14)
    axes["B"].xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes["B"].yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure


def sequence(recordings: dict[str, Any], names: tuple[str, str]) -> Figure:
    figure, axes = panels(5, 2, 5.0, sharex="col", sharey="row", height_ratios=[1, 3, 1, 3, 2])
    titles = {"early": "A  Early in the full task", "trained": "B  After training"}
    for column, (moment, title) in zip(axes.T, titles.items(), strict=True):
        recording, error = recordings[moment], column[-1]
        steps = len(recording["shown"])
        edges = np.linspace(0, steps, len(recording["error"]) + 1)
        for slot, (gate, memory) in enumerate(column[:-1].reshape(2, 2)):
            gate.stairs(np.array(recording["gates"])[:, slot], edges, baseline=None, color=COLOURS[1])
            gate.set(ylim=(-0.1, 1.2), yticks=[0, 1])
            image = draw_memory(memory, np.array(recording["memory"])[:, slot], steps)
        error.stairs(recording["error"], edges, fill=True, color=COLOURS[4])
        error.axhline(0, color=COLOURS[4], linewidth=0.6)
        presses = zip(recording["actions"], recording["wrong"], strict=True)
        label_steps(
            error,
            recording["shown"],
            [f"\n{'LR'[a]}\n×" if wrong else f"\n{'LR'[a]}" for a, wrong in presses],
        )
        column[0].set_title(title)
        for one in column:
            _dividers(one, np.arange(1, steps))
    labels = [f"{name}\n{part}" for name in names for part in ("gate", "memory")]
    for one, label in zip(axes[:, 0], [*labels, "Prediction\nerror"], strict=True):
        one.set_ylabel(label)
    figure.colorbar(image, ax=axes[1:4, 1], label="Memory", aspect=40)
    figure.align_ylabels()
    return figure


def draw_memory(axes: Axes, rates: np.ndarray, steps: int | None = None) -> AxesImage:
    """`rates` is [time, cell]. Step `i` runs from `i` to `i + 1` on the x axis."""
    extent = (0, steps or len(rates), len(SYMBOLS) - 0.5, -0.5)
    image = axes.imshow(
        rates.T, "Blues", aspect="auto", interpolation="nearest", vmin=0, vmax=1, extent=extent
    )
    axes.set_yticks(range(len(SYMBOLS)), SYMBOLS)
    return image


def label_steps(axes: Axes, shown: list[int], under: list[str] | None = None) -> None:
    labels = [symbol + more for symbol, more in zip(_symbols(shown), under or [""] * len(shown), strict=True)]
    axes.set_xticks(np.arange(len(shown)) + 0.5, labels)


def _symbols(shown: list[int]) -> list[str]:
    return [SYMBOLS[stimulus] if stimulus >= 0 else "·" for stimulus in shown]


def _dividers(axes: Axes, places: np.ndarray) -> None:
    for place in places:
        axes.axvline(place, color=GREY, linewidth=0.4, alpha=0.4)
