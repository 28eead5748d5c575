"""An agent as a model of a person: its logits on their trials, and the responses that follow from those."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from agents.layers import softmax
from agents.registry import name_of
from ctrl_envs import Task
from ctrl_lab.fitting import race
from ctrl_lab.fitting.cells import MISSED
from ctrl_lab.fitting.optimise import Values
from ctrl_lab.fitting.people import Person
from ctrl_lab.planning.conditions import Condition
from ctrl_lab.planning.environments import EnvFactory
from ctrl_lab.tuning.space import Space
lazy from agents.supervised.stack import Stack, learn_together, stackable

INSTRUCTED = "instructed"
RACE = {race.PREFIX + name: usual for name, usual in race.RANGES._asdict().items()}
RULE = {"lapse": "0.0..0.5", "temperature": 1.0} | RACE
"""The settings that turn logits into responses, which every agent has."""
STACK, CERTAIN = 64, 1e6  # runs, and a logit

type Run = tuple[Values, int]  # settings with a seed


class Led(NamedTuple):
    logits: np.ndarray  # [run, row, action]
    errors: np.ndarray  # [run, row]: the prediction errors that the agent noted, or NaN


@dataclass(frozen=True, eq=False)
class Model:
    env: EnvFactory
    agent: type
    fixed: Values
    held: Values
    """The agent's settings that are held at a value, and those of the rule."""
    space: Space
    race_space: Space
    """The settings that are fitted to choices, and those that are then fitted to times."""
    practice: int = 0

    @property
    def name(self) -> str:
        return name_of(self.agent)

    @property
    def task(self) -> Task:
        return self.env.paradigm.task

    @cached_property
    def condition(self) -> Condition:
        return Condition(self.env, self.agent, self.fixed)

    @cached_property
    def _env(self) -> gym.Env:
        return self.env.make()

    def _agent(self, values: Values, seed: int) -> Any:
        env = self.env.make() if self.practice and self.condition.stacks else self._env
        return self.agent(env, seed=seed, **self.fixed | own_settings(values))

    def lead(self, person: Person, runs: Sequence[Run], nudges: np.ndarray) -> Led:
        """`nudges` is as for `Agent.lead`, with a row for each of the person's trials."""
        at_steps = np.full((len(person.steps.targets), nudges.shape[1]), np.nan)
        at_steps[person.rows] = np.where(person.choices[:, None] == MISSED, np.nan, nudges)
        logits, errors = np.empty((len(runs), *at_steps.shape)), np.full((len(runs), len(at_steps)), np.nan)
        for batch in batched(enumerate(runs), STACK if self.condition.stacks else 1, strict=False):
            place_of = {self._agent(*run): place for place, run in batch}
            for group in stackable(list(place_of)) if len(batch) > 1 else [list(place_of)]:
                own, agent = [place_of[one] for one in group], group[0]
                try:
                    if len(group) > 1:
                        if self.practice:
                            learn_together(group, self.practice)
                        logits[own] = Stack(group).lead(person.steps)
                        continue
                    if self.practice:
                        agent.learn(self.practice)
                    logits[own] = agent.lead(person.steps, at_steps)
                    errors[own] = agent.prediction_errors if len(agent.prediction_errors) else np.nan
                except FloatingPointError:
                    logits[own] = np.nan
        return Led(logits[:, person.rows], errors[:, person.rows])

    def held_to(self, person: Person, runs: Sequence[Run], choices: np.ndarray | None = None) -> Led:
        choices = person.choices if choices is None else choices
        chosen = choices[:, None] == np.arange(len(self.task.actions))
        return self.lead(person, runs, np.where(chosen, np.inf, 0))

    def probabilities(self, logits: np.ndarray, values: Values) -> np.ndarray:
        """Of each action on each row, averaged over the networks along the first axis."""
        lapse, temperature = ((self.held | values)[name] for name in ("lapse", "temperature"))
        return lapse / logits.shape[-1] + (1 - lapse) * softmax(logits / temperature).mean(axis=0)

    def simulate(
        self, person: Person, values: Values, seed: int, timed: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """A response and a time on each row. Trials that the person missed stay missed.

        In a task that reacts, the stimuli follow from the person's choices, so the agent stays held to those.
        """
        values, missed = self.held | values, person.choices == MISSED
        choices, times = (self._race if timed else self._choose)(person, values, seed)
        return np.where(missed, MISSED, choices), np.where(missed, np.nan, times)

    def _choose(self, person: Person, values: Values, seed: int) -> tuple[np.ndarray, Any]:
        rng, shape, runs = _noise(seed), (len(person.rows), len(self.task.actions)), [(values, seed)]
        lapses = rng.random((shape[0], 1)) < values["lapse"]
        # Gumbel noise turns the highest logit into a draw from the softmax, and a lapse drowns the logits.
        noise = rng.gumbel(size=shape) * np.where(lapses, 1e12, values["temperature"])
        led = self.held_to(person, runs) if self.task.reacts else self.lead(person, runs, noise)
        return (self.finite(led).logits[0] + noise).argmax(axis=-1), np.nan

    def _race(self, person: Person, values: Values, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The agent is held to the race's choices until the race, with the same noise, makes them again.

        A choice depends on earlier ones alone, so each pass settles at least one more.
        """
        held, missed = person.choices, person.choices == MISSED
        for _ in range(len(held) + 1):
            logits = self.finite(self.held_to(person, [(values, seed)], held)).logits
            choices, times = race.run(
                race.Race.among(values), self.probabilities(logits, values), _noise(seed)
            )
            if self.task.reacts or ((choices == held) | missed).all():
                break
            held = choices
        return choices, times

    def finite(self, led: Led) -> Led:
        if np.isnan(led.logits).any():
            raise FloatingPointError(f"{self.name} diverged at these settings. Try a lower learning rate.")
        return led


class Instructed(Model):
    """The baseline: someone who knows the target, and has only a lapse rate."""

    @property
    def name(self) -> str:
        return INSTRUCTED

    def lead(self, person: Person, runs: Sequence[Run], nudges: np.ndarray) -> Led:
        logits = CERTAIN * (person.table["target"].to_numpy()[:, None] == np.arange(nudges.shape[1]))
        return Led(np.tile(logits, (len(runs), 1, 1)), np.full((len(runs), len(logits)), np.nan))


def own_settings(values: Values) -> Values:
    return {name: value for name, value in values.items() if name not in RULE}


def _noise(seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, 1])
