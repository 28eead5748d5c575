"""How runs are carried out. None of this changes a result."""

from pydantic import Field

from agents.settings import Settings


class RunOptions(Settings):
    jobs: int | None = Field(None, ge=1, le=1024)
    """Worker processes. By default, one for each core."""
    isolate: bool = False
    """Whether even a single job runs in a worker, whose crash the caller survives. Commands always do."""
    scheduler: str | None = None
    """Send the jobs to the Dask scheduler at this address."""
    log_trials: bool = False
    """Store every training trial."""
    save_agents: bool = False
    """Store each trained agent."""
