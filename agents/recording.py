"""The outputs of a PyTorch model's modules, during a pass that somebody else makes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from agents.network import GatedMlp


@contextmanager
def recorded(modules: Mapping[str, nn.Module], shape: tuple[int, ...]) -> Iterator[dict[str, np.ndarray]]:
    """On leaving, fills a dict with the outputs for these steps, shaped as (episodes, steps, units)."""
    layers, calls = dict[str, np.ndarray](), defaultdict[str, list[np.ndarray]](list)

    def note(name: str, module: nn.Module, inputs: Any, output: Any) -> None:
        output = output[0] if isinstance(output, tuple) else output
        if isinstance(module, nn.RNNBase) and not module.batch_first:
            output = output.transpose(0, 1)
        inner = module.named_layers(inputs[0]) if isinstance(module, GatedMlp) else {}
        for key, tensor in (inner | {name: output} if name else inner).items():
            if isinstance(tensor, Tensor) and tensor.ndim:
                calls[key].append(tensor.detach().cpu().numpy().copy())

    with ExitStack() as hooks:
        for name, module in modules.items():
            hooks.callback(module.register_forward_hook(partial(note, name)).remove)
        yield layers
    for name, outputs in calls.items():
        for use, output in enumerate(_over_all_steps(outputs, *shape), 1):
            layers[name + f"#{use}" * (use > 1)] = output.reshape(*shape, -1)


def _over_all_steps(outputs: list[np.ndarray], episodes: int, steps: int) -> list[np.ndarray]:
    """One array for each use of a module, which may take all the steps at once, or one at a time."""
    if len(outputs) % steps == 0 and all(one.shape[:-1] in ((episodes,), (episodes, 1)) for one in outputs):
        uses = len(outputs) // steps
        return [np.stack(outputs[use::uses], axis=1) for use in range(uses)]
    return [one for one in outputs if episodes * steps in np.cumprod(one.shape[:-1][:2])]
