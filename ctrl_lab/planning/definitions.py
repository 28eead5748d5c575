"""The source text of one class or function, and the names that the text uses."""

import ast
import inspect
import symtable
import sys
import uuid
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import ctrl_envs

DEFINING = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda


class Definition(NamedTuple):
    text: str
    """Without comments, and the same wherever in its file it stands."""
    names: tuple[str, ...] = ()
    """The global variables that it reads."""
    attributes: tuple[str, ...] = ()
    """Every name that follows a dot."""


_first_seen: WeakKeyDictionary[Any, Definition] = WeakKeyDictionary()


def definition_of(thing: Any) -> Definition:
    """It is read once, so a later edit of the file is not taken for the code that this process runs."""
    if thing not in _first_seen:
        _first_seen[thing] = _read(thing)
    return _first_seen[thing]


def _read(thing: Any) -> Definition:
    is_class = inspect.isclass(thing)
    unknown = Definition(uuid.uuid4().hex)  # equal to no other, so its runs are trained again
    try:
        lines, start = inspect.findsource(thing if is_class else thing.__code__)
        tree, scopes = _parsed("".join(lines))
    except OSError, TypeError, SyntaxError:
        # A class in a notebook has no file. Its methods do, and they are read one by one.
        return Definition("") if is_class else unknown
    nodes = [node for node in ast.walk(tree) if isinstance(node, DEFINING) and _first_line(node) == start + 1]
    if not nodes or _is_edited_script(inspect.getfile(thing)):
        return unknown
    text = "\n".join(map(ast.unparse, nodes))
    if len(nodes) > 1 and not is_class:  # only their columns tell two lambdas on a line apart
        text += f"\n# {max(column or 0 for *_, column in thing.__code__.co_positions())}"
    end = max(node.end_lineno or 0 for node in nodes)
    inner = [scope for scope in scopes if start < scope.get_lineno() <= end]
    names = {symbol.get_name() for scope in inner for symbol in scope.get_symbols() if symbol.is_global()}
    attributes = {part.attr for node in nodes for part in ast.walk(node) if isinstance(part, ast.Attribute)}
    return Definition(text, tuple(sorted(names)), tuple(sorted(attributes)))


@lru_cache(16)
def _parsed(text: str) -> tuple[ast.Module, list[symtable.SymbolTable]]:
    def within(scope: symtable.SymbolTable) -> Iterator[symtable.SymbolTable]:
        for child in scope.get_children():
            yield child
            yield from within(child)

    return ast.parse(text), list(within(symtable.symtable(text, "source", "exec")))


def _first_line(node: Any) -> int:
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])


def _is_edited_script(file: str) -> bool:
    is_script = file == getattr(sys.modules["__main__"], "__file__", None)
    return is_script and Path(file).stat().st_mtime > ctrl_envs.IMPORTED_AT
