"""The agent's state: what it has learned, what it holds at this moment, and the sizes of both."""

from collections import namedtuple
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.experimental import structref

from agents.dopamine.settings import DopamineSettings

SLOW, FAST = 0, 1  # the first two slots, and every slot's number modulo 2
ROOT, PAIR = -1, -2  # the parent of a term of the stimulus alone, and of a pair
MOST_WEIGHTS = 2**27  # 537 MB

Parameters: Any = namedtuple("Parameters", list(DopamineSettings.model_fields))  # type: ignore[misc]
"""The settings, in a form that compiled code takes."""


class Synapses(NamedTuple):
    """What lasts from one episode to the next."""

    weights: np.ndarray  # [cell, action]
    gate_weights: np.ndarray  # [slot, channel]
    age: np.ndarray  # [channel]: steps since it was first shown; 0 while it is new
    absence: np.ndarray  # [channel]: steps since it was last shown
    frustration: np.ndarray  # [1]: the sum of all squared prediction errors
    recent_errors: np.ndarray  # [1]: the same sum, with old errors fading


class Terms(NamedTuple):
    """The conjunctions that are active on a step. Each extends an earlier one by a channel of one slot."""

    cell: np.ndarray
    activity: np.ndarray
    plasticity: np.ndarray
    parent: np.ndarray
    slot: np.ndarray  # for a pair, its first channel
    channel: np.ndarray
    worth: np.ndarray  # the derivative of the margin in the term's activity
    used: np.ndarray  # [1]: how many there are


class Activity(NamedTuple):
    """What lasts for an episode (the first three) or for a step (the rest)."""

    slots: np.ndarray  # [slot, channel]
    traces: np.ndarray  # [slot, place, channel of the gate weight]
    traced: np.ndarray  # [slot, place]: the channel whose memory a trace is about
    stimulus: np.ndarray  # [channel + 1]: the last cell stands for a blank screen
    percept: np.ndarray  # [channel]
    attended: np.ndarray  # [place]: channels, strongest first
    associability: np.ndarray  # [channel + 1]
    gates: np.ndarray  # [slot]
    preferences: np.ndarray  # [action]
    credit: np.ndarray  # [action]
    feedback: np.ndarray  # [slot, channel]


def initial_synapses(settings: DopamineSettings, channels: int, actions: int) -> Synapses:
    """All zeros: no channel and no action starts out different from another."""
    cells = min(settings.cells, channels**2 + (channels + 1) ** (settings.slots + 1))
    if actions < 2:
        raise ValueError(f"dopamine needs at least 2 actions to choose from, not {actions}.")
    if actions * cells > MOST_WEIGHTS:
        raise ValueError(
            f"dopamine allows {MOST_WEIGHTS:,} weights, and {cells:,} cells with {actions:,} actions need "
            f"{actions * cells:,}. Set cells lower."
        )
    age, absence = np.zeros((2, channels), np.int64)
    weights = np.zeros((cells, actions), np.float32)
    return Synapses(weights, np.zeros((settings.slots, channels)), age, absence, np.zeros(1), np.zeros(1))


def initial_activity(settings: DopamineSettings, channels: int, actions: int) -> Activity:
    slots, places = settings.slots, min(settings.span, channels)
    return Activity(
        slots=np.zeros((slots, channels)),
        traces=np.zeros((slots, places, channels)),
        traced=np.tile(np.arange(places), (slots, 1)),
        stimulus=np.zeros(channels + 1),
        percept=np.zeros(channels),
        attended=np.zeros(min(settings.span, channels + 1), np.int64),
        associability=np.ones(channels + 1),
        gates=np.zeros(slots),
        preferences=np.zeros(actions),
        credit=np.zeros(actions),
        feedback=np.zeros((slots, channels)),
    )


def room_for_terms(settings: DopamineSettings, channels: int) -> Terms:
    size = settings.terms + (min(settings.span, channels) + 2) ** 2 // 2  # with the stimulus and its pairs
    cell, parent, slot, channel = np.zeros((4, size), np.int64)
    activity, plasticity, worth = np.zeros((3, size))
    return Terms(cell, activity, plasticity, parent, slot, channel, worth, np.zeros(1, np.int64))


class Circuit(structref.StructRefProxy):
    """All of the above behind one pointer. It shares the arrays that it was made from.

    Compiled code takes it in a fraction of the time that it needs to unpack the tuples at every step.
    """

    parameters: Any
    synapses: Synapses
    activity: Activity
    terms: Terms
    rng: np.random.Generator


class CircuitType(types.StructRef):
    """numba's name for `Circuit`."""


structref.register(CircuitType)
structref.define_proxy(Circuit, CircuitType, ["parameters", "synapses", "activity", "terms", "rng"])
