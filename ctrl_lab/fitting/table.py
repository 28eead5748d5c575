"""People's trials as a clean table, from a CSV file or a DataFrame. Its index is the row that a user sees."""

import csv
import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from ctrl_envs import UNSCORED, Task
from ctrl_envs.checks import located, matching, one_of, whole_number

MAX_BYTES, MAX_ROWS = 10**9, 2_000_000
MISSED = -1
FEW_TRIALS = 20  # a pattern in no more than these may be chance
REQUIRED = ("trial", "context", "target", "response")
OPTIONAL = {"participant": "1", "group": "all", "feedback": "1", "phase": "0", "episode": "1"}
NOTHING = ("", "na", "n/a", "#n/a", "nan", "none", "null", "<na>")
YES, NO = ("1", "true", "yes", "y"), ("0", "false", "no", "n")


def read_table(data: str | PathLike | pd.DataFrame, task: Task, features: Sequence[str]) -> pd.DataFrame:
    """Contexts and actions become indices. The rows are in order of participant and trial."""
    table = _from_frame(data) if isinstance(data, pd.DataFrame) else _from_file(Path(data).expanduser())
    table = _with_known_columns(table.apply(lambda column: column.map(cache(plain_text))), features)
    if (table := table[(table != "").any(axis=1)]).empty or len(table) > MAX_ROWS:
        raise ValueError(f"the table needs from 1 to {MAX_ROWS:,} trials, and has {len(table):,}.")
    table = table.assign(**{name: value for name, value in OPTIONAL.items() if name not in table})
    readers: dict[str, Callable[[str], Any]] = {
        **{name: _one_spelling(name) for name in ("participant", "group", "phase", "episode")},
        "trial": lambda text: whole_number(text, "trial", 0),
        "feedback": lambda text: one_of(text, [*YES, *NO], "feedback") in YES,
        "context": lambda text: list(task.contexts).index(one_of(text, task.contexts, "context")),
        **{name: _action_reader(name, task, table) for name in ("target", "response")},
    }
    table = table.assign(**{name: read_column(table[name], reader) for name, reader in readers.items()})
    _check_feedback(table)
    table = table.iloc[
        pd.MultiIndex.from_arrays([table["participant"].factorize()[0], table["trial"]]).argsort()
    ]
    if row := next(table[table.duplicated(["participant", "trial"])].itertuples(), None):
        raise ValueError(f"row {row.Index}: participant {row.participant} has trial {row.trial} twice.")
    firsts = table.groupby("participant")["group"].transform("first")
    if row := next(table[table["group"] != firsts].itertuples(), None):
        raise ValueError(f"row {row.Index}: participant {row.participant} is in two groups.")
    return table


def is_judged(table: pd.DataFrame) -> pd.Series:
    """Which trials have both a target and a response, and so are right or wrong."""
    return (table["target"] != UNSCORED) & (table["response"] != MISSED)


def _check_feedback(table: pd.DataFrame) -> None:
    judged = table[is_judged(table)]
    right = judged["target"] == judged["response"]
    if 0 < right.sum() < len(right) > FEW_TRIALS and right.equals(judged["feedback"]):
        raise ValueError(
            "the column feedback is 1 just where the response is right. It has to say whether feedback was "
            "given at all, so rename or remove it."
        )


def read_column(column: pd.Series, reader: Callable[[Any], Any]) -> pd.Series:
    """Each different value is read once, and a bad one is named with its first row."""
    values = {}
    for row, text in column.drop_duplicates().items():
        with located(f"row {row}"):
            values[text] = reader(text)
    return column.map(values)


def plain_text(cell: Any) -> str:
    """Without spaces at its ends, the apostrophe that guards a spreadsheet, or the .0 of a whole number."""
    text = "" if pd.isna(cell) else str(cell).strip()
    return whole[1] if (whole := re.fullmatch(r"(-?\d+)[.,]00?", text)) else re.sub(r"^'(?=[=+@-])", "", text)


