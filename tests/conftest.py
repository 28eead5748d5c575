import gc
import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest

ROOT = Path(__file__).parent.parent
os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run side by side
gc.set_threshold(100_000)  # or compiling and importing spend much of their time in the collector


@pytest.fixture
def cli(tmp_path):
    """Runs train.py in a temporary folder, and checks its exit status."""

    def run(*arguments, status=0, typed=""):
        command = [sys.executable, ROOT / "train.py", *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, input=typed, text=True, capture_output=True, timeout=400)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


@pytest.fixture
def own_registry():
    """Forget the ids that a test registers."""
    before = dict(gym.registry)
    yield
    gym.registry.clear()
    gym.registry.update(before)


@pytest.fixture
def unsaved_figures(monkeypatch):
    """Figures take most of a small run's time. They are drawn, but not saved."""
    monkeypatch.setattr(
        "ctrl_lab.report.page.save_plot", lambda plot, _: plot._asdict() | {"image": "", "inches": 1}
    )


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("ctrl_lab.report.page._plots", lambda *_: [])


@pytest.fixture
def no_fit_figures(monkeypatch):
    monkeypatch.setattr("ctrl_lab.fitting.figures.plots", lambda *_: [])
