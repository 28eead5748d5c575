"""Checks of what users type. Each returns the clean value or raises a ValueError that names the cause."""

import difflib
import inspect
import math
from annotationlib import Format
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

MAX_TRIALS = 10**9
MAX_SEED = 2**63 - 1
MAX_ENV_SEED = 2**129  # Gymnasium gives an unseeded environment 128 bits
MAX_VALUES = 2**27  # observation values made at once: half a gigabyte
CHUNK_STEPS = 2048  # drawn at once; another number would change the trials of every seed


def _fold(name: object) -> str:
    return str(name).strip().casefold().replace("_", "-").replace(" ", "-")


def matching(name: object, valid: Iterable[str]) -> str | None:
    """The valid name that `name` spells, in any letter case and with `-` or `_`."""
    found = [choice for choice in valid if _fold(choice) == _fold(name)]
    return str(name) if name in found else next(iter(found), None)


def one_of(name: object, valid: Iterable[str], what: str) -> str:
    valid = list(valid)
    if (found := matching(name, valid)) is not None:
        return found
    nearest = difflib.get_close_matches(_fold(name), map(_fold, valid), n=1)
    hint = f" Did you mean {matching(nearest[0], valid)!r}?" if nearest else ""
    raise ValueError(f"unknown {what} {name!r}.{hint} Valid choices: {', '.join(valid) or 'none'}.")


def with_keys(table: object, valid: Iterable[str], what: str) -> dict[str, Any]:
    """The table, with each key spelt as in `valid`."""
    if not isinstance(table, Mapping):
        raise ValueError(f"expected a table of {what}s, not {table!r}.")
    valid, clean = dict.fromkeys(valid), {}
    for key, value in table.items():
        if (name := key if key in valid else one_of(key, valid, what)) in clean:
            raise ValueError(f"{what} {name!r} is given twice.")
        clean[name] = value
    return clean


def whole_number(value: Any, what: str, low: int = 1, high: int = MAX_TRIALS) -> int:
    with suppress(TypeError, ValueError, OverflowError):
        whole = int(value)
        if (isinstance(value, str) or whole == value) and low <= whole <= high and not _is_bool(value):
            return whole
    raise ValueError(f"{what} must be a whole number from {low:,} to {high:,}, not {value!r}.")


def number(value: Any, what: str, low: float = 0, high: float = math.inf) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if low <= float(value) <= high and math.isfinite(float(value)) and not _is_bool(value):
            return float(value)
    span = f"from {low:g} to {high:g}" if high < math.inf else f"of at least {low:g}"
    raise ValueError(f"{what} must be a number {span}, not {value!r}.")


def flag(value: Any, what: str) -> bool:
    return one_of(value, ["true", "false"], f"value of {what}") == "true"


def _is_bool(value: object) -> bool:
    return isinstance(value, bool | np.bool_)


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place` in front of the message of any ValueError raised inside."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def signature(function: Callable[..., Any]) -> inspect.Signature:
    """Of a user's function or class, whose annotations may name what only a type checker imports."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)
