"""A result is tied to the source that made it."""

import importlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pandas as pd
import pytest

import ctrl_lab
from ctrl_lab.planning.sources import differs_here, sources

pytestmark = pytest.mark.usefixtures("unsaved_figures")
ROOT = Path(__file__).parents[2]
NO_FIGURES = "from ctrl_lab.report import page; page._plots = lambda *_: []\n"  # they are slow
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


SCRIPT = """
import functools, typing
import numpy as np, torch
from ctrl_lab.planning.sources import sources
lazy from helper import press
from stable_baselines3.common.utils import LinearSchedule

NOISE, WEIGHTS, NAMES = np.random.default_rng(3), torch.zeros(2000), {"left", "right", "up"}
WEIGHTS[1000] = 4
rules = [lambda x: x + 1, lambda x: x + 2]
rule, schedule = rules[0], functools.partial(LinearSchedule, 0.5)
seed = env = "these two belong to the commands"

class Sizes(typing.NamedTuple):
    hidden: int = 64

class Mine:
    rate: float = 0.1

    def act(self, env: Undefined):
        self.seed = env
        return press(), NOISE, WEIGHTS, NAMES, Sizes(), rule, schedule

before = sources({"mine": Mine}, [])
press()
assert sources({"mine": Mine}, []) == before
print(before)
"""


def test_what_counts_in_a_script(tmp_path, run_script):
    same = [("", ""), ("class Mine", "# A comment\nclass Mine"), ("to the commands", "elsewhere")]
    other = [("rng(3)", "rng(4)"), ("] = 4", "] = 5"), ("rules[0]", "rules[1]"), ("64", "32"), ("0.5", "0.6")]
    other += [("rate: float", "rate: complex"), ("return 0", "return 1")]
    for name, (old, new) in enumerate(same + other):
        (folder := tmp_path / str(name)).mkdir()
        (folder / "script.py").write_text(SCRIPT.replace(old, new))
        (folder / "helper.py").write_text("def press(): return 0".replace(old, new))
    printed = [run_script(f"{name}/script.py") for name in range(len(same + other))]
    assert set(printed[: len(same)]) == {python(tmp_path / "0", "script.py", PYTHONHASHSEED="7")}
    assert len(set(printed)) == 1 + len(other)


def test_a_script_that_is_edited_while_it_runs_is_not_taken_for_the_new_one(tmp_path):
    script = "from ctrl_lab.planning.sources import sources\ndef f(): return 1\nprint(sources({'f': f}, []))"
    edited = script.replace("1", "2")
    editing = f"import time; time.sleep(0.05); open(__file__, 'w').write({edited!r})\nprint("
    (tmp_path / "script.py").write_text(script.replace("print(", editing))
    assert python(tmp_path, "script.py") != python(tmp_path, "script.py")


def manual_agents():
    """The name of each class that the manual gives as an agent, with the code that defines it."""
    text = "".join(page.read_text("utf-8") for page in sorted((ROOT / "docs").glob("*.md")))
    for code in re.findall(r"^```python\n(.*?)^```", text, re.M | re.S):
        found = re.findall(
            r"^class (\w+)(?:\(agents\..*\):|:(?=\n    def __init__\(self, env, seed))", code, re.M
        )
        for name in found:
            yield name, "import agents\n" + code.partition("\nresults = ")[0]


KEYS = """
from ctrl_lab import Experiment
from ctrl_lab.planning.grid import plan
for run in plan([Experiment(env="Trees-blocked-v0", agent=[{}], seeds=1)]):
    print(run.condition.key)
"""


@pytest.mark.parametrize("home", ["module", "script"])
def test_each_agent_of_the_manual_has_the_same_key_in_every_process(home, tmp_path):
    examples = dict(manual_agents())
    assert examples.keys() >= {"Gru", "Pairs", "Left", "StockPpo", "Deep"}
    for name, code in examples.items():
        (tmp_path / f"my_{name}.py").write_text(code, "utf-8")
    imports = [f"from my_{name} import {name}" for name in examples]
    script = "\n".join(imports if home == "module" else examples.values()) + KEYS.format(", ".join(examples))
    (tmp_path / "script.py").write_text(script, "utf-8")
    first, second = (python(tmp_path, "script.py", PYTHONHASHSEED=seed).split() for seed in "12")
    assert first == second
    assert len(set(first)) == len(examples)


MODERN = """
from dataclasses import dataclass
from typing import TYPE_CHECKING
import agents, ctrl_envs
lazy import numpy as np
lazy from helper import press
if TYPE_CHECKING:
    from gymnasium import Env
    from numpy import ndarray
    from ctrl_envs import Task

@dataclass
class Note:
    seen: ndarray | None = None

def short(task: Task, length: int = 50) -> ctrl_envs.Curriculum:
    return ctrl_envs.Curriculum([ctrl_envs.Phase(trials=length), ctrl_envs.Phase()])

ctrl_envs.register("Short-v0", "DelayedResponse", short)

class Mine(agents.Agent):
    class Settings(agents.Settings):
        rate: float = 0.1

    def __init__(self, env: Env, seed: int = 0, **settings):
        super().__init__(env, seed, **settings)
        self.note = Note()

    def choose(self, observation: ndarray) -> int:
        return 0

    def reinforce(self, reward, scored):
        pass

    def policy(self, observations: ndarray, memory, deterministic):
        return np.full(len(observations), press()), memory
"""


