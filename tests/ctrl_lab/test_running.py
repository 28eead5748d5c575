"""Runs give the same results however they are spread, stopped or repeated, and none is lost."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import psutil
import pytest

import ctrl_lab
from ctrl_lab.commands import RunsFailed

pytestmark = pytest.mark.usefixtures("no_figures")
TRAIN = [sys.executable, str(Path(__file__).parents[1] / "train_without_figures.py")]
OWN = """
import os, time
import numpy as np
import agents

class Guesser(agents.find("random")):
    def __init__(self, env, seed=0, fault="", pause=0.0):
        super().__init__(env, seed)
        self.fault, self.pause = fault if seed == 1 else "", pause

    def learn(self, trials):
        time.sleep(self.pause)
        if self.fault == "raise":
            raise ZeroDivisionError("<script>boom")
        if self.fault == "die":
            os._exit(1)
        if self.fault == "rewind":
            self.cursor.bookmark = None
        return super().learn(trials + (self.fault == "greedy"))

    def policy(self, *arguments):
        actions, memory = super().policy(*arguments)
        return actions * (np.nan if self.fault == "nan" else 1), memory
"""
USES_LIBRARIES = """
import time
import numpy as np
import agents, absent, seeding

class Slow(agents.find("random")):
    def learn(self, trials):
        time.sleep(2)
        self.predict_rng = np.random.default_rng(np.random.randint(1000))
        return super().learn(trials)

class Seeding(agents.find("random")):
    library = seeding

class Absent(agents.find("random")):
    library = absent
"""
IMPORTS_LATE = """
import random
import numpy as np
import agents

class Late(agents.find("random")):
    def learn(self, trials):
        import sb3_contrib, torch
        assert torch.rand(()) == torch.rand((), generator=torch.Generator().manual_seed(7))
        assert random.random() == random.Random(7).random()
        assert np.random.random() == np.random.RandomState(7).random()
        return super().learn(trials)
"""
CURRICULUM = """
from dataclasses import dataclass
from ctrl_envs import Curriculum, Phase

@dataclass(frozen=True)
class Strongest(Phase):
    def reweight(self, accuracy):
        return {context: share + 0.1 for context, share in accuracy.items()}

