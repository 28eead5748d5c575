"""How runs are carried out. None of this changes a result."""

from typing import Literal, Self

from pydantic import Field, model_validator
lazy import torch

from agents.settings import Settings


class RunOptions(Settings):
    jobs: int | None = Field(None, ge=1, le=1024)
    """Worker processes. By default, one for each core, or one in all on a GPU."""
    isolate: bool = False
    """Whether even a single job runs in a worker, whose crash the caller survives. Commands always do."""
    scheduler: str | None = None
    """Send the jobs to the Dask scheduler at this address."""
    device: Literal["cpu", "cuda"] = "cpu"
    """Where stacked runs train."""
    log_trials: bool = False
    """Store every training trial."""
    save_agents: bool = False
    """Store each trained agent."""

    @model_validator(mode="after")
    def _gpu_exists(self) -> Self:
        if self.device == "cuda" and self.scheduler is None and not torch.cuda.is_available():
            raise ValueError("device cuda was asked for, and PyTorch finds no GPU here. Use cpu.")
        return self
