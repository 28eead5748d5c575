"""A fit's tables and its page."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctrl_lab.drawing import style
from ctrl_lab.fitting import behaviour, figures
from ctrl_lab.fitting.model import RACE, Model
from ctrl_lab.fitting.options import FitOptions
from ctrl_lab.fitting.people import Data, Person
from ctrl_lab.fitting.ranking import model_table, verdict
from ctrl_lab.report.page import save_plot, template
from ctrl_lab.storage.folder import write_bytes, write_csv

TABLES = ("fits", "models", "behaviour", "effects", "regressors")
WRITTEN = (*(f"{name}.csv" for name in TABLES), "report.html")
JOINT = "joint_"  # before an agent's setting, as fitted to choices with their times
Record = dict[str, Any]


class Fits(NamedTuple):
    fits: pd.DataFrame
    """One row a person and agent: the losses in nats a choice, and the settings with their intervals."""
    models: pd.DataFrame
    """One row an agent, best first."""
    behaviour: pd.DataFrame
    """One row a group and source, which is the people or an agent: test accuracy and switch cost."""
    folder: Path
    effects: pd.DataFrame
    """One row a source and type of trial: accuracy and time."""
    regressors: pd.DataFrame
    """One row an agent and trial: the prediction error and each action's probability at the fitted values."""
    verdict: str
    """Whether any agent beats the instructed baseline."""
    notes: list[str]
    """The people and the columns that were left out."""


def write_report(
    folder: Path,
    models: list[Model],
    data: Data,
    records: dict[str, list[Record]],
    options: FitOptions,
    notes: list[str],
) -> Fits:
    people, task = data.people, models[0].task
    table = pd.DataFrame(
        [_row(model, *own) for model in models for own in zip(people, records[model.name], strict=True)]
    )
    simulated = {name: list(map(_responses, own)) for name, own in records.items()}
    trials, ranking = behaviour.trial_table(people, simulated, task), model_table(table)
    fits = Fits(
        fits=table,
        models=ranking,
        behaviour=behaviour.summary(trials),
        folder=folder,
        effects=behaviour.effects(trials),
        regressors=pd.concat(
            [_regressors(model, data, records[model.name]) for model in models], ignore_index=True
        ),
        verdict=verdict(ranking),
        notes=notes,
    )
    for name in TABLES:
        write_csv(getattr(fits, name), folder / f"{name}.csv")
    with style():
        plots = figures.plots(table, trials, fits.behaviour, fits.effects, task)
        drawn = {plot.name: save_plot(plot, folder) for plot in plots}
    page = template("fit.html").render(
        title="Fits to people", fits=fits, models=models, people=people, options=options, figures=drawn
    )
    write_bytes(folder / "report.html", page.encode())
    return fits


def _responses(record: Record) -> behaviour.Responses:
    choices = np.array(record["simulated"])
    return choices, np.array(record["times"]) if record["times"] else np.full(choices.shape, np.nan)


def _row(model: Model, person: Person, record: Record) -> dict[str, Any]:
    row = {"participant": person.name, "agent": model.name, "group": person.table["group"].iloc[0]}
    row |= record["losses"] | {
        "fitted_choices": person.fitted.sum(),
        "held_out_choices": person.held_out.sum(),
    }
    held = {name: value for name, value in model.held.items() if record["times"] or name not in RACE}
    settings: dict[str, Any] = {}
    for prefix, (values, intervals) in zip(("", JOINT), record["estimates"], strict=False):
        for name in (name for name in values if (prefix, name) != (JOINT, "lapse")):
            settings[column := name if name in RACE else prefix + name] = values[name]
            if name in intervals:
                settings[f"{column}_low"], settings[f"{column}_high"] = intervals[name]
    settings |= held | model.fixed
    return row | {f"setting_{name}" if name in row else name: value for name, value in settings.items()}


def _regressors(model: Model, data: Data, records: list[Record]) -> pd.DataFrame:
    keys = ["participant", *(["block"] if data.columns.keys() & {"block", "phase"} else []), "trial"]
    table = pd.concat([person.table[keys] for person in data.people])
    probabilities = np.concatenate([record["probabilities"] for record in records])
    return table.assign(
        row=table.index,
        agent=model.name,
        held_out=np.concatenate([person.held_out for person in data.people]).astype(int),
        prediction_error=np.concatenate([record["prediction_errors"] for record in records]),
        **{f"p_{name}": own for name, own in zip(model.task.actions, probabilities.T, strict=True)},
    ).sort_index()