@pytest.mark.parametrize("home", ["module", "script"])
def test_lazy_imports_and_deferred_annotations_run_in_workers(home, tmp_path, run_script, cli):
    """More seeds add to the first ones, and an edit behind a lazy import gives new results."""
    call = (
        "import sys, ctrl_lab\nctrl_lab.run(env='Short-v0', agent=Mine, trials=99, seeds=sys.argv[1], jobs=2)"
    )
    (tmp_path / "mine.py").write_text(MODERN if home == "module" else MODERN + NO_FIGURES + call)

    def run(button, seeds):
        (tmp_path / "helper.py").write_text(f"def press(): return {button}")
        flags = f"run --env mine:Short-v0 --agent mine:Mine --trials 99 --jobs 1 --seeds {seeds}".split()
        if home == "module":
            cli(*flags)
        else:
            run_script("mine.py", seeds)
        return pd.read_csv(tmp_path / "results" / "summary.csv")

    first, more, edited = run(0, 3), run(0, 5), run(1, 3)
    assert len(more) == 5
    assert more["seconds"][:3].tolist() == first["seconds"].tolist()
    assert (edited["test_accuracy"] + first["test_accuracy"]).tolist() == pytest.approx([1] * 3)
    assert (edited["condition"] != first["condition"]).all()


@pytest.fixture
def clone(tmp_path):
    """Edits a copy of the suite that is not installed."""
    for name in ("ctrl_envs", "agents", "ctrl_lab"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))

    def edit(file, old, new):
        text = (tmp_path / file).read_text("utf-8")
        assert old in text
        (tmp_path / file).write_text(text.replace(old, new), "utf-8")

    return edit


def test_a_new_built_in_task_or_agent_changes_no_other_key(clone, tmp_path, run_script):
    (tmp_path / "keys.py").write_text(KEYS.format("'mlp'"))
    before = run_script("keys.py")
    task = "from ctrl_envs.tasks.stroop import Stroop\nclass Flanker(Stroop): pass"
    (tmp_path / "ctrl_envs/tasks/flanker.py").write_text(task)
    clone("ctrl_envs/tasks/__init__.py", "\nTASKS", "from ctrl_envs.tasks.flanker import Flanker\nTASKS")
    clone("ctrl_envs/tasks/__init__.py", "Stroop,", "Stroop, Flanker,")
    clone("ctrl_envs/registry.py", '"Stroop":', '"Flanker": ["blocked"], "Stroop":')
    clone("agents/registry.py", '"random":', '"coin": Entry("reference", "reference:Coin", ""), "random":')
    assert run_script("keys.py") == before
    clone("ctrl_envs/tasks/trees.py", "import numpy as np", "import numpy as np\nEDITED = True")
    assert run_script("keys.py") != before


def test_compiled_code_follows_an_edit_to_another_file(clone, tmp_path):
    script = "from agents.dopamine import equations, network, settings\n"
    script += "parameters = network.Parameters(**dict(settings.DopamineSettings()))\n"
    script += "print(equations.slot_weight(parameters, 0, 1.0), len(equations.slot_weight.stats.cache_hits))"
    first, cached = (python(tmp_path, "-c", script).split() for _ in range(2))
    assert (first, cached) == (["12.5", "0"], ["12.5", "1"])
    clone("agents/dopamine/network.py", "SLOW, FAST = 0, 1", "SLOW, FAST = 1, 0")
    assert float(python(tmp_path, "-c", script).split()[0]) == 1 / 0.45


def test_a_worker_with_other_code_is_noticed():
    here = sources({}, ["agents.prefrontal"])
    assert differs_here(here) is None
    assert differs_here(here | {"agents.prefrontal": "0"}) == "agents.prefrontal"


def test_an_edited_equation_runs_again_and_is_never_pooled(clone, tmp_path, run_script):
    script = (
        "import sys, ctrl_lab; ctrl_lab.run(env='SocialHierarchy-blocked-v0', agent='pfc', jobs=1, probes=2, "
    )
    script += "seeds=sys.argv[1])"
    (tmp_path / "study.py").write_text(NO_FIGURES + script)

    def run_with(file, old, new, seeds):
        clone(file, old, new)
        run_script("study.py", seeds)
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

    learning = "self.optimizer.step()"
    assert (
        run_with("agents/supervised/torch_agent.py", learning, "pass", 2).summary["test_accuracy"].max() < 0.7
    )


def test_libraries_on_pythonpath_change_nothing(tmp_path):
    """As on a cluster. The second command has nothing left to train."""
    (tmp_path / "libraries").symlink_to(sysconfig.get_path("purelib"))
    (tmp_path / "stock.py").write_text(
        "import agents.sb3, scipy, stable_baselines3 as sb3\nclass StockPpo(agents.sb3.Sb3Agent):\n"
        "    def build(self, envs): return sb3.PPO('MlpPolicy', envs)"
    )
    script = NO_FIGURES
    script += "import ctrl_lab; r = ctrl_lab.run(env='Trees-blocked-v0', agent='stock:StockPpo', "
    script += "seeds=1, trials=9, probes=0, jobs=1); print(r.summary.seconds[0], len(r.older.runs))"
    installed = python(tmp_path, "-c", script)
    assert (
        python(tmp_path, "-S", "-c", script, PYTHONPATH=f"{tmp_path / 'libraries'}{os.pathsep}{ROOT}")
        == installed
    )
