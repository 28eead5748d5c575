"""Modules as files: where they lie, whose they are, and what they import. Nothing is imported here."""

import hashlib
import re
import sys
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import ctrl_envs

OURS = ("ctrl_envs", "agents", "ctrl_lab")
REQUIRED = ("gymnasium", "numba", "numpy", "pydantic", "sb3_contrib", "stable_baselines3", "torch")
LEFT_OUT = {*REQUIRED, *sys.stdlib_module_names}
"""Each run records their versions, and they are no part of a condition."""
_as_loaded: dict[str, tuple[Any, bytes]] = {}  # by module: its spec, and its file when first seen


def is_users_own(module: str) -> bool:
    top = top_of(module)
    return top not in OURS and top not in LEFT_OUT and not installed_version(top)


def current_text(name: str, spec: ModuleSpec) -> bytes:
    """The module's file, which must be what this process runs."""
    path, loaded = Path(str(spec.origin)), getattr(sys.modules.get(name), "__spec__", None)
    text, edited = path.read_bytes(), path.stat().st_mtime
    if loaded is None:
        return text
    if _as_loaded.get(name, [None])[0] is not loaded:
        compiled = Path(loaded.cached or path)
        # Python would have renewed the compiled file, had it imported the edited one.
        writes = compiled.exists() and not sys.dont_write_bytecode
        edited_since = writes and edited > max(ctrl_envs.IMPORTED_AT, compiled.stat().st_mtime)
        if not edited_since:
            _as_loaded[name] = loaded, text
    if _as_loaded.get(name) != (loaded, text):
        raise ValueError(f"{path} has changed since Python imported it. Restart Python, or reload {name}.")
    return text


def spec_of(name: str) -> ModuleSpec | None:
    """Where a module lies, found without importing anything."""
    if loaded := getattr(sys.modules.get(name), "__spec__", None):
        return loaded
    parent, _, last = name.rpartition(".")
    if not parent:
        return find_spec(name) if name.isidentifier() and name not in sys.modules else None
    folders = getattr(spec_of(parent), "submodule_search_locations", None)
    return PathFinder.find_spec(name, folders) if folders and last.isidentifier() else None


def installed_version(top: str) -> str | None:
    """None for a module that no installer put in its place, which includes an editable one."""
    if (spec := spec_of(top)) is None:
        return None
    place = Path(next(iter(spec.submodule_search_locations or [str(spec.origin)])))
    return _installed_in(place.parent).get(place.name)


@cache
def _installed_in(folder: Path) -> dict[str, str]:
    versions: dict[str, str] = {}
    for one in distributions(path=[str(folder)]):
        versions |= dict.fromkeys(re.findall(r"^[^/,\n]+", one.read_text("RECORD") or "", re.M), one.version)
    return versions


@cache
def digest_here(name: str) -> str | None:
    return digest(Path(str(spec.origin)).read_bytes()) if (spec := spec_of(name)) else None


def digest(content: bytes) -> str:
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:12]


def top_of(module: str | None) -> str:
    return str(module).partition(".")[0]
