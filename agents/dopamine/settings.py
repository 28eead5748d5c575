"""Every constant of `dopamine`."""

from pydantic import Field

from agents.settings import Settings


class DopamineSettings(Settings):
    slots: int = Field(4, ge=1, le=8)
    """How many memory slots there can be, slow and fast by turns. The first two are in use from the start."""
    patience: float = Field(15.0, ge=0, le=1e15)
    """Two more slots are recruited each time that the squared prediction errors have added up to this."""
    value_rate: float = Field(3.8, ge=0, le=100)
    """α: how far a prediction error of 1 moves the chosen action's preference."""
    gate_rate: float = Field(0.8, ge=0, le=100)
    """η: the gates' learning rate. At 0 they are frozen at their initial values."""
    temperature: float = Field(0.05, ge=0, le=100)
    """T: the randomness of choices in training. At 0 the agent always takes the action it prefers."""
    slow_bias: float = Field(-1.0, ge=-20, le=20)
    """The first slow gate's bias. At -1 it starts 27% open."""
    bias_step: float = Field(-0.3, ge=-20, le=20)
    """Added to the bias of each further slow gate."""
    fast_bias: float = Field(2.2, ge=-20, le=20)
    """The fast gates' bias. At 2.2 they start 90% open."""
    gate_decay: float = Field(0.2, ge=0, le=1)
    """λ: how far a prediction error of 1 draws the gates of the stimulus back to their initial values."""
    gate_cost: float = Field(0.04, ge=0, le=1)
    """κ: the cost of opening the first slow gate."""
    novelty_steps: int = Field(1000, ge=1, le=10**15)
    """N: a channel that has been absent for this many steps counts as new."""
    novelty_weight: float = Field(5.0, ge=-20, le=20)
    """The first slow gate's weight for a channel that has become new."""
    without_slow: float = Field(0.08, ge=1e-3, le=1e3)
    """The plasticity of a term that leaves out the first slow slot."""
    without_fast: float = Field(0.45, ge=1e-3, le=1e3)
    """The same for the first fast slot."""
    without_spare_slow: float = Field(0.3, ge=1e-3, le=1e3)
    """The same for each recruited slow slot."""
    without_spare_fast: float = Field(0.7, ge=1e-3, le=1e3)
    """The same for each recruited fast slot."""
    crowding: float = Field(3.5, ge=0, le=10)
    """With k lit channels, each slot but the first makes its terms less plastic by k to this power."""
    together: float = Field(1.0, ge=1e-3, le=1e3)
    """The plasticity of a pair of channels."""
    alone: float = Field(0.1, ge=1e-3, le=1e3)
    """The plasticity of a channel's pair with itself."""
    value_decay: float = Field(0.08, ge=0, le=1)
    """μ: how far a prediction error of 1 draws the weights of the active terms back to zero."""
    most_doubt: float = Field(1.0, ge=0, le=100)
    """The most that lasting errors make the agent doubt its feedback. At 0 it always learns in full."""
    tolerance: float = Field(50.0, gt=0, le=1e15)
    """Doubt is at half of that when the recent squared prediction errors add up to this."""
    forgiveness: float = Field(0.0025, ge=0, le=1)
    """The share of that sum which fades on each trial, so that trust returns when errors stop."""
    burst_gain: float = Field(1.0, ge=0, le=100)
    """A factor on positive prediction errors."""
    dip_gain: float = Field(1.0, ge=0, le=100)
    """A factor on negative prediction errors."""
    memory_noise: float = Field(0.0, ge=0, le=10)
    """The standard deviation of the noise that each step adds to every channel of a slot in use."""
    memory_decay: float = Field(0.0, ge=0, le=1)
    """The share of a slot's content that fades on each step."""
    cells: int = Field(262_139, ge=1, le=2**26)
    """The most conjunction cells. If there are more possible terms, several share a cell. Best a prime."""
    span: int = Field(64, ge=1, le=1024)
    """The most channels of the stimulus, or of one slot, that count at a time."""
    terms: int = Field(8192, ge=1, le=2**26)
    """The most terms of memory that count at a time."""
    faintest: float = Field(0.001, ge=1e-9, le=1)
    """A fainter memory is dropped."""
    weakest: float = Field(0.02, ge=1e-9, le=1)
    """With k lit channels, a term that is weaker than k times this is not counted."""
    slightest: float = Field(1e-3, ge=0, le=1)
    """A smaller prediction error changes no weight, which saves time once a task is learned."""
