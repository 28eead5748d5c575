"""A fit's tables and its page."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctrl_lab.drawing import style
from ctrl_lab.fitting import behaviour, figures
from ctrl_lab.fitting.model import Model
from ctrl_lab.fitting.options import FitOptions
from ctrl_lab.fitting.people import Person
from ctrl_lab.report.page import save_plot, template
from ctrl_lab.storage.folder import write_bytes, write_csv

WRITTEN = ("fits.csv", "models.csv", "behaviour.csv", "report.html")


class Fits(NamedTuple):
    fits: pd.DataFrame
    """One row a person and agent: the losses in nats a choice, and the settings."""
    models: pd.DataFrame
    """One row an agent, best first."""
    behaviour: pd.DataFrame
    """One row a group and source, which is the people or an agent: test accuracy and switch cost."""
    folder: Path


def write_report(
    folder: Path,
    models: list[Model],
    people: list[Person],
    records: dict[str, list[dict[str, Any]]],
    options: FitOptions,
    warning: str,
) -> Fits:
    rows = [
        _row(model, person, record)
        for model in models
        for person, record in zip(people, records[model.name], strict=True)
    ]
    table, task = pd.DataFrame(rows), models[0].env.paradigm.task
    simulated = {name: [np.array(record["simulated"]) for record in own] for name, own in records.items()}
    trials = behaviour.trial_table(people, simulated, task)
    fits = Fits(table, behaviour.model_table(table), behaviour.summary(trials), folder)
    for name, own in zip(WRITTEN, fits[:3], strict=False):
        write_csv(own, folder / name)
    with style():
        drawn = [save_plot(plot, folder) for plot in figures.plots(table, trials, fits.behaviour, task)]
    page = template("fit.html").render(
        title="Fits to people's choices",
        fits=fits,
        models=models,
        people=people,
        options=options,
        figures=drawn,
        reacts=task.reacts,
        warning=warning,
    )
    write_bytes(folder / "report.html", page.encode())
    return fits


def _row(model: Model, person: Person, record: dict[str, Any]) -> dict[str, Any]:
    row = {"participant": person.name, "agent": model.name, "group": person.table["group"].iloc[0]}
    row |= record["losses"] | {"held_out_choices": person.answered(0).sum()}
    settings = record["values"] | model.fixed
    return row | {f"setting_{name}" if name in row else name: value for name, value in settings.items()}
