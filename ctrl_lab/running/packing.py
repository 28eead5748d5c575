"""Pickling work for another process. Users' own code travels with it, so workers need no shared disk."""

import inspect
import io
import sys
from annotationlib import Format, ForwardRef, get_annotations
from collections.abc import Iterable
from contextlib import ExitStack
from types import LazyImportType
from typing import Any

import cloudpickle

from ctrl_lab.planning.modules import is_users_own


def packed(work: Any, code: Iterable[Any]) -> bytes:
    """The user's modules that define these classes and functions are sent by value."""
    homes = {getattr(base, "__module__", "") for kind in code for base in getattr(kind, "__mro__", [kind])}
    with ExitStack() as cleanup:
        for module in (sys.modules[name] for name in homes & sys.modules.keys() if is_users_own(name)):
            cloudpickle.register_pickle_by_value(module)
            cleanup.callback(cloudpickle.unregister_pickle_by_value, module)
        _Pickler(file := io.BytesIO()).dump(work)
        return file.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """cloudpickle 3.1 fails on lazy imports, and on annotations that only a type checker can resolve."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, LazyImportType):
            try:
                return _itself, (value.resolve(),)
            except ImportError as error:
                raise ValueError(f"a lazy import in your code fails: {error}") from error
        if isinstance(value, ForwardRef):  # as in a dataclass's field
            return ForwardRef, (value.__forward_arg__,)
        if inspect.isfunction(value):
            try:
                get_annotations(value)
            except NameError, ImportError:
                value.__annotations__ = get_annotations(value, format=Format.STRING)
        return super().reducer_override(value)


def _itself(value: Any) -> Any:
    return value
