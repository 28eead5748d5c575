"""Tasks, phases and options as plain data, and a digest of those."""

import hashlib
import json
from typing import Any

import numpy as np


def as_plain(data: Any) -> Any:
    """The data as JSON would give them back. What JSON lacks becomes its repr, or else its name."""

    def stand_in(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        named = value if hasattr(value, "__qualname__") else type(value)
        return named.__qualname__ if " at 0x" in repr(value) else repr(value)

    return json.loads(json.dumps(data, default=stand_in))


def fingerprint(data: dict[str, Any]) -> str:
    """A digest of a paradigm's class names and options. It outlasts moving or editing a user's class."""
    parts = [(part["class"].split(":")[-1], part["options"]) for part in (data["task"], *data["phases"])]
    return hashlib.sha256(json.dumps([parts, data["repeat"]], sort_keys=True).encode()).hexdigest()[:12]
