"""The outputs of a PyTorch model's modules, during a pass that somebody else makes."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from agents.network import GatedMlp


@contextmanager
def recorded(modules: Mapping[str, nn.Module], shape: tuple[int, ...]) -> Iterator[dict[str, np.ndarray]]:
    """Fills a dict with each output that has a row for each step, shaped as (episodes, steps, units)."""
    layers: dict[str, np.ndarray] = {}

    def note(name: str, module: nn.Module, inputs: Any, output: Any) -> None:
        output = output[0] if isinstance(output, tuple) else output
        if isinstance(module, nn.RNNBase) and not module.batch_first:
            output = output.transpose(0, 1)
        inner = module.named_layers(inputs[0]) if isinstance(module, GatedMlp) else {}
        for key, tensor in (inner | {name: output} if name else inner).items():
            if isinstance(tensor, Tensor) and np.prod(shape) in np.cumprod(tensor.shape[:2]):
                layers[key] = tensor.detach().cpu().numpy().reshape(*shape, -1).copy()

    with ExitStack() as hooks:
        for name, module in modules.items():
            hooks.callback(module.register_forward_hook(partial(note, name)).remove)
        yield layers
