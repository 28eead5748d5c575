"""Runs of one model that train as one, with their tensors joined along a leading dimension."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack, closing
from copy import copy, deepcopy
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from agents.base import Agent, diverged, intact
from agents.randomness import torch_defaults
from agents.supervised.base import by_phase, train_in_bulk
from agents.supervised.torch_agent import Pending, TorchAgent
from ctrl_envs import UNSCORED, Steps
from ctrl_envs.checks import MAX_TRIALS, whole_number
from ctrl_envs.env import plain

STACK_NUMBERS = 1_100_000  # about what stays in a CPU's caches
TEST_ROWS = 2048  # likewise, for all the runs of a stack together


def learn_together(agents: Sequence[Agent], trials: int) -> None:
    """`learn` for each agent, stacked where their models allow it. Each needs its own environment."""
    trials = whole_number(trials, "trials", 0, MAX_TRIALS)
    if len({id(agent.env.unwrapped) for agent in agents}) < len(agents):
        raise ValueError("agents that learn together need an environment each.")
    for group in stackable(agents):
        if len(group) == 1:
            group[0].learn(trials)
            continue
        with closing(Stack(group)) as stack:
            stack.learn(trials)


def stackable(agents: Sequence[Agent]) -> list[list[Any]]:
    """The agents in groups that can each be a stack."""
    groups = defaultdict(list)
    for agent in agents:
        groups[stack_key(agent) or id(agent)].append(agent)
    return list(groups.values())


def stack_key(agent: Any) -> Hashable:
    """Agents with equal keys, other than None, can train together."""
    if not (isinstance(agent, TorchAgent) and intact(agent).stack and plain(agent.env)) or agent.recurrent:
        return None
    if agent.cursor.withholds_feedback:  # its runs may be in phases of both kinds at once
        return None
    shared = [value for name, value in vars(agent.settings).items() if name not in (agent.per_run or ())]
    weights = [(weight.shape, weight.requires_grad) for weight in agent.model.parameters()]
    return type(agent), type(agent.optimizer), repr(shared), *weights, *agent.encoder.widths, agent.trials


def stack_size(agent: TorchAgent) -> int:
    """How many such runs train fastest together."""
    weights = list(agent.model.parameters())
    numbers, widest = sum(weight.numel() for weight in weights), max(weight.shape[-1] for weight in weights)
    return min(max(1, STACK_NUMBERS // (numbers + 6 * agent.batch_size * widest)), 64)


class Stack:
    """Until it is closed, the agents' weights are views of its own, and it holds their optimisers' state."""

    def __init__(self, agents: Sequence[TorchAgent]) -> None:
        self.agents, self.joint = list(agents), copy(agents[0])
        self.joint.model = deepcopy(agents[0].model)
        for joined, *own in zip(*map(_tensors, [self.joint, *agents]), strict=True):
            joined.data = torch.cat([tensor.data for tensor in own])
            for tensor, view in zip(own, joined.data.chunk(len(own)), strict=True):
                tensor.data = view
        self._join_optimizers()

    def _join_optimizers(self) -> None:
        """Neighbours whose optimisers are alike share one slice of each weight."""
        groups, state, slices, first = [], {}, defaultdict(list), 0
        self._owners: list[tuple[Tensor, list[tuple[TorchAgent, Tensor]]]] = []
        for _, alike in groupby(self.agents, _optimizer_key):
            runs, pieces = list(alike), {}
            for joined, *own in zip(*(run.model.parameters() for run in [self.joint, *runs]), strict=True):
                rows = slice(first * len(own[0]), (first + len(runs)) * len(own[0]))
                pieces[own[0]] = piece = joined.data[rows]
                slices[joined].append((piece, rows))
                self._owners.append((piece, owners := list(zip(runs, own, strict=True))))
                each = [run.optimizer.state.get(weight, {}) for run, weight in owners]
                state[piece] = {
                    key: torch.cat([one[key] for one in each]) if value.ndim else value.clone()
                    for key, value in each[0].items()
                }
            groups += [
                g | {"params": [pieces[w] for w in g["params"]]} for g in runs[0].optimizer.param_groups
            ]
            first += len(runs)
        self.joint.optimizer = type(self.joint.optimizer)(groups)  # type: ignore[call-arg]
        self.joint.optimizer.state.update(state)
        for joined, parts in slices.items():
            if joined.requires_grad:
                joined.register_post_accumulate_grad_hook(partial(_deal_gradient, parts))

    def close(self) -> None:
        for piece, owners in self._owners:
            for key, value in self.joint.optimizer.state[piece].items():
                parts = value.chunk(len(owners)) if value.ndim else [value] * len(owners)
                for (run, weight), part in zip(owners, parts, strict=True):
                    run.optimizer.state[weight][key] = part.clone()
        for tensor in (*_tensors(agent) for agent in self.agents):
            tensor.data = tensor.data.clone()

    def learn(self, trials: int) -> None:
        def update(*steps: Steps) -> np.ndarray:
            # The runs' unscored steps lie at different places, and no model here learns from them.
            queues = [agent.enqueue(own) for agent, own in zip(self.agents, steps, strict=True)]
            return self.joint.follow(self.agents, [_scored(queue) for queue in queues])

        with ExitStack() as exits, self.joint.randomness.in_force():
            for agent in self.agents:
                exits.enter_context(agent.cursor.resumed())
            train_in_bulk(self.agents, trials, update)
        if not all(weight.data.sum().isfinite() for weight in self.joint.model.parameters()):
            raise diverged(self.joint)
        self._check_penalty()

    def lead(self, steps: Steps) -> np.ndarray:
        """What `lead` gives for each agent."""
        with self.joint.randomness.in_force():
            logits = [
                self.joint.follow(self.agents, [agent.enqueue(phase) for agent in self.agents])
                for phase in by_phase(steps)
            ]
        self._check_penalty()
        return np.concatenate(logits, axis=1)

    @torch.no_grad()
    def _check_penalty(self) -> None:
        """A stack's penalty is taken once, on all its runs together."""
        if (whole := self.joint.penalty(self.joint.model)) is not None:
            apart: Any = [agent.penalty(agent.model) for agent in self.agents]
            if not torch.isclose(whole, torch.stack(apart).sum(), rtol=1e-3, equal_nan=True):
                raise ValueError(
                    f"the penalty of {type(self.joint).__name__} is no plain sum over weights, so its runs "
                    "would affect each other in a stack. Remove its per_run."
                )

    def predictor(self, episodes: Sequence[np.ndarray]) -> Callable[[], list[np.ndarray]] | None:
        """A function that gives each agent's responses on its episodes, and then those of its settled twin.

        The encoders learn nothing, so they read the episodes once. Each test is then one pass.
        """
        twins: list[Any] = [twin for agent in self.agents if (twin := agent.settled())]
        if twins and getattr(twins[0], "model", None) is not self.agents[0].model:
            return None

        def encoded(group: Sequence[TorchAgent]) -> Tensor:
            each = [
                a.inputs(own, a.blank_memory(len(own)))[0] for a, own in zip(group, episodes, strict=True)
            ]
            return pad_sequence([own.flatten(0, 1) for own in each], batch_first=True)

        def responses(inputs: Tensor) -> np.ndarray:
            with torch_defaults(), torch.no_grad():
                parts = inputs.split(max(1, TEST_ROWS // len(inputs)), dim=1)
                return torch.cat(list(map(self.joint.model, parts)), dim=1).numpy().argmax(axis=-1)

        versions = [encoded(group) for group in (self.agents, twins) if group]
        if torch.equal(versions[0], versions[-1]):
            return lambda: [responses(versions[0])] * len(versions)
        return lambda: list(map(responses, versions))


def _tensors(agent: TorchAgent) -> list[Tensor]:
    return [*agent.model.parameters(), *agent.model.buffers()]


def _optimizer_key(agent: TorchAgent) -> Any:
    """Its settings, and how often it has updated each weight."""
    states = [agent.optimizer.state.get(weight, {}) for weight in agent.model.parameters()]
    return agent.optimizer.state_dict()["param_groups"], [(list(s), float(s.get("step", 0))) for s in states]


def _deal_gradient(parts: list[tuple[Tensor, slice]], joined: Any) -> None:
    for piece, rows in parts:
        piece.grad = joined.grad[rows]
    joined.grad = None


def _scored(queue: Pending) -> Pending:
    scored = queue.targets != UNSCORED
    return queue if scored.all() else Pending(*(part[scored] for part in queue))
