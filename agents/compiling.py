"""numba's compiler, with its results kept on disk wherever that can be written."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

from agents.imports import imports

ROOT = Path(__file__).parents[1]


def compiled[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """numba builds in the constants and functions of other files, but watches only the function's own.

    It names its cache after the function, so each version of the sources gets another name.
    """
    function.__qualname__ += f"_{source_version(function.__module__)}"
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # a read-only install with no writable home, where each process compiles anew
        return numba.njit(**options)(function)


def equation[Function: Callable[..., Any]](function: Function) -> Function:
    """Compiled without reference counts: an equation allocates nothing, and they outweigh its arithmetic."""
    options: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}
    return compiled(function, forceinline=True, **options)


@cache
def source_version(module: str) -> str:
    """A digest of a module of the suite, with all the others that it imports."""
    texts, waiting = dict[str, bytes](), {module}
    while waiting:
        path = ROOT / (name := waiting.pop()).replace(".", "/")
        file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
        texts[name] = file.read_bytes() if file.is_file() else b""
        found = imports(texts[name], ".".join(file.parent.relative_to(ROOT).parts))
        waiting |= {one for one in found if one.startswith(("agents.", "ctrl_envs"))} - texts.keys()
    return hashlib.sha256(b"".join(texts[name] for name in sorted(texts))).hexdigest()[:12]
