"""The state of a PyTorch model and its optimiser, as the arrays that a saved agent holds."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer


def as_arrays(model: nn.Module, optimizer: Optimizer) -> dict[str, Any]:
    moments = {name: optimizer.state[w] for name, w in model.named_parameters() if w in optimizer.state}
    tree = {"weights": model.state_dict(), "optimizer": moments}
    return _converted(tree, Tensor, lambda tensor: tensor.detach().numpy().copy())


def load_arrays(model: nn.Module, optimizer: Optimizer, state: dict[str, Any]) -> None:
    tree = _converted({name: state[name] for name in ("weights", "optimizer")}, np.ndarray, torch.tensor)
    model.load_state_dict(tree["weights"])
    optimizer.state.clear()
    for name, moments in tree["optimizer"].items():
        weight = model.get_parameter(name)
        for key, value in moments.items():
            if key != "step" and isinstance(value, Tensor) and value.shape == weight.shape:
                # Fused kernels need the weight's strides.
                moments[key] = torch.empty_like(weight).copy_(value)
        optimizer.state[weight] = moments


def _converted(tree: Any, kind: type, convert: Any) -> Any:
    if isinstance(tree, dict):
        return {key: _converted(branch, kind, convert) for key, branch in tree.items()}
    if isinstance(tree, list):
        return [_converted(branch, kind, convert) for branch in tree]
    return convert(tree) if isinstance(tree, kind) else tree
