"""Experiments: run, store, analyse and report them. The heavy libraries load on first use."""

lazy from ctrl_lab.analysis.evaluate import evaluate
lazy from ctrl_lab.analysis.measures import measure
lazy from ctrl_lab.analysis.representations import distance_matrix, flat_map, stimuli
lazy from ctrl_lab.analysis.results import Results, load
lazy from ctrl_lab.commands import benchmark, reproduce, run, tune
lazy from ctrl_lab.fitting.at_settings import likelihoods, simulate
lazy from ctrl_lab.fitting.commands import fit
lazy from ctrl_lab.fitting.export import export
lazy from ctrl_lab.planning.experiment import Experiment
lazy from ctrl_lab.report.geometry import plot_geometry

__all__ = [
    "Experiment",
    "Results",
    "benchmark",
    "distance_matrix",
    "evaluate",
    "export",
    "fit",
    "flat_map",
    "likelihoods",
    "load",
    "measure",
    "plot_geometry",
    "reproduce",
    "run",
    "simulate",
    "stimuli",
    "tune",
]
