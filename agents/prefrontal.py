"""The prefrontal layer of Russin et al. 2022: it turns cues into a control signal, and learns nothing."""

import numpy as np
from pydantic import Field

from agents.base import Memory, Settings
from agents.compiling import compiled
from agents.encoder import BUILT_IN_MEMORY, InputEncoder
from ctrl_envs import Layout


class ControlSettings(Settings):
    maintenance: float = Field(0.0, ge=0, le=1)
    """λ: an old control signal falls by 1 − λ a step."""
    strength: float = Field(1.0, ge=0, le=1)
    """γ: the size of the control signal that a cue gives."""
    hold_cue: bool | None = None
    """Whether the last cue stays in force until the next. By default, on tasks with a sequential layout."""


@compiled
def control_signal(cue: float, strength: float) -> float:
    """Equation 6, for the group of hidden units that belongs to one cue."""
    return cue * strength


@compiled
def maintain(state: float, signal: float, maintenance: float) -> float:
    """Equation 7."""
    carried = min(max(state - (1 - maintenance), 0.0), 1.0)
    return min(max(signal + carried, 0.0), 1.0)


@compiled
def _follow_cues(
    cues: np.ndarray,
    starts: np.ndarray,
    held: np.ndarray,
    state: np.ndarray,
    maintenance: float,
    strength: float,
    hold: bool,
) -> np.ndarray:
    control = np.empty(cues.shape, np.float32)
    for row in range(cues.shape[0]):
        for step in range(cues.shape[1]):
            replace = starts[row, step] or not hold
            for cue in range(cues.shape[2]):
                replace |= cues[row, step, cue] > 0
            for cue in range(cues.shape[2]):
                if replace:
                    held[row, cue] = cues[row, step, cue]
                before = 0.0 if starts[row, step] else state[row, cue]
                state[row, cue] = maintain(before, control_signal(held[row, cue], strength), maintenance)
                control[row, step, cue] = state[row, cue]
    return control


class Prefrontal(InputEncoder):
    """Gives the control signal in place of the cues.

    Where stimuli come one at a time, it also keeps the previous one, ahead of the current one.
    """

    gated = True
    gives = ("cue channels", BUILT_IN_MEMORY)

    def __init__(self, layout: Layout | None, settings: ControlSettings) -> None:
        if layout is None:
            raise ValueError(
                "a gated agent needs to know the cues, and no layout fits these observations. Give the "
                "environment, or the wrapper that moves its channels or changes their number, a `layout` "
                "(a ctrl_envs.Layout)."
            )
        super().__init__(len(layout.channels), layout)
        self.maintenance, self.strength = settings.maintenance, settings.strength
        self.hold_cue = layout.sequential if settings.hold_cue is None else settings.hold_cue
        self._kept = 0  # channels of the previous stimulus
        if layout.sequential:
            self._kept = len(self.order) - self.cues
            self.slots, self.others = 2 * self.slots, 2 * self.others

    def blank_memory(self, count: int) -> Memory:
        """The cue in force, the control state and the previous stimulus."""
        return *np.zeros((2, count, self.cues)), np.zeros((count, self._kept), np.float32)

    def __call__(self, observations: np.ndarray, starts: np.ndarray, memory: Memory) -> np.ndarray:
        inputs, (held, state, last) = super().__call__(observations, starts, memory), memory
        cues, stimuli = np.ascontiguousarray(inputs[..., : self.cues]), inputs[..., self.cues :]
        control = _follow_cues(cues, starts, held, state, self.maintenance, self.strength, self.hold_cue)
        if not self._kept:
            return np.concatenate([control, stimuli], axis=-1)
        previous = np.concatenate([last[:, None], stimuli[:, :-1]], axis=1) * ~starts[..., None]
        last[:] = stimuli[:, -1]
        end = self.slots // 2 * self.vocabulary
        slots, others = ([one[..., span] for one in (previous, stimuli)] for span in np.s_[:end, end:])
        return np.concatenate([control, *slots, *others], axis=-1)
