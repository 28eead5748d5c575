"""What the text of one cell in people's data means."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ctrl_envs import UNSCORED, Task
from ctrl_envs.checks import located, matching, number, one_of

MISSED = -1
NOTHING = ("", "na", "n/a", "#n/a", "nan", "none", "null", "<na>")
YES, NO = ("1", "true", "yes", "y"), ("0", "false", "no", "n")


def read_column(column: pd.Series, reader: Callable[[Any], Any]) -> pd.Series:
    """Each different value is read once, and a bad one is named with its first row."""
    values = {}
    for row, text in column.drop_duplicates().items():
        with located(f"row {row}"):
            values[text] = reader(text)
    return column.map(values)


def as_text(column: pd.Series) -> pd.Series:
    places, values = column.factorize(use_na_sentinel=False)
    return pd.Series(np.array([plain_text(value) for value in values], object)[places], column.index, object)


def plain_text(cell: Any) -> str:
    """Without spaces at its ends, the apostrophe that guards a spreadsheet, or the .0 of a whole number."""
    text = "" if pd.isna(cell) else str(cell).strip()
    return whole[1] if (whole := re.fullmatch(r"(-?\d+)[.,]0+", text)) else re.sub(r"^'(?=[=+@-])", "", text)


def label_reader(what: str) -> Callable[[str], str]:
    """Labels that differ only in letter case, in their Unicode form or in leading zeros are one label."""
    spellings: dict[str, str] = {}

    def read(text: str) -> str:
        if not text or (what == "participant" and text.casefold() in NOTHING):
            raise ValueError(f"the {what} is empty or marked as missing.")
        folded = unicodedata.normalize("NFKC", text).casefold()
        return spellings.setdefault(re.sub(r"^0+(?=\d+$)", "", folded), text)

    return read


def yes_or_no_reader(what: str) -> Callable[[str], bool]:
    return lambda text: one_of(text, [*YES, *NO], what) in YES


def read_seconds(text: str) -> float:
    """Some programs give a missed trial a time of 0 or -1."""
    return np.nan if text.casefold() in (*NOTHING, "-1") else number(text.replace(",", "."), "rt")


def read_reward(text: str) -> float:
    if text.casefold() not in (*NOTHING, *YES, *NO, "-1"):
        raise ValueError(
            f"reward must be 1 or 0, not {text!r}. Recode the column, or rename it to leave it out."
        )
    return np.nan if text.casefold() in NOTHING else float(text.casefold() in YES)


def action_spelling(task: Task, table: pd.DataFrame) -> list[Any]:
    """Actions are given by their names, or by their numbers from 0. The targets say which."""
    names, numbers = list(task.actions), list(range(len(task.actions)))
    given = {text for name in ("target", "response") for text in table[name].unique()}
    given = {text for text in given if text.casefold() not in NOTHING}
    # A tie goes to the first, and trial logs, which have the column shown, number their actions.
    spellings: list[list[Any]] = [numbers, names] if "shown" in table else [names, numbers]
    for texts in given, set(table["target"].unique()) & given:
        counts = [sum(matching(text, map(str, own)) is not None for text in texts) for own in spellings]
        if max(counts) == len(texts):
            break
    return spellings[counts.index(max(counts))]


def action_reader(what: str, task: Task, spelling: list[Any]) -> Callable[[str], int]:
    valid, numbered = list(map(str, spelling)), isinstance(spelling[0], int)
    # Among numbers, -1 may as well be an action that is coded as the opposite of 1.
    marks_nothing = NOTHING if numbered or valid[0].isdigit() else (*NOTHING, "-1")

    def read(text: str) -> int:
        if found := matching(text, valid):
            return valid.index(found)
        if text.casefold() in marks_nothing:
            return MISSED if what == "response" else UNSCORED
        choices = [
            f"{own} ({name})" if numbered else own for own, name in zip(valid, task.actions, strict=True)
        ]
        doubt = " Does it say whether the response was right?" if what == "response" and text in "01" else ""
        raise ValueError(
            f"unknown {what} {text!r}.{doubt} Leave it empty if there is none, or recode it as one of "
            f"{', '.join(choices)}. Targets and responses need the same coding."
        )

    return read
