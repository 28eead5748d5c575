"""PyTorch and Stable-Baselines3 draw from global generators. Here each agent has its own state of them."""
# ruff: noqa: NPY002

from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock
from typing import Any

import numpy as np
import torch

_IN_USE = RLock()  # agents in different threads take turns


class GlobalRandomness:
    def __init__(self, rng: np.random.Generator) -> None:
        seed = int(rng.integers(2**32))
        self.state: dict[str, Any] = {
            "numpy": np.random.RandomState(seed).get_state(legacy=False),
            "torch": torch.Generator().manual_seed(seed).get_state().numpy(),
        }

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """Put this state in the global generators, and the caller's back afterwards."""
        with _IN_USE, torch_defaults():
            callers = np.random.get_bit_generator(), _get_state()
            _set_state(_GENERATOR, self.state)
            try:
                yield
            finally:
                self.state = _get_state()
                _set_state(*callers)


_GENERATOR = np.random.MT19937(0)


@contextmanager
def torch_defaults() -> Iterator[None]:
    """Float32 on one thread. More would slow these small networks, and make results depend on the cores."""
    threads, dtype = torch.get_num_threads(), torch.get_default_dtype()
    if changed := (threads, dtype) != (1, torch.float32):
        torch.set_num_threads(1)
        torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        if changed:
            torch.set_num_threads(threads)
            torch.set_default_dtype(dtype)


def _get_state() -> dict[str, Any]:
    return {"numpy": np.random.get_state(legacy=False), "torch": torch.get_rng_state().numpy()}


def _set_state(generator: np.random.BitGenerator, state: dict[str, Any]) -> None:
    np.random.set_bit_generator(generator)
    np.random.set_state(state["numpy"])
    torch.set_rng_state(torch.tensor(state["torch"]))
