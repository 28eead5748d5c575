"""What a user chooses about a fit."""

from typing import Any

from pydantic import Field

from agents.settings import Settings
from ctrl_envs.checks import MAX_SEED, MAX_TRIALS
from ctrl_lab.planning.experiment import Several


class FitOptions(Settings):
    env: str
    """The id whose task the people did. Its curriculum is used only for practice."""
    agent: Several = Field(min_length=1)
    """Agent names, or module:Class for your own."""
    set: dict[str, Any] = Field({})
    """A value holds a setting fixed. A range such as 0.1..0.9 fits it."""
    practice: int = Field(0, ge=0, le=MAX_TRIALS)
    """The trials of the id on which each agent first trains. Use it where people were told the rule."""
    no_key: str | int | None = None
    """The action that an empty response stands for, as in a go/no-go task."""
    effort: int = Field(1, ge=1, le=64)
    """A factor on the search's number of samples and of starts."""
    shared: bool = False
    """Fit one set of values for all the people, in place of one for each."""
    initial_weights: int = Field(4, ge=1, le=1000)
    """How many networks the probability of a choice is averaged over."""
    simulations: int = Field(4, ge=1, le=1000)
    """How often each person's trials are simulated for the report."""
    seed: int = Field(0, ge=0, le=MAX_SEED // 2)
    """Fixes the initial weights, the practice and the simulated choices."""
    jobs: int | None = Field(None, ge=1, le=1024)
    """Worker processes. By default, one for each core."""
