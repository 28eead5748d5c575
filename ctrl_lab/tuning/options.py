"""What a user chooses about a search."""

from typing import Literal

from pydantic import Field

from agents.settings import Settings


class SearchOptions(Settings):
    runs: int = Field(32, ge=8, le=10_000)
    """The runs that the search spends on each agent in each environment."""
    measure: str = "trials_to_mastery"
    """What to choose by. The area under the learning curve breaks ties."""
    over: Literal["both", "agent", "curriculum"] = "both"
    """Whose usual ranges to search where --set gives none: agent, curriculum or both."""
