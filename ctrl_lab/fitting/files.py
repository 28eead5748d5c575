"""A user's table as it was saved. Its index is the number of the row that the user sees."""

import csv
import io
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
lazy import charset_normalizer

from ctrl_envs.checks import matching

MAX_BYTES, MAX_ROWS = 10**9, 2_000_000
MAX_NOTES = 200  # rows above the header
DELIMITERS, ENCODINGS = ",;\t|", ["utf_8", "utf_16", "cp1252"]  # the first encoding that fits counts
Rows = dict[int, list[Any]]


def check_length(rows: int) -> None:
    if rows > MAX_ROWS:
        raise ValueError(
            f"the table has about {rows:,} rows, and the limit is {MAX_ROWS:,}. Split the people."
        )


def read_file(path: Path) -> pd.DataFrame:
    """Every cell is text."""
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"the file is over the limit of {MAX_BYTES:,} bytes.")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _table(_sheet(path), None)
    content = path.read_bytes()
    check_length(max(content.count(b"\n"), content.count(b"\r")) - 1)
    readings = charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=10)
    if (text := min(readings, key=lambda one: ENCODINGS.index(one.encoding), default=None)) is None:
        raise ValueError("this is neither an .xlsx file nor text in UTF-8, UTF-16 or Windows-1252.")
    lines = io.StringIO(str(text), newline="").readlines()
    for start, line in enumerate(lines[:MAX_NOTES]):
        for delimiter in DELIMITERS:
            if _is_header(re.sub("[\"']", "", line).split(delimiter)):
                return _table(_cells(lines, start, delimiter), delimiter)
    raise _no_header(lines)


def _sheet(path: Path) -> Rows:
    try:
        sheets = pd.read_excel(path, None, header=None, dtype=str, na_filter=False, engine="openpyxl")
    except Exception as error:  # openpyxl has no one class for a damaged file
        raise ValueError(f"this is not an .xlsx file, or it is damaged ({error}).") from error
    found = {}
    for name, sheet in sheets.items():
        rows = sheet.to_numpy().tolist()
        start = next((at for at, row in enumerate(rows[:MAX_NOTES]) if _is_header(row)), None)
        if start is not None:
            found[name] = dict(enumerate(rows[start:], start + 1))
    if len(found) > 1:
        raise ValueError(f"the sheets {', '.join(map(str, found))} all hold trials. Put them on one sheet.")
    if not found:
        raise _no_header(", ".join(row) for sheet in sheets.values() for row in sheet.to_numpy())
    return next(iter(found.values()))


def _is_header(cells: list[str]) -> bool:
    return all(matching(name, cells) for name in ("target", "response"))


def _no_header(lines: Iterable[str]) -> ValueError:
    first = next(filter(str.strip, islice(lines, MAX_NOTES)), "").strip()
    return ValueError(
        f"no row names the columns 'target' and 'response'. Rename yours. The first row is {first[:200]!r}."
    )


def _cells(lines: list[str], start: int, delimiter: str) -> Rows:
    usual = csv.field_size_limit(MAX_BYTES)
    try:
        return dict(
            enumerate(csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True), start + 1)
        )
    except csv.Error as error:
        raise ValueError(f"this is not a CSV file ({error}).") from None
    finally:
        csv.field_size_limit(usual)


def _table(rows: Rows, delimiter: str | None) -> pd.DataFrame:
    rows = {number: row for number, row in rows.items() if "".join(row).strip()}
    names = rows.pop(min(rows))
    rows = {number: row for number, row in rows.items() if row != names}  # files that were joined
    last = max(at for at, name in enumerate(names) if name.strip())
    # Some programs drop an empty last cell, but then they always do.
    fewest = last + any(len(row) > last and not row[last].strip() for row in rows.values())
    for number, row in rows.items():
        swallowed = (*cell.splitlines()[1:] for cell in row if "\n" in cell or "\r" in cell)
        if delimiter and any(last <= line.count(delimiter) < len(names) for line in swallowed):
            raise ValueError(f"row {number} opens a quotation mark, which takes in the rows after it.")
        if len(row) < fewest or any(map(str.strip, row[len(names) :])):
            raise ValueError(f"row {number} has {len(row)} cells, and there are {len(names)} columns.")
    cells = [[*row, ""][: last + 1] for row in rows.values()]
    return pd.DataFrame(cells, list(rows), [name.strip() for name in names[: last + 1]], object)


def from_frame(data: pd.DataFrame) -> pd.DataFrame:
    check_length(len(data))
    named = [name for name in data.index.names if name and name not in data.columns]
    return (data.reset_index(named) if named else data).set_axis(range(len(data)))