curriculum = Curriculum([Strongest(window=50)])
"""
GRID = [
    *("run", "--env", "OneTwoAX-interleaved-v0", "--curriculum", "shaping", "strongest.py"),
    *("--agent", "pfc", "ppo", "dopamine", "own:Guesser", "--seeds", "3", "--trials", "640", "--probes", "2"),
    *("--set", "pause=0.03"),
]


@pytest.fixture(autouse=True)
def own_files(tmp_path, monkeypatch):
    (tmp_path / "own.py").write_text(OWN)
    (tmp_path / "strongest.py").write_text(CURRICULUM)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "own", raising=False)


def scores(folder):
    return pd.read_csv(folder / "summary.csv").drop(columns="seconds"), pd.read_csv(folder / "curves.csv")


def assert_same_scores(first, second):
    for table, other in zip(scores(first), scores(second), strict=True):
        pd.testing.assert_frame_equal(table, other)


def stored(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("runs/*/seed-*.json")}


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def start(exits, command, folder):
    process = subprocess.Popen(command, cwd=folder, start_new_session=True, stderr=subprocess.DEVNULL)
    exits.callback(process.wait)
    exits.callback(lambda: process.poll() is None and os.killpg(process.pid, signal.SIGKILL))
    return process


def cluster(exits, folder, workers, *flags):
    """Gives the address of a scheduler on this machine. It gives up on a job at its first death."""
    dask = ["env", "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES=0", sys.executable, "-m", "dask"]
    options = ["--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", "scheduler.json"]
    start(exits, [*dask, "scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0", *options], folder)
    for _ in range(workers):
        start(exits, [*dask, "worker", *flags, *options], folder)
    file = folder / "scheduler.json"
    wait_for(lambda: file.exists() and file.read_text().endswith("}"))
    return json.loads(file.read_text())["address"]


def test_serial_parallel_dask_and_resumed_runs_agree(cli, tmp_path, tmp_path_factory):
    cli(*GRID, "--jobs", 1, "--out", "serial")
    assert len(scores(tmp_path / "serial")[0]) == 24

    out, kept = tmp_path / "resumed", {}
    for stop in (signal.SIGKILL, signal.SIGINT):
        with ExitStack() as exits:
            process = start(exits, [*TRAIN, *GRID, "--jobs", "2", "--out", out], tmp_path)
            wait_for(lambda before=kept: len(stored(out)) >= len(before) + 3)
            os.killpg(process.pid, stop)
            assert process.wait(60) in (-signal.SIGKILL, 130)
        kept = stored(out)
    assert len(kept) < 24
    cli(*GRID, "--jobs", 2, "--out", out)
    assert kept.items() <= stored(out).items()
    assert_same_scores(out, tmp_path / "serial")

    with ExitStack() as exits:
        address = cluster(exits, tmp_path_factory.mktemp("cluster"), 1, "--nthreads", "3", "--no-nanny")
        cli(*GRID, "--scheduler", address, "--out", "dask")
    assert_same_scores(tmp_path / "dask", tmp_path / "serial")


def test_a_small_cluster_is_used_and_a_run_that_kills_its_worker_is_listed(cli, tmp_path, tmp_path_factory):
    arguments = "run", "--env", "Trees-blocked-v0", "--agent", "own:Guesser", "--seeds", 3, "--trials", 9
    with ExitStack() as exits:
        address = cluster(exits, tmp_path_factory.mktemp("cluster"), 1, "--nthreads", "1")
        assert "seed 1: WorkerDied" in cli(*arguments, "--set", "fault=die", "--scheduler", address, status=1)
    assert pd.read_csv(tmp_path / "results" / "summary.csv")["seed"].tolist() == [0, 2]


def test_a_scheduler_that_goes_away_is_named_and_finished_runs_are_kept(tmp_path, tmp_path_factory):
    arguments = "run", "--env", "Trees-blocked-v0", "--agent", "own:Guesser", "--seeds", "99", "--probes", "0"
    with ExitStack() as command:
        with ExitStack() as exits:
            address = cluster(exits, tmp_path_factory.mktemp("cluster"), 1, "--nthreads", "1", "--no-nanny")
            options = "--trials", "9", "--set", "pause=0.3", "--scheduler", address
            process = subprocess.Popen(
                [*TRAIN, *arguments, *options], cwd=tmp_path, stderr=subprocess.PIPE, text=True
            )
            command.callback(process.kill)
            wait_for(lambda: stored(tmp_path / "results"))
        said = process.communicate(timeout=100)[1]
    assert process.returncode == 2
    assert f"error: the Dask scheduler at {address} has gone away. Finished runs are kept" in said
    assert 0 < len(stored(tmp_path / "results")) < 99


def test_what_one_job_imports_on_a_worker_leaves_other_runs_alone(cli, tmp_path, tmp_path_factory):
    """One library seeds numpy as it loads, while a run is under way, and the worker lacks another."""
    there = tmp_path_factory.mktemp("cluster")
    (tmp_path / "uses.py").write_text(USES_LIBRARIES)
    (tmp_path / "absent.py").write_text("")
    for folder in (tmp_path, there):
        (folder / "seeding.py").write_text("import time, numpy\ntime.sleep(1)\nnumpy.random.seed(5)")
    arguments = ["run", "--env", "Trees-blocked-v0", "--seeds", 1, "--trials", 9, "--probes", 0]
    arguments += ["--agent", "uses:Slow", "uses:Seeding"]
    cli(*arguments, "--jobs", 1, "--out", "serial")
    with ExitStack() as exits:
        address = cluster(exits, there, 1, "--nthreads", "3", "--no-nanny")
        said = cli(*arguments, "uses:Absent", "--scheduler", address, "--out", "dask", status=1)
    assert "uses:Absent on Trees-blocked-v0, seed 0: ModuleNotFoundError: No module named 'absent'" in said
    assert_same_scores(tmp_path / "dask", tmp_path / "serial")


def test_a_new_worker_seeds_the_libraries_that_an_agent_imports_inside_a_method(tmp_path):
    (tmp_path / "late.py").write_text(IMPORTS_LATE)
    results = run_guesser(tmp_path / "out", agent="late:Late", seeds=1, first_seed=7, probes=0, jobs=2)
    assert results.summary["seed"].tolist() == [7]


@pytest.mark.parametrize("flags", [["--jobs", 1, "--seeds", 3], ["--seeds", 1, "--first-seed", 1]])
def test_a_command_survives_a_run_that_kills_its_process(cli, tmp_path, flags):
    arguments = "run", "--env", "Trees-blocked-v0", "--agent", "own:Guesser", "--trials", 9, *flags
    assert "seed 1: WorkerDied" in cli(*arguments, "--set", "fault=die", status=1)
    assert pd.read_csv(tmp_path / "results" / "summary.csv")["seed"].tolist() == [0, 2] * (3 in flags)


def test_workers_end_when_their_command_is_killed(tmp_path):
    arguments = ["run", "--env", "Trees-blocked-v0", "--agent", "own:Guesser", "--set", "pause=0.02"]
    with ExitStack() as exits:
        process = start(exits, [*TRAIN, *arguments, "--seeds", "99", "--jobs", "2"], tmp_path)
        wait_for(lambda: len(stored(tmp_path / "results")) >= 4)
        workers = psutil.Process(process.pid).children()
        process.kill()
    assert len(workers) >= 2
    _, alive = psutil.wait_procs(workers, timeout=20)
    assert [one for one in alive if one.status() != psutil.STATUS_ZOMBIE] == []


def test_two_commands_share_a_folder_and_their_settings_stay_apart(tmp_path):
    base = [*TRAIN, "run", "--env", "DelayedResponse-interleaved-v0", "--agent", "random", "--jobs", "1"]
    with ExitStack() as exits:
        both = [
            start(exits, [*base, "--trials", trials, "--seeds", "30"], tmp_path) for trials in ("50", "80")
        ]
        assert [process.wait(200) for process in both] == [0, 0]
    summary = pd.read_csv(tmp_path / "results" / "summary.csv")
    labels = summary["env_label"].str.split().str[-1]
    assert summary.groupby([labels, "trials"]).size().to_dict() == {
        ("budget=50", 50): 30,
        ("budget=80", 80): 30,
    }


def run_guesser(out, **keys):
    defaults = {
        "env": "SocialHierarchy-blocked-v0",
        "agent": "own:Guesser",
        "seeds": 3,
        "trials": 60,
        "probes": 3,
    }
    return ctrl_lab.run(out=out, **defaults | {"jobs": 1} | keys)


def test_more_seeds_add_to_a_folder_and_edited_code_is_another_condition(tmp_path):
    run_guesser(tmp_path / "out")
    before = stored(tmp_path / "out")
    assert run_guesser(tmp_path / "out", seeds=5).summary["seed"].tolist() == [0, 1, 2, 3, 4]
    assert before.items() < stored(tmp_path / "out").items()
    (tmp_path / "own.py").write_text(OWN.replace("time.sleep(self.pause)", "self.rng.random(3)"))
    del sys.modules["own"]
    results = run_guesser(tmp_path / "out")
    assert (results.leaderboard["seeds"].tolist(), results.older.leaderboard["seeds"].tolist()) == ([3], [5])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise", "boom"),
        ("die", "worker"),
        ("rewind", "seed it only once"),
        ("greedy", "took 9"),
        ("nan", "nan"),
    ],
)
def test_a_failing_run_is_reported_and_the_others_finish(tmp_path, fault, message):
    with pytest.raises(RunsFailed, match=f"seed 1: .*{message}") as caught:
        run_guesser(tmp_path / "out", set={"fault": fault}, jobs=2 if fault == "die" else 1)
    results, page = caught.value.results, (tmp_path / "out" / "report.html").read_text("utf-8")
    assert (results.summary["seed"].tolist(), results.failures["seed"].tolist()) == ([0, 2], [1])
    assert "1 failed" in page
    assert "<script>" not in page


def test_the_exit_status_tells_of_a_failure_even_if_every_run_fails(cli):
    arguments = "--env", "Trees-blocked-v0", "--agent", "own:Guesser", "--seeds", 1, "--first-seed", 1
    assert "1 run(s) failed" in cli("run", *arguments, "--set", "fault=raise", status=1)


@pytest.mark.parametrize(
    "damage", [lambda text: text[:50], lambda text: text.replace("60", "61"), lambda _: "[]"]
)
def test_a_damaged_run_is_named_and_then_replaced(tmp_path, damage):
    expected = run_guesser(tmp_path / "out").curves
    victim = next(iter(stored(tmp_path / "out")))
    victim.write_text(damage(victim.read_text()))
    with pytest.raises(ValueError, match=f"{victim.name} is damaged"):
        ctrl_lab.load(tmp_path / "out")
    pd.testing.assert_frame_equal(run_guesser(tmp_path / "out").curves, expected)


def test_a_full_disk_loses_no_finished_run(tmp_path, monkeypatch):
    expected = run_guesser(tmp_path / "out").summary

    def write_half(path, content):
        with path.open("wb") as file:
            file.write(content[: len(content) // 2])
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(OSError, match="No space"):
        run_guesser(tmp_path / "out", seeds=5)
    pd.testing.assert_frame_equal(ctrl_lab.load(tmp_path / "out").summary, expected)
    assert not list(tmp_path.rglob("*.partial"))


def test_somebody_elses_files_are_not_overwritten(tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(ValueError, match="no results folder"):
        run_guesser(tmp_path)
    assert (tmp_path / "summary.csv").read_text() == "mine"


def test_a_replication_does_not_take_over_a_benchmarks_folder(tmp_path):
    run_guesser(tmp_path / "out")
    with pytest.raises(ValueError, match="holds a benchmark"):
        ctrl_lab.reproduce("russin2022", out=tmp_path / "out")


def test_names_stay_text_in_the_page_and_the_tables(tmp_path):
    names = ["=cmd()", "<script>alert(1)</script>", "é/../$x_$"]
    run_guesser(tmp_path / "résultats 1", set={"fault": names})
    page = (tmp_path / "résultats 1" / "report.html").read_text("utf-8")
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert set(pd.read_csv(tmp_path / "résultats 1" / "summary.csv")["fault"]) == {"'=cmd()", *names[1:]}
    assert set(ctrl_lab.load(tmp_path / "résultats 1").summary["fault"]) == set(names)
