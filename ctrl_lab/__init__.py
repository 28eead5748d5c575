"""Experiments: run, store, analyse and report them. The heavy libraries load on first use."""

import pkgutil
from typing import Any

_HOMES = {
    "Experiment": "ctrl_lab.planning.experiment",
    "Results": "ctrl_lab.analysis.results",
    "benchmark": "ctrl_lab.commands",
    "evaluate": "ctrl_lab.analysis.evaluate",
    "load": "ctrl_lab.analysis.results",
    "measure": "ctrl_lab.analysis.measures",
    "reproduce": "ctrl_lab.commands",
    "run": "ctrl_lab.commands",
    "tune": "ctrl_lab.commands",
}
__all__ = ["Experiment", "Results", "benchmark", "evaluate", "load", "measure", "reproduce", "run", "tune"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ctrl_lab' has no attribute {name!r}")
    return pkgutil.resolve_name(f"{_HOMES[name]}:{name}")
