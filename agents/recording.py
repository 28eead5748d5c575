"""The outputs of a PyTorch model's modules."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from torch import Tensor, nn

from agents.layers import Layers
from agents.network import GatedMlp


@contextmanager
def recorded(modules: Mapping[str, nn.Module]) -> Iterator[Layers]:
    """A dict that fills with the modules' outputs. A module's second use is `name#2`."""
    layers, uses = Layers(), Counter[str]()

    def note(name: str, module: nn.Module, inputs: Any, output: Any) -> None:
        inner = module.named_layers(inputs[0]) if isinstance(module, GatedMlp) else {}
        for key, tensor in (inner | {name: output[0] if isinstance(output, tuple) else output}).items():
            if isinstance(tensor, Tensor) and tensor.ndim:
                uses[key] += 1
                layers[key if uses[key] == 1 else f"{key}#{uses[key]}"] = tensor.detach().numpy().copy()

    with ExitStack() as hooks:
        for name, module in modules.items():
            hooks.callback(module.register_forward_hook(partial(note, name)).remove)
        yield layers
