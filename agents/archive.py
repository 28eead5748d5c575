"""The file of a saved agent: a zip of one JSON tree and its numpy arrays. Nothing in it is executable."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np

from agents.atomic import replacing

FORMAT_VERSION = 4


def write_archive(path: str | PathLike, tree: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(
                f"an agent's state holds numpy arrays, numbers, text, lists and dicts, not {type(value)}."
            )
        if value.dtype.hasobject:
            raise TypeError("an agent's state cannot hold an array of objects, which would need a pickle.")
        arrays[name := f"array{len(arrays)}"] = value
        return {"__array__": name}

    _check_keys(tree)
    text = json.dumps({"format_version": FORMAT_VERSION, **tree}, default=set_aside)
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, tree=np.frombuffer(text.encode(), np.uint8), **arrays)


def _check_keys(tree: Any) -> None:
    """JSON would turn other keys into text without a word."""
    if isinstance(tree, dict) and (odd := [key for key in tree if not isinstance(key, str)]):
        raise TypeError(f"the dicts of an agent's state need text keys, not {odd[0]!r}.")
    if isinstance(tree, dict | list | tuple):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            _check_keys(branch)


def read_archive(path: str | PathLike) -> dict[str, Any]:
    try:
        with np.lib.npyio.NpzFile(open(path, "rb"), own_fid=True) as file:  # noqa: PTH123
            tree = json.loads(
                file["tree"].tobytes(),
                object_hook=lambda table: file[table["__array__"]] if "__array__" in table else table,
            )
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, NotImplementedError) as error:
        raise ValueError(f"this is not a saved agent, or it is damaged ({error}).") from error
    if tree["format_version"] > FORMAT_VERSION:
        raise ValueError(f"format {tree['format_version']} needs a newer release of ctrl-envs.")
    return tree


def restore(own: Mapping[Any, np.ndarray], saved: Any) -> None:
    """Copy saved arrays into an agent's own. Compiled code checks no bounds, so their shapes must agree."""
    for name, array in own.items():
        if (shape := np.shape(saved[name])) != array.shape:
            raise ValueError(f"the saved {name} has shape {shape}, not {array.shape}.")
        array[...] = saved[name]
