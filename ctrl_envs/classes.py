"""Classes by name: a built-in one's own, or `module:Class`."""

import pkgutil
import sys
from typing import Any

from ctrl_envs.curricula import FavourWeakest
from ctrl_envs.phases import Phase
from ctrl_envs.tasks import TASKS

BUILT_IN: dict[str, type] = {**TASKS, "Phase": Phase, "FavourWeakest": FavourWeakest}


def class_name(kind: type) -> str:
    """The inverse of `locate`."""
    return kind.__name__ if BUILT_IN.get(kind.__name__) is kind else f"{kind.__module__}:{kind.__qualname__}"


def locate(name: str, base: type) -> Any:
    """The subclass of `base` with that name. It imports nothing, so the name may come from a file."""
    module, _, path = name.partition(":")
    kind: Any = BUILT_IN.get(name) or sys.modules.get(module)
    if kind is None:
        raise ValueError(f"{name} is in a module that has not been imported. First run: import {module}")
    for part in filter(None, path.split(".")):
        kind = getattr(kind, "__dict__", {}).get(part)  # getattr itself could set off a lazy import
    return _checked(kind, name, base)


def imported(name: str, base: type) -> Any:
    """The same for a name that the user has typed, whose module is imported if need be."""
    try:
        kind = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"cannot import {name!r}: {error}") from error
    return _checked(kind, name, base)


def _checked(kind: Any, name: str, base: type) -> Any:
    if not isinstance(kind, type):
        raise ValueError(f"{name!r} is not a class.")
    if not issubclass(kind, base):
        raise ValueError(f"{name!r} is not a class derived from {base.__name__}.")
    return kind