def _from_file(path: Path) -> pd.DataFrame:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"the file is over the limit of {MAX_BYTES:,} bytes.")
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = ["" if line.startswith("sep=") else line for line in file]  # a hint for Excel
        header = next((line for line in lines if re.search(r"\w", line)), "")
        delimiter = csv.Sniffer().sniff(header, ",;\t|").delimiter
        rows = dict(enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1))
    except (UnicodeDecodeError, csv.Error) as error:
        raise ValueError(
            f"this is not a CSV file in UTF-8, with the columns' names first ({error})."
        ) from None
    rows = {number: row for number, row in rows.items() if any(map(str.strip, row))}
    names = rows.pop(min(rows))
    last = max(at for at, name in enumerate(names) if name.strip())
    # Some programs drop an empty last cell, but then they always do.
    fewest = last + any(len(row) > last and not row[last].strip() for row in rows.values())
    for number, row in rows.items():
        if any("\n" in cell.replace("\r", "\n") and cell.count(delimiter) >= last for cell in row):
            raise ValueError(f"row {number} opens a quotation mark, which takes in the rows after it.")
        if len(row) < fewest or any(map(str.strip, row[len(names) :])):
            raise ValueError(f"row {number} has {len(row)} cells, and there are {len(names)} columns.")
    return pd.DataFrame(
        [[*row, ""][: last + 1] for row in rows.values()], list(rows), names[: last + 1], object
    )


def _from_frame(data: pd.DataFrame) -> pd.DataFrame:
    named = [name for name in data.index.names if name and name not in data.columns]
    table = data.reset_index(named) if named else data
    return table.astype(object).set_axis(range(len(table)))


def _with_known_columns(table: pd.DataFrame, features: Sequence[str]) -> pd.DataFrame:
    known = [*REQUIRED, *OPTIONAL, "shown", *features]
    names = [matching(name, known) for name in table.columns]
    needed = [*REQUIRED, *([] if "shown" in names else features)]
    if lacking := [name for name in needed if name not in names]:
        raise ValueError(
            f"there is no column {lacking[0]!r}. The columns are {', '.join(map(str, table.columns))}."
        )
    if twice := [name for name in known if names.count(name) > 1]:
        raise ValueError(f"there are two columns {twice[0]!r}.")
    return table.set_axis(names, axis=1).loc[:, [name is not None for name in names]]


def _one_spelling(what: str) -> Callable[[str], str]:
    """Labels that differ only in letter case or in their Unicode form are one label."""
    spellings: dict[str, str] = {}

    def read(text: str) -> str:
        if not text or (what == "participant" and text.casefold() in NOTHING):
            raise ValueError(f"the {what} is empty or marked as missing.")
        return spellings.setdefault(unicodedata.normalize("NFKC", text).casefold(), text)

    return read


def _action_reader(what: str, task: Task, table: pd.DataFrame) -> Callable[[str], int]:
    """An action's name, or its number from 0. Where names look like numbers, a table has to keep to one."""
    names, numbers = list(task.actions), [str(number) for number in range(len(task.actions))]
    given = {text for name in ("target", "response") for text in table[name].unique()}
    given = {text for text in given if text.casefold() not in NOTHING}
    spellings = [numbers, names] if "shown" in table else [names, numbers]  # a trial log has numbers
    if any(name in numbers and name != number for name, number in zip(names, numbers, strict=True)):
        spellings = [next((own for own in spellings if all(matching(text, own) for text in given)), names)]
    # Among numbers, -1 may as well be an action that is coded as the opposite of 1.
    marks_nothing = (*NOTHING, "-1") if given.isdisjoint(numbers) else NOTHING

    def read(text: str) -> int:
        for own in spellings:
            if found := matching(text, own):
                return own.index(found)
        if text.casefold() in marks_nothing:
            return UNSCORED if what == "target" else MISSED
        choices = ", ".join(f"{name} ({number})" for number, name in enumerate(names))
        raise ValueError(
            f"unknown {what} {text!r}. Leave it empty if there is none, or give one of {choices}."
        )

    return read
