"""Which source code a run depends on, so that results from before and after an edit are never mixed.

A module counts as a whole file, with all that it imports. A script or a notebook also holds the commands that
start runs, so there only the definitions in use count, with the values that their text names.
"""

import inspect
import pickle
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from types import LazyImportType
from typing import Any

from agents.imports import imports
from ctrl_envs.data import as_plain
from ctrl_lab.planning import modules
from ctrl_lab.planning.definitions import definition_of
from ctrl_lab.planning.modules import LEFT_OUT, OURS, digest, top_of

CATALOGUES = {"ctrl_envs.tasks", "ctrl_envs.registry", "ctrl_envs.curricula", "agents.registry"}
"""The suite imports these to look names up. What a run's names stand for is counted, and the rest is not."""


def sources(things: Mapping[str, Any], roots: Iterable[str]) -> dict[str, str]:
    """A digest for each thing with code of the user's own, and for each module that things and roots reach.

    An installed library gets its version, unless it is the home of one of the things.
    """
    found, reached, homes = dict[str, str](), set(roots), set(OURS)
    for name, thing in things.items():
        walk = _Walk(home := top_of(getattr(thing, "__module__", "")))
        text = walk.text(thing)
        if walk.needs_digest:
            found[name] = digest(text.encode(errors="replace"))
        reached, homes = reached | walk.modules, homes | {home}
    seen = {"__main__", "ctrl_lab"}  # the second lists the commands and reports, which change no run
    while reached - seen:
        seen.add(name := (reached - seen).pop())
        if (top := top_of(name)) in LEFT_OUT or not (spec := modules.spec_of(name)):
            continue
        if top not in homes and (version := modules.installed_version(top)):
            found[top] = version
        elif spec.has_location:
            found[name] = digest(content := modules.current_text(name, spec))
            imported = imports(content, spec.parent) if str(spec.origin).endswith(".py") else set()
            if top in OURS:
                reached.update(one for one in imported - CATALOGUES if top_of(one) in OURS)
            else:
                reached.update(imported, [spec.parent or name])
    return dict(sorted(found.items()))


def differs_here(expected: Mapping[str, str]) -> str | None:
    """A module of the suite that this process has in another version, as a worker on another disk may."""
    ours = (name for name in expected if top_of(name) in OURS and ":" not in name)
    return next((name for name in ours if modules.digest_here(name) != expected[name]), None)


class _Walk:
    """From a class or function to its source text, and on to the present value of each name in that text."""

    def __init__(self, home: str) -> None:
        self.home, self.modules = home, set[str]()
        self.needs_digest = False
        """Whether it has met anything that neither the suite's files nor a record's plain data describe."""

    def is_own(self, module: str) -> bool:
        self.modules.add(module)
        at_home = top_of(module) == self.home and self.home not in OURS and self.home not in LEFT_OUT
        own = at_home or modules.is_users_own(module)
        self.needs_digest |= own
        return own

    def text(self, thing: Any) -> str:
        lines, waiting, seen = [], [thing], dict[int, tuple[int, Any]]()
        while waiting:
            value = _imported(waiting.pop())
            if isinstance(value, str | bytes | int | float | complex | None):
                lines.append(repr(value))
            elif id(value) in seen and not isinstance(value, tuple):
                lines.append(f"as in line {seen[id(value)][0]}")
            else:
                seen[id(value)] = len(lines), value  # kept alive, so that its id stays its own
                waiting += (contents := self.contents(value))
                lines.append(f"{len(contents)} parts")
        return "\n".join(lines)

    def contents(self, value: Any) -> list[Any]:
        if type(value) in (list, tuple):
            return list(value)
        if isinstance(value, Mapping):
            return [type(value), *value.items()]
        if isinstance(value, set | frozenset):
            return sorted(value, key=lambda item: str(as_plain(item)))
        if inspect.ismodule(value):
            self.modules.add(value.__name__)
            return [value.__name__]
        if inspect.isclass(value):
            own = [base for base in value.__mro__ if self.is_own(base.__module__)]
            return [*(base.__qualname__ for base in value.__mro__), *map(self.class_contents, own)]
        if inspect.isfunction(value):
            return self.function_contents(value)
        if isinstance(value, property):
            return [value.fget, value.fset]
        if "__wrapped__" in dir(value):  # a static method, or a cached or compiled function
            return [type(value), value.__wrapped__]
        self.needs_digest = True
        return _state(value)

    def class_contents(self, kind: type) -> list[Any]:
        members = [member for member in vars(kind).items() if _is_written(kind, *member)]
        return [*self.source(kind, getattr(sys.modules.get(kind.__module__), "__dict__", {})), *members]

    def function_contents(self, function: Any) -> list[Any]:
        closure = []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # a variable that has no value yet
                closure.append(cell.cell_contents)
        if not self.is_own(function.__globals__.get("__name__", "")):
            self.needs_digest |= bool(closure)
            return [function.__qualname__, *closure]
        written = self.source(function, function.__globals__)
        return [*written, *closure, function.__defaults__, function.__kwdefaults__, vars(function)]

    def source(self, thing: Any, space: Mapping[str, Any]) -> list[Any]:
        """The text, the globals that it names, and what it may take from the modules among those."""
        text, names, attributes = definition_of(thing)
        self.modules |= imports(text.encode(), "")
        named = [_imported(space[name]) for name in names if name in space and not name.startswith("__")]
        for value in named:  # the list grows
            if inspect.ismodule(value) and (self.is_own(value.__name__) or top_of(value.__name__) in OURS):
                taken = (getattr(value, name, None) for name in attributes if not name.startswith("__"))
                named += [one for one in taken if not any(one is known for known in named)]
        return [text, *named]


def _imported(value: Any) -> Any:
    """A lazy import counts as what it stands for, whether or not anything has used it yet."""
    if isinstance(value, LazyImportType):
        with suppress(ImportError):
            return value.resolve()
        return None
    return value


def _is_written(kind: type, name: str, member: Any) -> bool:
    """Python and decorators add members with double underscores, and those may differ between processes."""
    if not name.startswith("__"):
        return True
    function = inspect.unwrap(member) if inspect.isfunction(member) else None
    return inspect.isfunction(function) and function.__code__.co_qualname == f"{kind.__qualname__}.{name}"


def _state(value: Any) -> list[Any]:
    """What a copy of the object would be made from. An open file or a lock has only its class."""
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return [value.dtype, repr(value.tolist())]  # its pickle holds an address
    try:
        recipe = value.__reduce_ex__(4)
    except TypeError, RuntimeError, pickle.PicklingError:
        return [type(value)]
    if isinstance(recipe, str):
        return [type(value), recipe]
    return [type(value), *recipe[:3], *(list(items or ()) for items in recipe[3:5])]
