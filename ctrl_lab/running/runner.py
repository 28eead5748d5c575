"""The one runner: it trains, probes and scores every agent the same way."""

import platform
import random
import tempfile
import threading
import time
import traceback
from collections.abc import Sequence
from functools import cache
from importlib.metadata import distributions
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from threadpoolctl import threadpool_limits

from agents.base import Agent
from agents.registry import AGENTS
from ctrl_envs import TaskEnv
from ctrl_envs.clock import NEVER, Clock
from ctrl_lab.planning.conditions import Run
from ctrl_lab.running.evaluation import TestPass
from ctrl_lab.running.exits import Exits
from ctrl_lab.running.options import RunOptions
from ctrl_lab.storage.folder import AGENT_FILE, TRIALS_FILE
from ctrl_lab.storage.records import RunRecord
from ctrl_lab.storage.trial_log import trial_log
lazy from agents.supervised.stack import Stack

PACKAGES = ("ctrl-envs", "gymnasium", "numpy", "numba", "torch", "stable-baselines3", "sb3-contrib")
HINT = (
    "For a Stable-Baselines3 model, subclass agents.sb3.Sb3Agent. For a vector loop of your own, get the "
    "copies from agents.make_vector_env(env, num_envs). docs/add-an-agent.md shows both."
)
# Agents draw from global generators, so a worker's threads must not run side by side.
ONE_AT_A_TIME = threading.RLock()


class Finished(NamedTuple):
    record: dict[str, Any]
    files: dict[str, bytes]


class Failure(NamedTuple):
    error: str


def attempt(runs: Sequence[Run], options: RunOptions) -> list[Finished | Failure]:
    """Train runs that can be a stack. One that fails takes no other with it."""
    try:
        with ONE_AT_A_TIME, threadpool_limits(1):
            _train(active := [ActiveRun(run, options) for run in runs])
            return [Finished(one.record(), one.files()) for one in active]
    except Exception, SystemExit:
        error = traceback.format_exc()
    return [Failure(error)] if len(runs) == 1 else [attempt([run], options)[0] for run in runs]


