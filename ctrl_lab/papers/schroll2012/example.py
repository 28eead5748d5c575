"""Recordings of one network. Its training is played again from its seed, as the runner does not record."""

import copy
from typing import Any

import numpy as np

from agents.registry import name_of
from ctrl_envs import TaskEnv
from ctrl_envs.tasks.one_two_ax import A

EARLY = 20  # trials into the full task
SEQUENCE_STEPS, SEARCHED = 14, 100
UPDATE_STEPS = 4
SAMPLE = 10  # ms
OUTCOME = 100  # ms after a response, when dopamine has settled
LOOP_LAYERS = ("cortex", "subthalamic", "external_pallidum", "striatum", "pallidum", "thalamus")


def of(agent: Any) -> dict[str, Any]:
    paradigm, starts = agent.env.paradigm, [visit.start for visit in agent.env.clock.visits]

    def newborn() -> Any:
        env = TaskEnv(paradigm.task, paradigm.curriculum)
        return type(agent)(env, agent.seed, **dict(agent.settings))

    rate_coded = name_of(type(agent)) == "basal-ganglia"
    moments = {"early": newborn().learn(starts[-1] + EARLY), "trained": copy.deepcopy(agent)}
    found = {name: (_loops if rate_coded else _slots)(network) for name, network in moments.items()}
    if rate_coded:
        found["update"] = _update(copy.deepcopy(agent))
        found["training"] = _dopamine(newborn(), agent.trials) | {"starts": starts}
    return found


def _slots(agent: Any) -> dict[str, Any]:
    record = agent.record(SEARCHED)
    steps = _sequence(record)
    signals = {"gates": record.gates, "memory": record.memory, "error": record.prediction_errors}
    return _steps(record, steps) | {name: _short(values[steps]) for name, values in signals.items()}


def _loops(agent: Any) -> dict[str, Any]:
    record = agent.record(SEARCHED, every=SAMPLE)
    steps = _sequence(record)
    rates = _during(record, steps)
    return _steps(record, steps) | {
        "gates": rates["prefrontal.thalamus"].max(axis=-1),
        "memory": rates["prefrontal.cortex"],
        "error": rates["motor.dopamine"][:, 0] - 0.5,
    }


def _update(agent: Any) -> dict[str, Any]:
    """Every layer from the step before the digit first changes."""
    record = agent.record(SEARCHED, every=SAMPLE)
    shown = record.observations.argmax(axis=1)
    digits = np.flatnonzero((shown < A) & record.observations.any(axis=1))
    change = digits[1:][np.diff(shown[digits]) != 0][0]
    steps = slice(change - 1, change - 1 + UPDATE_STEPS)
    rates = _during(record, steps)
    return _steps(record, steps) | {layer: rates[f"prefrontal.{layer}"] for layer in LOOP_LAYERS}


def _dopamine(agent: Any, trials: int) -> dict[str, Any]:
    layers = ["prefrontal.dopamine", "motor.dopamine"]
    record = agent.record(trials, layers, every=OUTCOME)
    times = record.responses[record.scored] + OUTCOME
    levels = np.hstack([record.at(layer, times).reshape(trials, -1) for layer in layers])
    return {"levels": _short(levels), "recruited_at": agent.recruited_at[1]}


def _sequence(record: Any) -> slice:
    """The first stretch from a digit on with both digits and two right presses, or as near as there is."""
    digits = record.observations[:, :A]

    def variety(steps: slice) -> tuple[bool, int]:
        return digits[steps].any(axis=0).all(), min(record.actions[steps].sum(), 2)

    starts = np.flatnonzero(digits[: -SEQUENCE_STEPS - 1].any(axis=1))
    return max((slice(start, start + SEQUENCE_STEPS) for start in starts), key=variety)


def _steps(record: Any, steps: slice) -> dict[str, Any]:
    seen = record.observations[steps]
    return {
        "shown": np.where(seen.any(axis=1), seen.argmax(axis=1), -1),
        "actions": record.actions[steps],
        "wrong": (record.scored & (record.rewards == 0))[steps],
    }


def _during(record: Any, steps: slice) -> dict[str, np.ndarray]:
    samples = slice(record.onsets[steps.start] // SAMPLE, record.onsets[steps.stop] // SAMPLE)
    return {layer: _short(rates[samples]) for layer, rates in record.rates.items()}


def _short(values: np.ndarray) -> np.ndarray:
    return values.astype(float).round(3)
