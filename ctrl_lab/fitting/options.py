"""What a user chooses about a fit."""

from typing import Any

from pydantic import Field

from agents.settings import Settings
from ctrl_envs.checks import MAX_SEED
from ctrl_lab.planning.experiment import Several


class FitOptions(Settings):
    env: str
    """The id whose task the people did. Its curriculum is not used."""
    agent: Several = Field(min_length=1)
    """Agent names, or module:Class for your own."""
    set: dict[str, Any] = Field({})
    """A value holds a setting, the lapse or the temperature fixed. A range such as 0.1..0.9 fits it."""
    shared: bool = False
    """Fit one set of values for all the people, in place of one for each."""
    initial_weights: int = Field(4, ge=1, le=1000)
    """How many networks the probability of a choice is averaged over."""
    simulations: int = Field(4, ge=1, le=1000)
    """How often each person's trials are simulated for the report."""
    seed: int = Field(0, ge=0, le=MAX_SEED // 2)
    """Fixes the initial weights, the optimiser's draws and the simulated choices."""
    jobs: int | None = Field(None, ge=1, le=1024)
    """Worker processes. By default, one for each core."""
