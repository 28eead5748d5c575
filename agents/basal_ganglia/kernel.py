"""Compiles `dynamics.step` for each size of circuit, and keeps the results on disk."""

import collections
import functools
import hashlib
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np

from agents import compiling
from agents.basal_ganglia.dynamics import step
from agents.basal_ganglia.equations import OPTIONS, single
from agents.basal_ganglia.settings import BasalGangliaSettings, Pathways

# Read on import, so that an edit made later is not taken for the code that this process runs.
compiling.source_version(__name__)

FIELDS = [
    name for name, field in BasalGangliaSettings.model_fields.items() if field.annotation in (float, bool)
]
Parameters = collections.namedtuple("Parameters", FIELDS)  # type: ignore[misc]
"""The settings under their own names, in a form that numba can read."""


def parameters(settings: BasalGangliaSettings) -> tuple[Parameters, Pathways]:
    numbers = Parameters._make(single(getattr(settings, name)) for name in FIELDS)
    return numbers, Pathways(**dict.fromkeys(settings.lesions, False))


@functools.cache
def compiled(dtype: np.dtype) -> Callable[..., None]:
    """`simulate` as machine code. It checks no types, so pass it only circuits of this dtype."""

    def simulate(
        circuit: np.ndarray,
        p: Any,
        intact: Pathways,
        start: int,
        stop: int,
        reward: float,
        due: bool,
        learning: bool,
    ) -> None:
        """Run milliseconds `start` to `stop` of a window."""
        for time in range(start, stop):
            step(circuit[()], p, intact, single(reward * (1 - p.reward_decay) ** time), due, learning)

    # numba names its cache files and machine code after the function, so each size needs its own name.
    simulate.__qualname__ = "simulate_" + hashlib.sha256(str(dtype).encode()).hexdigest()[:12]
    example = np.zeros((), dtype), *parameters(BasalGangliaSettings()), 0, 0, 0.0, True, True
    return compiling.compiled(cast(Any, simulate), nogil=True, **OPTIONS).compile(
        tuple(map(numba.typeof, example))
    )
