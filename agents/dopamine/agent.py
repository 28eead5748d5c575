"""`dopamine` behind the common agent interface."""

import random
from typing import Any, ClassVar, NamedTuple, cast

import gymnasium as gym
import numba
import numpy as np

from agents.archive import restore
from agents.base import Agent, Layers, Memory
from agents.dopamine import equations
from agents.dopamine.network import (
    Activity,
    Circuit,
    Parameters,
    initial_activity,
    initial_synapses,
    room_for_terms,
)
from agents.dopamine.settings import DopamineSettings
from agents.layers import as_layers, greedy, softmax
from ctrl_envs.checks import whole_number

MOST_RECORDED = 10**7  # trials × channels


class Recording(NamedTuple):
    """What happened on each step. Even slots are slow and odd ones fast. One not in use is all zeros."""

    observations: np.ndarray  # [step, channel]
    actions: np.ndarray  # [step]
    rewards: np.ndarray  # [step]
    scored: np.ndarray  # [step]
    gates: np.ndarray  # [step, slot]: how far each gate opened for this step's stimulus
    memory: np.ndarray  # [step, slot, channel]: what each slot holds at the end of the step
    prediction_errors: np.ndarray  # [step]: 0 where the step was not scored


class Dopamine(Agent):
    """Gated memory slots, eligibility traces and one prediction error a trial. See docs/dopamine.md."""

    Settings = DopamineSettings
    given = ("scored steps",)
    search: ClassVar = {"value_rate": "1..10", "gate_rate": "0.2..2", "together": "0.1..3"}
    fitted: ClassVar = {"value_rate": "0.3..8"}
    changeable = DopamineSettings.model_fields.keys() - {"slots", "cells", "span"}

    def __init__(self, env: gym.Env, seed: int = 0, **settings: Any) -> None:
        super().__init__(env, seed, **settings)
        self.synapses = initial_synapses(self.settings, self.channels, self.actions)
        self.state = initial_activity(self.settings, self.channels, self.actions)
        self._random = random.Random(int(self.rng.integers(2**63)))  # far quicker than numpy for one number
        self._recorded: list[tuple] | None = None
        self._connect()

    def _circuit_with(self, activity: Activity, rng: np.random.Generator) -> Circuit:
        parameters = Parameters(**self.settings.model_dump(include=set(Parameters._fields)))
        terms = room_for_terms(self.settings, self.channels)
        return equations.connect(parameters, self.synapses, activity, terms, rng)

    def _connect(self) -> None:
        self._circuit, self._observation = self._circuit_with(self.state, self.rng), self.state.stimulus[:-1]
        # predict has activity of its own, so that a probe leaves training untouched.
        self._probed = initial_activity(self.settings, self.channels, self.actions)
        self._probe = self._circuit_with(self._probed, self.predict_rng)
        # Calling the machine code directly spares numba's look-up of types, which is half of a step's time.
        circuit = numba.typeof(self._circuit)
        self._respond = cast(Any, equations.respond).compile((circuit, numba.float64))
        self._conclude = cast(Any, equations.conclude).compile(
            (circuit, numba.int64, numba.float64, numba.boolean)
        )

    def apply_settings(self) -> None:
        self._connect()

    def __getstate__(self) -> dict[str, Any]:
        """A copy must not point at this agent's arrays, so it makes its own connections."""
        connections = ("_circuit", "_observation", "_probe", "_probed", "_respond", "_conclude")
        return {name: value for name, value in vars(self).items() if name not in connections}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._connect()

    def start_episode(self) -> None:
        self.state.slots[:] = 0

    def choose(self, observation: np.ndarray) -> int:
        self._observation[...] = observation
        self.decision.preferences = self.state.preferences
        self.decision.action = self._respond(self._circuit, self._random.random())
        return self.decision.action

    def reinforce(self, reward: float, scored: bool) -> None:
        if not 0.0 <= reward <= 1.0:
            raise ValueError(f"dopamine needs rewards from 0 to 1, not {reward}. Rescale them in a wrapper.")
        error = self.decision.prediction_error = self._conclude(
            self._circuit, self.decision.action, reward, scored
        )
        if self._recorded is not None:
            gates, memory = self.state.gates.copy(), self.state.slots.copy()
            self._recorded.append(
                (self._observation.copy(), self.decision.action, reward, scored, gates, memory, error)
            )

    def record(self, trials: int) -> Recording:
        """Do just what `learn(trials)` does, and return each step's gates, memory and prediction error."""
        steps: list[tuple] = []
        self._recorded = steps
        try:
            self.learn(whole_number(trials, "trials", 1, MOST_RECORDED // self.channels))
        finally:
            self._recorded = None
        return Recording(*map(np.array, zip(*steps, strict=True)))

    def blank_memory(self, count: int) -> Memory:
        return (np.zeros((count, *self.state.slots.shape)),)

    def preferences(self, steps: np.ndarray, memory: Memory) -> tuple[np.ndarray, Memory]:
        if steps.shape[-1] != self.channels:  # compiled code checks no bounds
            raise ValueError(f"expected observations of {self.channels} channels, not {steps.shape[-1]}.")
        return equations.follow(self._probe, steps, memory[0]), memory

    def choice_rule(self, preferences: np.ndarray) -> np.ndarray:
        temperature = self.settings.temperature
        return softmax(preferences / temperature) if temperature else greedy(preferences)

    def read_layers(self, steps: np.ndarray, memory: Memory) -> Layers:
        """`slots` is what they hold at the end of the step, one slot after another."""
        rows = []
        for episode, slots in zip(steps, memory[0][:, None], strict=True):
            for observation in episode:
                preferences, _ = self.preferences(observation[None, None], (slots,))
                rows.append([slots.flatten(), self._probed.gates.copy(), preferences])
        return as_layers(("slots", "gates", "preferences"), rows, steps)

    def _arrays(self) -> dict[str, np.ndarray]:
        return self.synapses._asdict() | {
            name: getattr(self.state, name) for name in ("slots", "traces", "traced")
        }

    def state_dict(self) -> dict[str, Any]:
        arrays = {name: array.copy() for name, array in self._arrays().items()}
        return {**arrays, "random_state": np.array(self._random.getstate()[1], np.uint32)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if not np.isin(state["traced"], range(self.channels)).all():  # compiled code checks no bounds
            raise ValueError(f"a saved trace is about none of the agent's {self.channels} channels.")
        restore(self._arrays(), state)
        self._random.setstate((random.Random.VERSION, tuple(state["random_state"].tolist()), None))
