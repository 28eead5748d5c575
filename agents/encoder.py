"""What stands between an observation and a network. It learns nothing."""

import numpy as np

from agents.base import Memory
from ctrl_envs import Layout

BUILT_IN_MEMORY = "built-in memory"  # of the last cue and the previous stimulus


class InputEncoder:
    """Puts the channels in the order cues, slots, all others. Without a layout, they are all one slot."""

    gated = False

    def __init__(self, channels: int, layout: Layout | None = None) -> None:
        cues = layout.indices(layout.cues) if layout else np.arange(0)
        slots = layout.slot_indices if layout else np.arange(channels)[None]
        others = np.delete(np.arange(channels), [*cues, *slots.ravel()])
        self.order = np.concatenate([cues, slots.ravel(), others])
        self._in_order = np.array_equal(self.order, np.arange(channels))
        self.cues, (self.slots, self.vocabulary), self.others = len(cues), slots.shape, len(others)

    @property
    def widths(self) -> list[int]:
        return [self.cues, self.slots * self.vocabulary, self.others]

    def blank_memory(self, count: int) -> Memory:
        return ()

    def __call__(self, observations: np.ndarray, starts: np.ndarray, memory: Memory) -> np.ndarray:
        """Takes observations of shape (rows, steps, channels) and their episode starts. Moves `memory` on."""
        return observations if self._in_order else observations.take(self.order, axis=-1)
