"""A supervised agent that is a PyTorch model and a loss."""

from collections.abc import Collection, Sequence
from copy import deepcopy
from typing import Any, ClassVar, NamedTuple, override

import gymnasium as gym
import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from agents.archive import restore
from agents.base import Layers, Memory, Settings
from agents.encoder import InputEncoder
from agents.randomness import GlobalRandomness, torch_defaults
from agents.supervised.base import Supervised
from agents.supervised.sequences import check_causal, layers_of, run_model
from agents.tensors import as_arrays, load_arrays
from ctrl_envs import UNSCORED, Steps


class TorchSettings(Settings):
    learning_rate: float = Field(0.001, gt=0, le=10)
    """Adam's step size."""
    batch_size: int = Field(32, ge=1, le=65_536)
    """Trials for each update. For a recurrent model, steps."""


class Pending(NamedTuple):
    """Steps that wait for their batch to fill."""

    inputs: np.ndarray
    starts: np.ndarray
    targets: np.ndarray


class Batch(NamedTuple):
    """The first axis of a tensor has a row for each run of a stack."""

    inputs: Tensor
    targets: Tensor
    starts: np.ndarray
    replayed: list[Tensor]
    """The inputs and targets of earlier trials, if there are any."""


class TorchAgent(Supervised):
    """Fill `build`. The agent learns from each batch of consecutive trials once."""

    Settings: ClassVar[Any] = TorchSettings
    search: ClassVar = {"learning_rate": "0.0003..0.03", "batch_size": "1..64"}
    fitted: ClassVar = {"learning_rate": "0.0004..0.02", "batch_size": 1}
    changeable: ClassVar[Collection[str]] = ("learning_rate", "weight_decay", "batch_size")
    update_responds = True
    recurrent: ClassVar[bool] = False
    """Whether the model takes and returns a state, as `nn.GRU` does. No gradient passes between batches."""
    per_run: ClassVar[Sequence[str] | None] = None
    """Set this in a class itself, to the settings that may differ within a stack, to let its runs stack."""
    replay: Any = None
    """Define this to map a batch's inputs and targets to those of earlier trials, to learn with it."""

    def __init__(self, env: gym.Env, seed: int = 0, **settings: Any) -> None:
        super().__init__(env, seed, **settings)
        self.encoder, self.randomness = self.build_encoder(), GlobalRandomness(self.rng.spawn(1)[0])
        width = sum(self.encoder.widths)
        with self.randomness.in_force():
            self.model: Any = self.build().float().eval()
            self._blank_hidden = check_causal(self.model, self.recurrent, width, self.actions)
            # After that first pass, which gives lazy layers their weights.
            self.optimizer = self.build_optimizer(list(self.model.parameters()))
        self.pending = Pending(np.zeros((0, width), np.float32), np.zeros(0, bool), np.zeros(0, np.int64))
        self.encoder_memory = self.encoder.blank_memory(1)
        self.hidden = self._blank_hidden  # a recurrent model's state before the pending steps

    def build(self) -> nn.Module:
        """A model from inputs of shape (rows, steps, channels) to logits of shape (rows, steps, actions)."""
        raise NotImplementedError

    def build_encoder(self) -> InputEncoder:
        """By default the model gets observations as they are."""
        return InputEncoder(self.channels)

    def build_optimizer(self, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        """Any optimiser of `torch.optim`. By default Adam, or AdamW if there is a setting `weight_decay`."""
        rate, decay = self.settings.learning_rate, getattr(self.settings, "weight_decay", 0)
        fused = all(weight.is_contiguous() for weight in parameters)  # that kernel reads memory in order
        return torch.optim.Adam(
            parameters, rate, weight_decay=decay, decoupled_weight_decay=True, fused=fused
        )

    @override
    def apply_settings(self) -> None:
        """The optimiser keeps its state, and takes the options that a new one would have."""
        self.encoder, new = self.build_encoder(), self.build_optimizer(list(self.model.parameters()))
        for group, options in zip(self.optimizer.param_groups, new.param_groups, strict=True):
            group.update(options)

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The mean over trials, from logits of shape (trials, actions)."""
        return nn.functional.cross_entropy(logits, targets)

    def penalty(self, model: nn.Module) -> Tensor | None:
        """A term to add to the loss."""
        return None

    @property
    def batch_size(self) -> int:
        return self.settings.batch_size

    # Learning

    def train_step(self, batch: Batch) -> Tensor:
        """One update. Returns the logits that it learned from."""
        self.optimizer.zero_grad()
        logits, hidden = run_model(self.model, batch.inputs, self.hidden, batch.starts)
        self.batch_loss(logits, batch).backward()
        if isinstance(self.optimizer, torch.optim.LBFGS):
            self.optimizer.step(lambda: self._evaluate_again(batch))
        else:
            self.optimizer.step()
        self.hidden = hidden
        return logits.detach()

    def batch_loss(self, logits: Tensor, batch: Batch) -> Tensor:
        """The sum of the runs' losses, each on its new and its replayed trials."""
        targets = batch.targets
        if batch.replayed:
            logits = torch.cat([logits, run_model(self.model, batch.replayed[0], self._blank_hidden)[0]], 1)
            targets = torch.cat([targets, batch.replayed[1]], 1)
        scored = targets.flatten() != UNSCORED if self.recurrent or self.replay else ...
        loss = self.loss(logits.flatten(0, 1)[scored], targets.flatten()[scored]) * len(logits)
        return loss if (penalty := self.penalty(self.model)) is None else loss + penalty

    def _evaluate_again(self, batch: Batch) -> Any:
        self.optimizer.zero_grad()
        loss = self.batch_loss(run_model(self.model, batch.inputs, self.hidden, batch.starts)[0], batch)
        loss.backward()
        return loss

    @override
    def update(self, steps: Steps) -> np.ndarray:
        return self.follow([self], [self.enqueue(steps)])[0]

    def enqueue(self, steps: Steps) -> Pending:
        """The pending steps, and then these."""
        inputs = self.encoder(steps.observations[None], steps.episode_starts[None], self.encoder_memory)[0]
        new = Pending(inputs, steps.episode_starts, steps.targets.astype(np.int64))
        return Pending(*map(np.concatenate, zip(self.pending, new, strict=True)))

    @torch.enable_grad()
    def follow(self, runs: Sequence[TorchAgent], queues: Sequence[Pending]) -> np.ndarray:
        """Respond to each batch, and then learn from it. Returns each run's logits on its new steps."""
        queued = Pending(*map(np.stack, zip(*queues, strict=True)))
        waited, size = len(runs[0].pending.targets), self.batch_size
        starts, seen = queued.starts[0], torch.from_numpy(queued.inputs)
        # Without memory, a model learns nothing from an unscored step, so those fill no batch.
        counted = np.flatnonzero(self.recurrent | (queued.targets[0] != UNSCORED))
        inputs, targets = (torch.from_numpy(part.take(counted, axis=1)) for part in queued[::2])
        logits, first = [], 0
        for number, end in enumerate((counted[size - 1 :: size] + 1).tolist()):
            span, rows = slice(first, end), slice(number * size, (number + 1) * size)
            batch = Batch(inputs[:, rows], targets[:, rows], starts[span], [])
            logits.append(self._respond_and_learn(runs, seen[:, span], batch))
            first = end
        hidden = self.hidden
        if first < len(starts):
            rest, hidden = self._respond(seen[:, first:], starts[first:])
            logits.append(rest)
        left = counted[counted >= first]
        for run, queue in zip(runs, queues, strict=True):
            run.pending = Pending(*(part[left] for part in queue))
            run.cursor.memory = tuple(part.copy() for part in (*run.encoder_memory, *(hidden or ())))
        return torch.cat(logits or [torch.zeros(len(runs), 0, self.actions)], dim=1)[:, waited:].numpy()

    @torch.no_grad()
    def _respond(self, inputs: Tensor, starts: np.ndarray) -> tuple[Tensor, Memory | None]:
        return run_model(self.model, inputs, self.hidden, starts)

    def _respond_and_learn(self, runs: Sequence[TorchAgent], seen: Tensor, batch: Batch) -> Tensor:
        """Responses come from eval mode. They take a pass of their own, unless the model has no modes."""
        if self.recurrent and (batch.targets == UNSCORED).all():
            logits, self.hidden = self._respond(seen, batch.starts)
            return logits
        if self.replay:
            recalled = [run.replay(*own) for run, *own in zip(runs, batch.inputs, batch.targets, strict=True)]
            if len(recalled[0][1]):
                batch.replayed.extend(map(torch.stack, zip(*recalled, strict=True)))
        if vars(type(self.model)).get("has_no_modes") and seen.shape == batch.inputs.shape:
            return self.train_step(batch)
        logits = self._respond(seen, batch.starts)[0]
        self.model.train()
        self.train_step(batch)
        self.model.eval()
        return logits

    @override
    def train(self, trials: int) -> None:
        with self.randomness.in_force():
            super().train(trials)

    @override
    def lead(self, steps: Steps, nudges: np.ndarray) -> np.ndarray:
        with self.randomness.in_force():
            return super().lead(steps, nudges)

    # Acting

    @override
    def blank_memory(self, count: int) -> Memory:
        hidden = [part.repeat(count, axis=0) for part in self._blank_hidden or ()]
        return *self.encoder.blank_memory(count), *hidden

    @override
    def preferences(self, steps: np.ndarray, memory: Memory) -> tuple[np.ndarray, Memory]:
        inputs, hidden = self.inputs(steps, memory)
        with torch_defaults(), torch.no_grad():
            logits, after = run_model(self.model, inputs, hidden)
        return logits.numpy(), (*memory[: len(self.encoder_memory)], *(after or ()))

    @override
    def read_layers(self, steps: np.ndarray, memory: Memory) -> Layers:
        """The output of each of the model's modules, under its name."""
        with torch_defaults(), torch.no_grad():
            return layers_of(self.model, *self.inputs(steps, memory))

    def inputs(self, steps: np.ndarray, memory: Memory) -> tuple[Tensor, Memory | None]:
        """What the model takes: the encoded steps, and its own part of the memory."""
        of_encoder, hidden = memory[: len(self.encoder_memory)], memory[len(self.encoder_memory) :]
        return torch.tensor(self.encoder(steps, np.zeros(steps.shape[:2], bool), of_encoder)), hidden or None

    # Saving

    def state_dict(self) -> dict[str, Any]:
        memory = {"encoder": list(self.encoder_memory), "hidden": list(self.hidden or ())}
        rest = memory | {"pending": self.pending._asdict(), "randomness": self.randomness.state}
        return as_arrays(self.model, self.optimizer) | deepcopy(rest)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        load_arrays(self.model, self.optimizer, state)
        restore(dict(enumerate(self.encoder_memory)), state["encoder"])
        self.hidden, self.pending = deepcopy((tuple(state["hidden"]) or None, Pending(**state["pending"])))
        self.randomness.state = deepcopy(state["randomness"])
