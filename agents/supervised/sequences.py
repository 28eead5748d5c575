"""Running a model over consecutive steps, whether or not it is recurrent.

A recurrent state is one tensor or a tuple of them, with the rows along the last axis but one, as in `nn.GRU`
and `nn.LSTM`. Between calls it is a `Memory`, which has the rows first.
"""

from collections import defaultdict
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from agents.base import Layers, Memory
from agents.recording import recorded


def run_model(
    model: nn.Module, inputs: Tensor, memory: Memory | None, starts: np.ndarray | None = None
) -> tuple[Tensor, Memory | None]:
    """The logits, and the memory after the last step. It returns to zero wherever an episode starts."""
    if memory is None:
        return model(inputs), None
    cleared, logits = [] if starts is None else np.flatnonzero(starts).tolist(), []
    for first, end in pairwise(sorted({0, *cleared, inputs.shape[1]})):
        state = [
            torch.from_numpy(part * (first not in cleared)).movedim(0, -2).contiguous() for part in memory
        ]
        outputs, after = model(inputs[:, first:end], state[0] if len(state) == 1 else tuple(state))
        logits.append(outputs)
        memory = _as_memory(after)
    return torch.cat(logits, dim=1), memory


def layers_of(model: nn.Module, inputs: Tensor, memory: Memory | None) -> Layers:
    """The output of each module, of shape (rows, steps, units).

    Nothing says which of a module's axes holds the steps, so each pass has a single step of each row.
    """
    modules = {name: module for name, module in model.named_modules() if name} | {"logits": model}

    def one_step(rows: Tensor, before: Memory | None) -> tuple[Layers, Memory | None]:
        with recorded(modules) as layers:
            return layers, run_model(model, rows[:, None], before)[1]

    found = defaultdict(list)
    for rows in [inputs.flatten(0, 1)] if memory is None else inputs.unbind(1):
        last = (
            one_step(rows[-1:], memory and tuple(part[-1:] for part in memory))[0] if len(rows) > 1 else None
        )
        layers, memory = one_step(rows, memory)
        for name, alone in (last or layers).items():
            if layers[name].size != len(rows) * alone.size:
                continue  # such as a table of positions, which is the same for any input
            found[name].append(layer := layers[name].reshape(len(rows), -1))
            if not np.allclose(layer[-1], alone.ravel(), rtol=1e-3, atol=1e-4, equal_nan=True):
                raise ValueError(f"module {name} has its units ahead of its rows, so it needs a read_layers.")
    return {name: np.stack(own, axis=1).reshape(*inputs.shape[:2], -1) for name, own in found.items()}


def _as_memory(state: Tensor | tuple[Tensor, ...]) -> Memory:
    return tuple(
        part.detach().movedim(-2, 0).numpy() for part in ([state] if isinstance(state, Tensor) else state)
    )


@torch.no_grad()
def check_causal(model: nn.Module, recurrent: bool, width: int, actions: int) -> Memory | None:
    """Refuse a model that would be scored wrongly, and give its blank memory for one row.

    Training and tests pass many steps at once, so an output must depend on no later step and no other row.
    """
    memory = None
    inputs = torch.linspace(0, 1, 6 * width, dtype=torch.float32).sin().view(2, 3, width)
    if recurrent:
        memory = tuple(np.zeros_like(part) for part in _as_memory(model(inputs, None)[1]))
        if any(len(part) != len(inputs) for part in memory):
            raise ValueError(
                "the model's state needs its rows along the last axis but one. Use batch_first=True."
            )
    logits, _ = run_model(model, inputs, memory)
    if not isinstance(logits, Tensor) or logits.shape != (2, 3, actions):
        raise ValueError(
            f"for inputs of shape (2, 3, {width}) the model must give logits of (2, 3, {actions})."
        )
    blank = memory and tuple(part[:1] for part in memory)
    first, memory = run_model(model, inputs[:1, :1], blank)
    rest, _ = run_model(model, inputs[:1, 1:], memory)
    if not torch.allclose(torch.cat([first, rest], dim=1), logits[:1], atol=1e-4):
        raise ValueError(
            "the model answers differently when it gets the steps one by one. An output must depend on no "
            "later step, no other row and no noise in eval mode, and on earlier steps only through the state."
        )
    return blank
