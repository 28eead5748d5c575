"""A supervised agent that is a PyTorch model and a loss."""

from collections.abc import Callable, Hashable, Sequence
from copy import deepcopy
from typing import Any, ClassVar, NamedTuple, Self, cast

import gymnasium as gym
import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from agents.base import Layers, Memory, Settings, diverged, inherits
from agents.encoder import InputEncoder
from agents.randomness import GlobalRandomness, torch_defaults
from agents.recording import recorded
from agents.supervised.base import Supervised
from agents.supervised.sequences import check_causal, run_model
from agents.supervised.stack import Adam, Learner, Stack
from ctrl_envs import UNSCORED, Steps, TaskEnv

STACK_NUMBERS = 1_100_000  # about what stays in a CPU's caches
TEST_ROWS = 2048  # likewise, for all the runs of a stack together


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


class TorchAgent(Supervised):
    """Fill `build`. The agent learns from each batch of consecutive trials once, with Adam."""

    Settings: ClassVar[Any] = TorchSettings
    search: ClassVar = {"learning_rate": "0.0003..0.03", "batch_size": "1..64"}
    fitted: ClassVar = {"learning_rate": "0.0004..0.02", "batch_size": 1}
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
            model = self.build().float().eval()
            self._blank_hidden = check_causal(model, self.recurrent, width, self.actions)
        self.learner = Learner(model)  # after that first pass, which gives lazy layers their weights
        self.updates, self.stack = 0, Stack([self], "cpu")
        self.pending = Pending(np.zeros((0, width), np.float32), np.zeros(0, bool), np.zeros(0, np.int64))
        self.encoder_memory = self.encoder.blank_memory(1)
        self.hidden = self._blank_hidden  # a recurrent model's state before the pending steps
        self._led: list[np.ndarray] | None = None  # while it is led, the logits of every step

    def build(self) -> nn.Module:
        """A model from inputs of shape (rows, steps, channels) to logits of shape (rows, steps, actions)."""
        raise NotImplementedError

    def build_encoder(self) -> InputEncoder:
        """By default the model gets observations as they are."""
        return InputEncoder(self.channels)

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The mean over trials, from logits of shape (trials, actions)."""
        return nn.functional.cross_entropy(logits, targets)

    def penalty(self, model: nn.Module) -> Tensor | None:
        """A term to add to the loss."""
        return None

    @property
    def model(self) -> Any:
        return self.learner.model

    @property
    def batch_size(self) -> int:
        return self.settings.batch_size

    # Learning

    @torch.enable_grad()
    def update(self, *steps: Steps) -> np.ndarray:
        """Takes the next steps of each run in the stack, and gives their responses from before learning."""
        if len(steps) != len(self.stack.agents):
            self.stack = Stack([self], "cpu")
        agents, model = self.stack.agents, self.stack.learner.model
        size, optimizer = self.batch_size, Adam(self.stack)
        waited, hidden, outputs = len(self.pending.targets), self.hidden, []
        each = [agent.enqueue(own) for agent, own in zip(agents, steps, strict=True)]
        queued = Pending(*map(np.stack, zip(*each, strict=True)))
        inputs, targets = (torch.from_numpy(part).to(self.stack.device) for part in queued[::2])
        # While it is led, a model without memory also answers the unscored steps, which fill no batch.
        sparse = self._led is not None and not self.recurrent
        counted = np.flatnonzero(queued.targets[0] != UNSCORED) if sparse else np.arange(targets.shape[1])
        used = 0
        model.train()
        for end in (counted[size - 1 :: size] + 1).tolist():
            first, used = used, end
            seen, correct = inputs.narrow(1, first, end - first), targets.narrow(1, first, end - first)
            logits, hidden = run_model(model, seen, hidden, queued.starts[0, first:end])
            outputs.append(logits.detach())
            if end - first > size:
                logits, seen, correct = (part[:, correct[0] != UNSCORED] for part in (logits, seen, correct))
            if (loss := self._batch_loss(logits, seen, correct)) is not None:
                optimizer.step(loss)
        model.eval()
        self._check_penalty()
        self.hidden = hidden
        if used < targets.shape[1]:
            with torch.no_grad():
                logits, hidden = run_model(model, inputs[:, used:], hidden, queued.starts[0, used:])
            outputs.append(logits)
        left = counted[counted >= used]
        for run, agent in enumerate(agents):
            agent.updates, agent.pending = optimizer.updates, Pending(*(p[run, left] for p in queued))
            agent.cursor.memory = tuple(part.copy() for part in (*agent.encoder_memory, *(hidden or ())))
        answered = torch.cat(outputs or [torch.zeros(len(agents), 0, 1)], dim=1)[:, waited:].cpu().numpy()
        if self._led is not None:
            self._led.append(answered)
        return self.select(answered, True)[queued.targets[:, waited:] != UNSCORED]

    def enqueue(self, steps: Steps) -> Pending:
        """This run's pending steps and then the new ones. Without memory it needs only the scored ones."""
        inputs = self.encoder(steps.observations[None], steps.episode_starts[None], self.encoder_memory)[0]
        new = Pending(inputs, steps.episode_starts, steps.targets.astype(np.int64))
        if not self.recurrent and self._led is None and not (scored := steps.targets != UNSCORED).all():
            new = Pending(*(part[scored] for part in new))
        return Pending(*map(np.concatenate, zip(self.pending, new, strict=True)))

    def _batch_loss(self, logits: Tensor, inputs: Tensor, targets: Tensor) -> Tensor | None:
        """The sum of the runs' losses."""
        agents, model = self.stack.agents, self.stack.learner.model
        if self.replay:
            recalled = [agent.replay(*batch) for agent, *batch in zip(agents, inputs, targets, strict=True)]
            old_inputs, old_targets = map(torch.stack, zip(*recalled, strict=True))
            if old_targets.numel():
                logits = torch.cat([logits, run_model(model, old_inputs, self._blank_hidden)[0]], dim=1)
                targets = torch.cat([targets, old_targets], dim=1)
        if inherits(self, TorchAgent, "loss"):
            loss = self._loss_of(logits.flatten(0, 1), targets.flatten())
            loss = loss * len(agents) if len(agents) > 1 and loss is not None else loss
        else:  # another loss need not be a plain mean, so each run gets its own
            each = [agent._loss_of(*own) for agent, *own in zip(agents, logits, targets, strict=True)]
            loss = None if each[0] is None else torch.stack(each).sum()
        return loss if loss is None or (penalty := self.penalty(model)) is None else loss + penalty

    def _loss_of(self, logits: Tensor, targets: Tensor) -> Tensor | None:
        if self.recurrent or self.replay:
            logits, targets = logits[targets != UNSCORED], targets[targets != UNSCORED]
        return self.loss(logits, targets) if len(targets) else None

    @torch.no_grad()
    def _check_penalty(self) -> None:
        """A stack's penalty is taken once, on all its runs together."""
        agents, model = self.stack.agents, self.stack.learner.model
        if len(agents) > 1 and (whole := self.penalty(model)) is not None:
            apart = torch.stack([agent.penalty(agent.model) for agent in agents]).sum()
            if not torch.isclose(whole, apart, rtol=1e-3, equal_nan=True):
                raise ValueError(
                    f"the penalty of {type(self).__name__} is no plain sum over weights, so its runs would "
                    "affect each other in a stack. Remove its per_run."
                )

    def update_is_due(self, steps: int, trials: int) -> bool:
        return len(self.pending.targets) + (steps if self.recurrent else trials) >= self.batch_size

    def foresee(self) -> list[tuple[bytes, int]]:
        """Most wrappers leave the task's observations alone, and then one pass answers a whole batch."""
        count, core = self.batch_size - len(self.pending.targets), cast(TaskEnv, self.env.unwrapped)
        if core.task.reacts or core.observation_space.shape != (self.channels,):
            return []
        steps, memory = core.upcoming(count), tuple(part.copy() for part in self.cursor.memory)
        actions = self.policy(steps[None], memory, True)[0][0]
        return list(zip(map(np.ndarray.tobytes, steps), actions.tolist(), strict=True))[::-1]

    def train_stack(self, agents: Sequence[Self], trials: int, device: str) -> None:
        if not self.stack.holds(agents, device):
            self.stack = Stack(agents, device)
        with self.randomness.in_force():
            super().train_stack(agents, trials, device)
        if not self.stack.learner.is_finite():
            raise diverged(self)

    def lead(self, steps: Steps, nudges: np.ndarray) -> np.ndarray:
        return self.lead_stack([self], steps, [nudges])[0]

    def lead_stack(self, agents: Sequence[Self], steps: Steps, nudges: Sequence[np.ndarray]) -> np.ndarray:
        """Feedback gives the correct action, so choices change nothing."""
        self.stack, logits = Stack(agents, "cpu"), list[np.ndarray]()
        try:
            for agent in agents:
                agent._led, agent.trials = logits, agent.trials + int((steps.targets != UNSCORED).sum())
            with self.randomness.in_force():
                for piece in zip(
                    *(np.split(part, 1 + np.flatnonzero(np.diff(steps.phases))) for part in steps),
                    strict=True,
                ):
                    self.update(*[Steps(*piece)] * len(agents))  # a phase at a time, as in training
        finally:
            for agent in agents:
                agent._led = None
        return np.concatenate(logits, axis=1)

    def check_finite(self) -> None:
        if not inherits(self, TorchAgent, "state_dict"):  # `train_stack` has checked the model
            super().check_finite()

    def stack_key(self) -> Hashable:
        per_run = vars(type(self)).get("per_run")
        stock_loop = inherits(self, TorchAgent, "learn", "train", "lead")
        if per_run is None or self.recurrent or not (stock_loop and self.reads_in_bulk()):
            return None
        shared = [value for name, value in vars(self.settings).items() if name not in per_run]
        weights = [(weight.shape, weight.requires_grad) for weight in self.learner.weights.values()]
        return type(self), repr(shared), *weights, *self.encoder.widths, self.trials

    def stack_size(self) -> int:
        """How many such runs train fastest together on a CPU."""
        weights = sum(weight.numel() for weight in self.learner.weights.values())
        widest = max(weight.shape[-1] for weight in self.learner.weights.values())
        return min(max(1, STACK_NUMBERS // (weights + 6 * self.batch_size * widest)), 64)

    # Acting

    def blank_memory(self, count: int) -> Memory:
        hidden = [part.repeat(count, axis=0) for part in self._blank_hidden or ()]
        return *self.encoder.blank_memory(count), *hidden

    def act(self, steps: np.ndarray, memory: Memory, deterministic: bool) -> tuple[np.ndarray, Memory]:
        of_encoder, hidden = memory[: len(self.encoder_memory)], memory[len(self.encoder_memory) :]
        inputs = self.inputs(steps, of_encoder)
        with torch_defaults(), torch.no_grad():
            logits, after = run_model(self.model, inputs, hidden if self.recurrent else None)
        return self.select(logits.cpu().numpy(), deterministic), (*of_encoder, *(after or ()))

    def stack_predictor(
        self, agents: Sequence[Self], episodes: Sequence[np.ndarray], device: str
    ) -> Callable[[], list[np.ndarray]] | None:
        """The encoders learn nothing, so they read the episodes once. Each test is then one pass."""
        twins: list[Any] = [twin for agent in agents if (twin := agent.settled())]
        own_model = twins and getattr(twins[0], "learner", None) is not self.learner
        if own_model or not inherits(self, TorchAgent, "predict", "policy", "act", "select", "inputs"):
            return None

        def encoded(group: Sequence[Self]) -> Tensor:
            each = [a.inputs(own, a.blank_memory(len(own))) for a, own in zip(group, episodes, strict=True)]
            return pad_sequence([own.flatten(0, 1) for own in each], batch_first=True).to(device)

        versions = [encoded(group) for group in (agents, twins) if group]
        alike = torch.equal(versions[0], versions[-1])

        def predict() -> list[np.ndarray]:
            if not self.stack.holds(agents, device):
                self.stack = Stack(agents, device)
            model, rows = self.stack.learner.model, TEST_ROWS if device == "cpu" else 100 * TEST_ROWS
            with torch_defaults(), torch.no_grad():
                logits = [
                    torch.cat(
                        [model(part) for part in inputs.split(max(1, rows // len(agents)), dim=1)], dim=1
                    )
                    for inputs in versions[: 1 if alike else None]
                ]
            responses = [self.select(own.cpu().numpy(), True) for own in logits]
            return responses * len(versions) if alike else responses

        return predict

    def read_layers(self, steps: np.ndarray, memory: Memory) -> Layers:
        """The output of each of the model's modules, under its name."""
        modules = {name: module for name, module in self.model.named_modules() if name}
        with recorded(modules | {"logits": self.model}, steps.shape[:2]) as layers:
            self.act(steps, memory, True)
        return layers

    def inputs(self, steps: np.ndarray, memory: Memory) -> Tensor:
        encoded = self.encoder(steps, np.zeros(steps.shape[:2], bool), memory)
        return torch.tensor(encoded, device=next(iter(self.learner.weights.values())).device)

    # Saving

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = {"updates": self.updates, "randomness": self.randomness.state}
        for name, table in self._tables().items():
            state[name] = {key: tensor.cpu().numpy() for key, tensor in table.items()}
        memory = {"encoder": list(self.encoder_memory), "hidden": list(self.hidden or ())}
        return deepcopy(state | memory | {"pending": self.pending._asdict()})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        state = deepcopy(state)
        for name, table in self._tables().items():
            for key, tensor in table.items():
                tensor.copy_(torch.from_numpy(state[name][key]).view_as(tensor))
        self.encoder_memory, self.hidden = tuple(state["encoder"]), tuple(state["hidden"]) or None
        self.updates, self.pending = state["updates"], Pending(**state["pending"])
        self.randomness.state = state["randomness"]

    def _tables(self) -> dict[str, dict[str, Tensor]]:
        means, squares = self.learner.mean_gradients, self.learner.mean_squares
        return {"weights": self.model.state_dict(), "mean_gradients": means, "mean_squares": squares}

    def __getstate__(self) -> dict[str, Any]:
        """A copy leaves the other runs of the stack behind."""
        return {name: value for name, value in vars(self).items() if name != "stack"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.stack = Stack([self], "cpu")
