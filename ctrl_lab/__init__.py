"""Experiments: run, store, analyse and report them. The heavy libraries load on first use."""

import pkgutil
from typing import Any

_HOMES = {
    "Experiment": "planning.experiment",
    "evaluate": "analysis.evaluate",
    "measure": "analysis.measures",
    **dict.fromkeys(("Results", "load"), "analysis.results"),
    **dict.fromkeys(("run", "tune", "benchmark", "reproduce"), "commands"),
    **dict.fromkeys(("fit", "likelihoods", "simulate"), "fitting.commands"),
    **dict.fromkeys(("stimuli", "distance_matrix", "flat_map"), "analysis.representations"),
    "plot_geometry": "report.geometry",
}
__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ctrl_lab' has no attribute {name!r}")
    return pkgutil.resolve_name(f"ctrl_lab.{_HOMES[name]}:{name}")
