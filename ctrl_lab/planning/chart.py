"""The `[figure]` table of an experiment file."""

from pydantic import Field

from agents.settings import Settings


class Chart(Settings):
    """A figure that an experiment file asks for. Its first four fields name columns of summary.csv."""

    x: str
    """What the x axis shows: a setting, env, agent, label, schedule or context."""
    y: str = "balanced_accuracy"
    """The measure to draw."""
    colour: str | None = None
    """What the colours show, with the same choices as x."""
    panel: str | None = None
    """What the panels show, with the same choices as x."""
    title: str = ""
    """The heading in the report."""
    logarithmic: bool = False
    """Whether the x axis is logarithmic."""
    marks: dict[str, float] = Field({})
    """Named levels to draw for reference."""
