"""A result is tied to the source that made it."""

import importlib
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pandas as pd
import pytest

import ctrl_lab
from ctrl_lab.planning.sources import differs_here, sources

ROOT = Path(__file__).parents[2]
AGENT = """
import importlib
import package.module
from tools import Tool
from torch import nn

RATE = 0.1

class Mine(nn.Module):
    tool = Tool()

    def act(self):
        from package import inner
        return package.module.f(), inner.g(), self.tool.use(), importlib.import_module("named"), RATE
"""
FILES = {
    "mine.py": AGENT,
    "package/__init__.py": "x = 1",
    "package/module.py": "from .deep import h\ndef f(): return 1",
    "package/deep.py": "def h(): return 1",
    "package/inner.py": "def g(): return 1",
    "tools.py": "class Tool:\n    def use(self): return 1",
    "named.py": "x = 1",
    "unrelated.py": "x = 1",
}


def python(folder, *arguments, **variables):
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"} | variables
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=folder, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes the files, and gives the sources of a newly imported `Mine`."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "package").mkdir()

    def forget():
        for name in [name for name in sys.modules if name.split(".")[0] in ("mine", "package", "tools")]:
            del sys.modules[name]

    def load(files):
        forget()
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        importlib.invalidate_caches()
        return sources({"mine:Mine": importlib.import_module("mine").Mine}, [])

    yield load
    forget()


@pytest.mark.parametrize("file", FILES)
def test_an_edit_counts_however_the_agent_reaches_it(project, file):
    before = project(FILES)
    assert project({name: text.replace("\n", "\r\n") for name, text in FILES.items()}) == before
    assert (project({file: FILES[file].replace("1", "2")}) != before) == (file != "unrelated.py")


def test_a_constant_that_is_changed_while_python_runs_counts(project):
    before = project(FILES)
    sys.modules["mine"].RATE = 0.2
    assert sources({"mine:Mine": sys.modules["mine"].Mine}, []) != before


def test_a_file_that_has_changed_since_its_import_is_refused(project, tmp_path):
    project(FILES)
    (tmp_path / "tools.py").write_text(FILES["tools.py"].replace("1", "2"))
    with pytest.raises(ValueError, match=r"tools\.py has changed since Python imported it"):
        sources({"mine:Mine": sys.modules["mine"].Mine}, [])


def test_classes_from_one_factory_differ():
    def factory(rate):
        return sources({"made": type("Made", (), {"rate": lambda self: rate})}, [])

    assert factory(1) == factory(1) != factory(2)


def test_in_a_script_only_the_definitions_in_use_count(tmp_path):
    script = (
        "from ctrl_lab.planning.sources import sources\nRATE, SEEDS = 1, 5\ndef helper(): return RATE * 3\n"
        "class Mine:\n    size = 7\n    def act(self): return helper()\nprint(sources({'mine': Mine}, []))"
    )
    printed = []
    for old, new in ("", ""), ("5", "20"), ("1, ", "2, "), ("* 3", "+ 3"), ("7", "8"):
        (tmp_path / "script.py").write_text(script.replace(old, new))
        printed.append(python(tmp_path, "script.py"))
    assert printed[0] == printed[1]
    assert len(set(printed)) == 4
    assert python(tmp_path, "-c", script) != python(tmp_path, "-c", script.replace("* 3", "+ 3"))


def test_a_worker_with_other_code_is_noticed():
    here = sources({}, ["agents.prefrontal"])
    assert differs_here(here) is None
    assert differs_here(here | {"agents.prefrontal": "0"}) == "agents.prefrontal"


def test_an_edited_equation_runs_again_and_is_never_pooled(tmp_path):
    """In a clone that is not installed."""
    for name in ("ctrl_envs", "agents", "ctrl_lab"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    script = (
        "import sys, ctrl_lab; ctrl_lab.run(env='SocialHierarchy-blocked-v0', agent='pfc', jobs=1, probes=2, "
    )
    script += "seeds=sys.argv[1])"
    script = "from ctrl_lab.report import page; page._plots = lambda *_: []; " + script  # which are slow

    def run_with(file, old, new, seeds):
        text = (tmp_path / file).read_text("utf-8")
        assert old in text
        (tmp_path / file).write_text(text.replace(old, new), "utf-8")
        python(tmp_path, "-c", script, seeds)
        return ctrl_lab.load(tmp_path / "results")

    assert run_with("ctrl_lab/drawing.py", "", "", 2).summary["forgetting"].tolist() == [0, 0]
    edited = run_with("agents/prefrontal.py", "return cue * strength", "return 1.0", 4)
    assert edited.leaderboard["seeds"].tolist() == [4]
    assert edited.summary["forgetting"].min() > 0.3
    older = pd.read_csv(tmp_path / "results" / "older.csv")
    assert older[["forgetting", "changed"]].to_numpy().tolist() == [[0, "agents.prefrontal"]] * 2
    assert "before a change of code" in (tmp_path / "results" / "report.html").read_text("utf-8")

    undone = run_with("agents/prefrontal.py", "return 1.0", "return cue * strength", 2)
    assert (undone.summary["seconds"].tolist(), len(undone.older.runs)) == (older["seconds"].tolist(), 4)

    learning = "optimizer.step(loss)"
    assert (
        run_with("agents/supervised/torch_agent.py", learning, "pass", 2).summary["test_accuracy"].max() < 0.7
    )


def test_libraries_on_pythonpath_change_nothing(tmp_path):
    """As on a cluster. The second command has nothing left to train."""
    (tmp_path / "libraries").symlink_to(sysconfig.get_path("purelib"))
    (tmp_path / "stock.py").write_text(
        "import agents.sb3, scipy, stable_baselines3 as sb3\nclass StockPpo(agents.sb3.ActorCritic):\n"
        "    def build(self, envs): return sb3.PPO('MlpPolicy', envs)"
    )
    script = "import ctrl_lab; r = ctrl_lab.run(env='Trees-blocked-v0', agent='stock:StockPpo', "
    script += "seeds=1, trials=9, probes=0, jobs=1); print(r.summary.seconds[0], len(r.older.runs))"
    installed = python(tmp_path, "-c", script)
    assert (
        python(tmp_path, "-S", "-c", script, PYTHONPATH=f"{tmp_path / 'libraries'}{os.pathsep}{ROOT}")
        == installed
    )
