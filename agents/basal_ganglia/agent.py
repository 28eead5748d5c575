"""`basal-ganglia` behind the common agent interface: it turns an environment's steps into milliseconds."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from agents.archive import restore
from agents.basal_ganglia.anatomy import Views, circuit_dtype, initialise, layer_views, projection_views
from agents.basal_ganglia.dynamics import PUBLISHED_LOOPS
from agents.basal_ganglia.equations import response_probabilities
from agents.basal_ganglia.kernel import compiled, parameters
from agents.basal_ganglia.recording import Recorder, Recording
from agents.basal_ganglia.settings import BasalGangliaSettings
from agents.base import Agent, Layers, Memory, diverged
from agents.layers import as_layers, draw
from ctrl_envs import Timing
from ctrl_envs.checks import MAX_TRIALS, one_of, whole_number

PATIENCE, PERSISTENT_ERRORS = 1000, 0.25  # a spare loop is recruited at this error rate over so many trials
LONGEST_WINDOW = 10**6  # ms
MOST_SYNAPSES = 10**7
STRUCTURE = {
    *("loops", "prefrontal_striatum_size", "motor_striatum_size"),
    *("initial_weight_low", "initial_weight_high", "initial_inhibition", "motor_lateral"),
}
CELL_STATE = ("potential", "rate", "scaling", "lateral_scaling", "random")  # the rest is derived from these


def _activity(circuit: np.ndarray) -> list[np.ndarray]:
    """Views of the state of every cell."""
    return [circuit[kind][field] for kind in ("input", "prefrontal", "motor") for field in CELL_STATE]


class BasalGanglia(Agent):
    """Prefrontal loops that learn what to hold, and a motor loop that learns what to press."""

    Settings = BasalGangliaSettings
    given = ("scored steps",)
    search: ClassVar = {"dopamine_gain": "1..4", "gating_gain": "1..3"}
    changeable = BasalGangliaSettings.model_fields.keys() - STRUCTURE

    def __init__(self, env: gym.Env, seed: int = 0, **settings: Any) -> None:
        super().__init__(env, seed, **settings)
        self.timing: Timing = getattr(getattr(env.unwrapped, "task", None), "timing", Timing())
        for name, shortest in ("stimulus", 1), ("delay", 1), ("outcome", 0):
            whole_number(getattr(self.timing, name), f"the task's {name} time", shortest, LONGEST_WINDOW)
        self._check_size()
        self._reward, self._outcome_left, self._error_rate = 0.0, 0, 0.0
        self._scored = np.zeros(2, bool)  # whether the last blank step and the last lit one were scored
        self.recruited_at = np.where(np.arange(self.settings.loops) == 0, 0, -1)
        """The trial in which each prefrontal loop was recruited, or -1 if it has not been."""
        self._recorder: Recorder | None = None
        self.circuit = np.zeros((), circuit_dtype(self.channels, self.actions, self.settings))
        initialise(self.circuit, self.rng, self.settings)
        self._parameters = parameters(self.settings)
        self._silence = [values.copy() for values in _activity(self.circuit)]

    def _check_size(self) -> None:
        loops, motor_striatum = self.settings.loops, self.settings.motor_striatum_size
        per_channel = 3 * self.channels + 2 * self.settings.prefrontal_striatum_size + motor_striatum
        per_action = self.actions + 2 * motor_striatum
        if loops * self.channels * per_channel + self.actions * per_action > MOST_SYNAPSES:
            raise ValueError(
                f"{loops} loops for {self.channels} channels and {self.actions} actions would need over "
                f"{MOST_SYNAPSES:,} synapses. Use fewer loops, channels or striatal cells."
            )

    def lesion(self, *pathways: str) -> None:
        """Cut pathways from now on, as the setting `lesions` does from the start."""
        self.change(lesions=(*self.settings.lesions, *pathways))

    def apply_settings(self) -> None:
        self._parameters = parameters(self.settings)

    def choose(self, observation: np.ndarray) -> int:
        recorder = self._recorder
        if recorder:
            recorder.check_room()
            recorder.onset = recorder.time
        self._run(self._show(self.circuit, observation))
        if recorder:
            recorder.response = recorder.time
        self.decision.observation = np.array(observation)
        self.decision.action = int(draw(self._chances(self.circuit), self.rng))
        return self.decision.action

    def reinforce(self, reward: float, scored: bool) -> None:
        if not 0.0 <= reward <= 1.0:
            raise ValueError(
                f"basal-ganglia needs rewards from 0 to 1, not {reward}. Rescale them in a wrapper."
            )
        observation = self.decision.observation
        if self._recorder:
            self._recorder.note_step(observation, self.decision.action, reward, scored)
        self._scored[int(observation.any())] = scored
        if scored:
            self._reward, self._outcome_left = self.settings.full_reward * reward, self.timing.outcome
            self._run(self._aftermath(observation))
            self._recruit_spare_loop(reward)
        self.recruited_at[(self.recruited_at < 0) & (self.circuit["recruited"] > 0)] = self.trials + scored

    def _recruit_spare_loop(self, reward: float) -> None:
        """Not in the paper, which has no more than two loops."""
        self._error_rate += (1 - reward - self._error_rate) / PATIENCE
        if self._error_rate > PERSISTENT_ERRORS and "recruitment" not in self.settings.lesions:
            spare = self.circuit["recruited"][PUBLISHED_LOOPS:]
            spare[: np.count_nonzero(spare) + 1], self._error_rate = 1, 0.0

    def _show(self, circuit: np.ndarray, observation: np.ndarray) -> int:
        """Present an observation, and return how long its step lasts."""
        circuit["input"]["drive"] = observation
        return self.timing.stimulus if observation.any() else self.timing.delay

    def _aftermath(self, observation: np.ndarray) -> int:
        """How long a scored step goes on after its response."""
        if self.timing.outcome_overlaps:
            return 0
        return self.timing.outcome + (0 if observation.any() else self.settings.pause)

    def _run(self, milliseconds: int) -> None:
        """Simulate and learn, stopping where the outcome window ends and where a sample is due."""
        simulate, recorder = compiled(self.circuit.dtype), self._recorder
        while milliseconds:
            span = min(milliseconds, self._outcome_left or milliseconds)
            span = min(span, recorder.until_sample) if recorder else span
            due = self._outcome_left > 0 and not self.settings.baseline_dopamine
            start = self.timing.outcome - self._outcome_left
            simulate(self.circuit, *self._parameters, start, start + span, self._reward, due, True)
            milliseconds, self._outcome_left = milliseconds - span, max(self._outcome_left - span, 0)
            if recorder:
                recorder.advance(span)

    def _chances(self, circuit: np.ndarray) -> np.ndarray:
        rates = circuit["motor"]["rate"][: self.actions]  # the cortex comes first
        if not np.isfinite(rates).all():
            raise diverged(self)
        return response_probabilities(rates.astype(float))

    @property
    def layers(self) -> list[str]:
        """The names that `record` takes."""
        return list(layer_views(self.circuit))

    def record(self, trials: int, layers: str | Sequence[str] | None = None, every: int = 10) -> Recording:
        """Do just what `learn(trials)` does, and return the rates of `layers` (all) every `every` ms."""
        names = [layers] if isinstance(layers, str) else layers or self.layers
        cells = layer_views(self.circuit, "rate")
        chosen = {name: cells[one_of(name, self.layers, "layer")]["rate"] for name in names}
        trials = whole_number(trials, "trials", 1, MAX_TRIALS)
        recorder = Recorder(chosen, whole_number(every, "every", 1, LONGEST_WINDOW))
        self._recorder = recorder
        try:
            self.learn(trials)
        finally:
            self._recorder = None
        return recorder.finish()

    def blank_memory(self, count: int) -> Memory:
        return tuple(np.repeat(values[None], count, axis=0) for values in self._silence)

    def preferences(self, steps: np.ndarray, memory: Memory) -> tuple[np.ndarray, Memory]:
        """The motor cortex gives the probabilities themselves."""
        chances = [
            list(map(self._chances, self._at_responses(step, memory))) for step in steps.swapaxes(0, 1)
        ]
        return np.swapaxes(chances, 0, 1), memory

    def choice_rule(self, preferences: np.ndarray) -> np.ndarray:
        return preferences

    def _at_responses(self, observations: np.ndarray, memory: Memory) -> Iterator[np.ndarray]:
        """For each row, the circuit at the moment of its response.

        Steps last as in training. One counts as scored if the last like it, blank or lit, was.
        """
        circuit = self.circuit.copy()
        activity = list(zip(_activity(circuit), memory, strict=True))
        simulate = partial(compiled(circuit.dtype), circuit, *self._parameters)
        for row, observation in enumerate(observations):
            for values, remembered in activity:
                values[:] = remembered[row]
            simulate(0, self._show(circuit, observation), 0.0, False, False)
            yield circuit
            if self._scored[int(observation.any())]:
                simulate(0, self._aftermath(observation), 0.0, False, False)
            for values, remembered in activity:
                remembered[row] = values

    def read_layers(self, steps: np.ndarray, memory: Memory) -> Layers:
        """The rates at the moment of each response."""
        rows = [
            [fields["rate"].flatten() for fields in layer_views(circuit, "rate").values()]
            for step in steps.swapaxes(0, 1)
            for circuit in self._at_responses(step, memory)
        ]
        layers = as_layers(self.layers, rows, steps.swapaxes(0, 1))
        return {name: rates.swapaxes(0, 1) for name, rates in layers.items()}

    def _saved(self) -> Views:
        return layer_views(self.circuit, *CELL_STATE) | projection_views(self.circuit)

    def state_dict(self) -> dict[str, Any]:
        """Layers and projections by name. Weights are indexed [loop if prefrontal, source, target]."""
        state = {
            name: {field: values.copy() for field, values in fields.items()}
            for name, fields in self._saved().items()
        }
        outcome = {"reward": self._reward, "milliseconds_left": self._outcome_left}
        return state | {
            "recruited_at": self.recruited_at.copy(),
            "scored": self._scored.copy(),
            "error_rate": self._error_rate,
            "outcome": outcome,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, fields in self._saved().items():
            restore(fields, state[name])
        self.recruited_at[:], self._scored[:] = state["recruited_at"], state["scored"]
        self.circuit["recruited"][:] = self.recruited_at >= 0
        self._reward, self._error_rate = float(state["outcome"]["reward"]), float(state["error_rate"])
        self._outcome_left = int(state["outcome"]["milliseconds_left"])
