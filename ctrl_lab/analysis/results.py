"""A results folder as pandas tables."""

from collections.abc import Callable, Iterable
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from ctrl_envs.checks import one_of
from ctrl_envs.clock import Visit
from ctrl_envs.task import DISTANCE
from ctrl_lab.analysis import comparisons
from ctrl_lab.analysis.labels import label_table, phases_in_budget
from ctrl_lab.analysis.leaderboard import leaderboard
from ctrl_lab.analysis.measures import MEASURES, accuracy_matrix, mastery_bounds, scores, share_right
from ctrl_lab.storage.folder import TRIALS_FILE, Folder
from ctrl_lab.storage.records import ConditionRecord, RunRecord
from ctrl_lab.storage.trial_log import read_log

Columns = dict[str, Any]
MAX_NAMED = 12  # modules that have changed


def load(folder: str | PathLike) -> Results:
    """Read a results folder. This executes nothing from it and changes nothing in it."""
    return Results(Folder(folder))


class Results:
    """Every table starts with `env`, `agent` and `seed`, and ends with the columns of `conditions`.

    Where the same condition has run under several versions of the code, the tables hold the one that was
    asked for last. `older` has the rest.
    """

    def __init__(self, folder: Folder, records: dict[str, ConditionRecord] | None = None) -> None:
        self.folder, self.requests = folder.path, folder.requests()
        self.records, self._older = _split_by_age(folder.conditions()) if records is None else (records, {})
        self.conditions = label_table(self.records)
        """One row a condition: its key, its labels, and the settings that were given or that differ."""
        self.runs = [
            (key, run) for key in self.conditions.index for run in folder.runs(key, self.records[key])
        ]
        self._failures = [
            (key, *failure) for key in self.conditions.index for failure in folder.failures(key)
        ]

    def __repr__(self) -> str:
        tables = ", ".join(
            name for name, value in vars(Results).items() if isinstance(value, cached_property)
        )
        return f"<Results of {len(self.runs)} runs in {self.folder}. Tables: conditions, {tables}>"

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row a run. A count of trials is missing for a run that never got there."""
        table = self.scores.copy()
        counts = [name for name, measure in MEASURES.items() if measure.counts_trials and name in table]
        for name in [*counts, "earliest_mastery"]:
            table[name] = table[name].astype(float).replace(np.inf, np.nan).round().astype("Int64")
        return table

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The summary, with never as infinity."""
        columns = "trials", *MEASURES, "earliest_mastery", "last_phase", "reached_last_phase"
        table = self._table(_summary, columns)
        if table["old_trials_to_mastery"].isna().all():
            del table["old_trials_to_mastery"]
        return table

    @cached_property
    def overall_curves(self) -> pd.DataFrame:
        """One row a probe: the scores over all contexts."""
        return self._table(
            lambda run: {"trial": run.probe_trials} | scores(run.counts.sum(axis=1)), ["trial"]
        )

    @cached_property
    def curves(self) -> pd.DataFrame:
        """One row a probe and context."""
        return self._table(_curves, ["trial", "context", "accuracy"])

    @cached_property
    def contexts(self) -> pd.DataFrame:
        """One row a run and context: its last probe."""
        last = self.curves.groupby(["condition", "seed"])["trial"].transform("max")
        return self.curves[self.curves["trial"] == last].reset_index(drop=True)

    @cached_property
    def matrix(self) -> pd.DataFrame:
        """One row a run, block and context: accuracy after that block, in which `trained` was the context."""
        return self._table(_matrix, ["block", "trained", "context", "accuracy"])

    @cached_property
    def types(self) -> pd.DataFrame:
        """One row a run and type of trial: accuracy at the last probe."""
        return self._table(_types, ["type", "accuracy", "trials"])

    @cached_property
    def distances(self) -> pd.DataFrame:
        """The types that are rank distances, with the distance as a number."""
        table = self.types[self.types["type"].str.fullmatch(rf"{DISTANCE}\d+")].reset_index(drop=True)
        numbers = table["type"].str.removeprefix(DISTANCE).astype(int)
        return table.assign(type=numbers).rename(columns={"type": "distance"})

    @cached_property
    def phases(self) -> pd.DataFrame:
        """One row each time a run enters a phase: the trials before it, and the last error before it."""
        return self._table(
            lambda run: dict(zip(Visit._fields, np.transpose(run.visits), strict=True)), Visit._fields
        )

    @cached_property
    def tracks(self) -> pd.DataFrame:
        """One row a probe: what a replication's observer measured."""
        return self._table(lambda run: run.tracks and {"trial": run.probe_trials, **run.tracks}, ["trial"])

    def extras(self, condition: str) -> dict[int, dict[str, Any]]:
        """By seed, what a replication's observer stored at the end of each run."""
        return {run.seed: run.extras for key, run in self.runs if key == condition}

    @cached_property
    def failures(self) -> pd.DataFrame:
        """One row a run that failed and has not succeeded since."""
        rows = [(key, seed, error.strip().rpartition("\n")[2]) for key, seed, error in self._failures]
        return self._labelled(pd.DataFrame(rows, columns=["condition", "seed", "error"]))

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        """One row a condition: each measure over seeds, with its interval. Best first in each environment."""
        return leaderboard(self.scores, self.conditions, self.failures, self.records)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """Reward against targets, gated against plain, and blocked against interleaved."""
        return comparisons.standard(self.scores, self.conditions, self.records)

    def compare(self, first: str, second: str) -> pd.DataFrame:
        """Any two labels, in each environment that has both. The columns are those of `comparisons`."""
        return comparisons.between(first, second, self.scores, self.conditions)

    @cached_property
    def curricula(self) -> pd.DataFrame:
        """For each agent and task, its curricula from the fastest down, each against interleaving."""
        return comparisons.curricula(self.scores, self.leaderboard, self.records)

    @cached_property
    def older(self) -> Results:
        """The runs that were made before an edit. Their column `changed` names the code that differs."""
        older = Results(Folder(self.folder), self._older)
        newest = {record.lineage: record for record in self.records.values()}
        changed = {key: _changed(record, newest[record.lineage]) for key, record in self._older.items()}
        older.conditions["changed"] = older.conditions.index.map(changed)
        return older

    @cached_property
    def warnings(self) -> list[str]:
        """Curricula that no agent got through, runs that an edit has outdated, and stray files."""
        lines, board = [], self.leaderboard
        passable = set(board.loc[board["note"] == "", "env_label"])
        unfinished = board.query("note != '' and role == ''")  # a paper's controls are meant to fail
        for row in unfinished.itertuples():
            record = self.records[row.condition]
            if (entered := phases_in_budget(record)) < len(record.phases):
                lines.append(
                    f"{row.env_label}: the budget of {record.trials:,} trials ends before phase "
                    f"{entered + 1}. Raise trials, or shorten the phases (block_trials)."
                )
            elif row.family != "reference" and row.env_label not in passable:
                lines.append(
                    f"{row.label} on {row.env_label}: {row.note}, short of the last. "
                    "Raise trials, or ease the criterion."
                )
        if self._older:
            lines.append(
                f"{len(self.older.runs)} runs from before a change of code or of search are left out. "
                "See older.csv."
            )
        lines += [
            f"{name} is no run of this folder, and is ignored." for name in Folder(self.folder).strays()
        ]
        return list(dict.fromkeys(lines))

    def trials(self, condition: str, seed: int) -> pd.DataFrame:
        """One row a training trial, for a run made with `log_trials`. `condition` is a key, or a label."""
        keys = self.conditions.index[self.conditions["label"] == condition]
        if len(keys) > 1:
            raise ValueError(
                f"{condition} is in several environments. Give one of the keys {', '.join(keys)}."
            )
        condition = keys[0] if len(keys) else one_of(condition, [*self.records, *self._older], "condition")
        return read_log(Folder(self.folder).read_file(condition, seed, TRIALS_FILE))

    def _table(self, columns_of: Callable[[RunRecord], Columns], at_least: Iterable[str]) -> pd.DataFrame:
        """Stack the columns of all runs. One that a run lacks is NaN."""
        if not (parts := [(key, run.seed, own) for key, run in self.runs if (own := columns_of(run))]):
            return self._labelled(pd.DataFrame(columns=["condition", "seed", *at_least]))
        keys, seeds, tables = zip(*parts, strict=True)
        sizes = [np.size(next(iter(table.values()))) for table in tables]
        columns = {
            name: np.concatenate(
                [np.broadcast_to(t.get(name, np.nan), n) for t, n in zip(tables, sizes, strict=True)]
            )
            for name in dict.fromkeys([*at_least, *(name for table in tables for name in table)])
        }
        owners = {"condition": np.repeat(np.array(keys, object), sizes), "seed": np.repeat(seeds, sizes)}
        return self._labelled(pd.DataFrame(owners | columns))

    def _labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        labels = self.conditions.loc[table["condition"]].reset_index(drop=True)
        return pd.concat([labels.iloc[:, :2], table.drop(columns="condition"), labels.iloc[:, 2:]], axis=1)