def _train(runs: list[ActiveRun]) -> None:
    condition, team, done = runs[0].condition, Team(runs), 0
    for probe, following in pairwise([*condition.probe_trials, NEVER]):
        while team.runs and done < probe:
            stride_end = (done // condition.stride + 1) * condition.stride
            goal = min(probe, stride_end, *(run.next_exit() for run in team.runs))
            team.train(done, goal)
            done = goal
            # Not at other runs' exits, or a run would depend on its stack.
            if done == stride_end and (finished := [run for run in team.runs if run.finished]):
                team.close()
                for run in finished:
                    run.test(done)
                team = Team([run for run in team.runs if run not in finished])
        for run, responses in zip(team.runs, team.responses(), strict=True):
            if run.clock.trials < following:  # one step of many copies may pass several early probes
                run.test(probe, responses)
    team.close()


class Team:
    """The runs of a job that are still going. Two or more are a stack."""

    def __init__(self, runs: list[ActiveRun]) -> None:
        self.runs, self.stack = runs, Stack([run.agent for run in runs]) if len(runs) > 1 else None
        episodes: list[Any] = [run.test_pass(0).episodes for run in runs if self.stack]
        in_bulk = all(own is not None for own in episodes)
        self._predictor = self.stack.predictor(episodes) if self.stack and in_bulk else None

    def responses(self) -> list[tuple[np.ndarray, ...]]:
        """Each run's test responses from one pass of the stack, or none if each run has to be asked."""
        return list(zip(*self._predictor(), strict=True)) if self._predictor else [()] * len(self.runs)

    def train(self, done: int, goal: int) -> None:
        began = time.perf_counter()
        if self.stack:
            self.stack.learn(goal - done)
        else:
            self.runs[0].train(goal)
        seconds = (time.perf_counter() - began) / len(self.runs)
        for run in self.runs:
            run.seconds += seconds
            run.note_exits(goal)

    def close(self) -> None:
        if self.stack:
            self.stack.close()


class ActiveRun:
    """One run under way."""

    def __init__(self, run: Run, options: RunOptions) -> None:
        (condition, seed), self.options = run, options
        self.condition, self.seed, self.seconds = condition, seed, 0.0
        self.probe_trials: list[int] = []
        self.counts: list[np.ndarray] = []
        self.type_counts: list[np.ndarray] = []
        self.settled_counts: list[np.ndarray] = []
        self.tracks: dict[str, list[float]] = {}
        if condition.record.agent not in AGENTS or condition.env.customised:
            _seed_global_generators(seed)
        env = condition.env.make()
        self.core = cast(TaskEnv, env.unwrapped)
        self.core.log |= options.log_trials or condition.observer.needs_log
        self.core.reset(seed=seed)  # the same trials, also for an agent that never seeds its environment
        self.exits = Exits(self.core.paradigm, condition.trials, condition.stride < condition.trials)
        self.follows_exits = condition.probes > 0 and self.exits.possible
        self.agent = condition.agent(env, seed=seed, **condition.settings)
        if isinstance(self.agent, Agent):
            self.agent.budget = condition.trials
        self._tests: dict[bool, TestPass] = {}

    @property
    def clock(self) -> Clock:
        return self.core.clock

    def test_pass(self, trial: int) -> TestPass:
        """Under the rule of that trial. Wrappers may keep state, so each test through them starts afresh."""
        reverse = self.clock.reversed_at(trial)
        if reverse not in self._tests or not self._tests[reverse].in_bulk:
            self._tests[reverse] = TestPass(self.condition.env.make("test"), self.seed, reverse)
        return self._tests[reverse]

    def train(self, goal: int) -> None:
        """The environment's own count decides, so that no agent can gain trials or lose its place."""
        while (before := self.clock.trials) < goal:
            # A Stable-Baselines3 agent takes what it has overrun off the next call by itself.
            self.agent.learn(trials := goal - getattr(self.agent, "asked", before))
            clock = self.clock
            if clock.trials <= before:
                raise RuntimeError(
                    f"learn({trials}) took the environment from trial {before} to {clock.trials}. "
                    f"It must step the environment that it was given, and seed it only once. {HINT}"
                )
            per_step = self.agent.cursor.trials_per_step if isinstance(self.agent, Agent) else 1
            if clock.trials >= goal + max(clock.copies, 1) * max(per_step, 1):
                raise RuntimeError(f"learn({trials}) took {clock.trials - before} trials. {HINT}")

    def next_exit(self) -> int:
        """The first trial at which training may leave a context."""
        return self.clock.trials + self.clock.certain() if self.follows_exits else self.condition.trials

    def note_exits(self, trial: int) -> None:
        if self.follows_exits:
            self.exits.note(
                self.clock, lambda: (test := self.test_pass(trial)).by_context(test.answers(self.agent))
            )

    def test(self, trial: int, responses: Sequence[np.ndarray] = ()) -> None:
        """A stack gives the responses of the agent, and of its settled twin. Otherwise they are asked for."""
        self.probe_trials.append(trial)
        test = self.test_pass(trial)
        if responses:
            self.answers, *settled = map(test.answers_from, responses)
        else:
            twin = self.agent.settled() if isinstance(self.agent, Agent) else None
            self.answers = test.answers(self.agent)
            settled = [] if twin is None else [self.test_pass(trial).answers(twin)]
        self.counts.append(test.by_context(self.answers))
        self.type_counts.append(test.by_type(self.answers).sum(axis=1))
        self.settled_counts += map(test.by_context, settled)
        for name, value in self.condition.observer.each_probe(self.agent).items():
            self.tracks.setdefault(name, []).append(value)

    @property
    def finished(self) -> bool:
        reached = self.condition.stop_at_criterion and self.clock.trials_to_criterion is not None
        return reached or self.condition.observer.done(self.agent)

    def record(self) -> dict[str, Any]:
        clock, test = self.clock, self.test_pass(self.probe_trials[-1])
        return RunRecord(
            condition=self.condition.record,
            seed=self.seed,
            trials=clock.trials,
            trials_to_criterion=clock.trials_to_criterion,
            seconds=self.seconds,
            visits=clock.visits,
            probe_trials=np.array(self.probe_trials),
            counts=np.array(self.counts),
            settled_counts=np.array(self.settled_counts) if self.settled_counts else None,
            after_phases=self.exits.after_phases,
            when_left=self.exits.when_left,
            by_switch=test.by_switch(self.answers).sum(axis=1),
            by_type=dict(zip(test.type_names, self.type_counts[-1], strict=True)),
            type_counts=np.array(self.type_counts),
            tracks=self.tracks,
            extras=self.condition.observer.at_end(self.agent),
            versions=_versions(),
        ).to_json()

    def files(self) -> dict[str, bytes]:
        files = {}
        if self.options.log_trials:
            files[TRIALS_FILE] = trial_log(self.clock)
        if self.options.save_agents:
            with tempfile.TemporaryDirectory() as folder:
                self.agent.save(Path(folder) / AGENT_FILE)
                files[AGENT_FILE] = (Path(folder) / AGENT_FILE).read_bytes()
        return files


def _seed_global_generators(seed: int) -> None:
    """A user's agent may draw from them, as PyTorch's layers do."""
    import torch
    import tqdm.rich  # noqa: F401 (Stable-Baselines3 loads it, and loading it draws from `random`)

    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    torch.manual_seed(seed)


@cache
def _versions() -> dict[str, str]:
    """A clone that is not installed has no version of its own."""
    found = {package: one.version for package in PACKAGES for one in islice(distributions(name=package), 1)}
    return {"python": platform.python_version()} | found
