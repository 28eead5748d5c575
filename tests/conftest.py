import gc
import multiprocessing
import os
from functools import partial
from pathlib import Path

import gymnasium as gym
import pytest

ROOT = Path(__file__).parent.parent
os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run side by side
gc.set_threshold(100_000)  # or compiling and importing spend much of their time in the collector


# Loading these takes longer than most scripts do. The suite's own packages are loaded anew by each script.
LIBRARIES = ["torch._dynamo", "stable_baselines3", "numba", "pandas", "scipy.stats", "matplotlib.figure"]
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(LIBRARIES)
AS_A_SCRIPT = """
import gc, os, runpy, sys
gc.freeze()
gc.set_threshold(100_000)
os.chdir(folder)
os.environ.update(variables)
sys.stdin = open(streams / "typed")
for descriptor in 1, 2:
    os.dup2(os.open(streams / "printed", os.O_WRONLY | os.O_APPEND | os.O_CREAT), descriptor)
sys.argv = list(map(str, arguments))
sys.path.insert(0, os.path.dirname(os.path.abspath(arguments[0])))
runpy.run_path(os.path.abspath(arguments[0]), run_name="__main__")
"""


@pytest.fixture
def run_script(tmp_path, tmp_path_factory):
    """Runs a file in a new process in the temporary folder, checks its exit status, and gives its output."""

    def run(*arguments, status=0, typed="", **variables):
        streams = tmp_path_factory.mktemp("streams")
        (streams / "typed").write_text(typed)
        given = {"folder": tmp_path, "streams": streams, "variables": variables, "arguments": arguments}
        process = FORKS.Process(target=exec, args=(AS_A_SCRIPT, given))
        process.start()
        process.join(400)
        process.kill()
        printed = (streams / "printed").read_text()
        assert process.exitcode == status, printed
        return printed

    return run


@pytest.fixture
def cli(run_script):
    return partial(run_script, ROOT / "tests" / "train_without_figures.py")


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