def _split_by_age(records: dict[str, ConditionRecord]) -> tuple[dict[str, ConditionRecord], ...]:
    """Among conditions that differ only in code or search, those asked for last, and the others."""
    latest = {one.lineage: one.requested for one in sorted(records.values(), key=lambda r: r.requested)}
    older = {key: one for key, one in records.items() if one.requested < latest[one.lineage]}
    return {key: one for key, one in records.items() if key not in older}, older


def _changed(old: ConditionRecord, new: ConditionRecord) -> str:
    modules = {name.strip(":") for name, _ in old.sources.items() ^ new.sources.items()}
    if len(modules) > MAX_NAMED:
        return f"{len(modules)} modules, as between releases"
    return ", ".join(sorted(modules)) or "the search"


def _summary(run: RunRecord) -> Columns:
    measures = {name: float(one.function(run)) for name, one in MEASURES.items()}
    reached = run.last_phase == len(run.condition.phases) - 1
    phases = {"last_phase": run.last_phase, "reached_last_phase": reached}
    return {"trials": run.trials, **measures, "earliest_mastery": mastery_bounds(run)[0], **phases}


def _curves(run: RunRecord) -> Columns:
    contexts, settled = np.array(run.condition.contexts, object), run.settled_counts
    return {
        "trial": run.probe_trials.repeat(len(contexts)),
        "context": np.tile(contexts, len(run.probe_trials)),
        **{name: values.ravel() for name, values in scores(run.counts).items()},
        "settled_accuracy": np.nan if settled is None else scores(settled)["accuracy"].ravel(),
    }


def _matrix(run: RunRecord) -> Columns:
    if (matrix := accuracy_matrix(run)) is None:
        return {}
    blocks, contexts = np.indices(matrix.shape).reshape(2, -1)
    trained = np.array([name for phase in run.condition.curriculum.phases for name in phase.weights], object)
    names = np.array(run.condition.contexts, object)
    return {
        "block": blocks,
        "trained": trained[blocks],
        "context": names[contexts],
        "accuracy": matrix.ravel(),
    }


def _types(run: RunRecord) -> Columns:
    counts = np.reshape(list(run.by_type.values()), (-1, 2))
    columns = {
        "type": np.array(list(run.by_type), object),
        "accuracy": share_right(counts),
        "trials": counts.sum(1),
    }
    return columns if run.by_type else {}
