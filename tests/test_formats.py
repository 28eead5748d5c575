"""Files from released formats open, whole. Never regenerate the fixtures: add a folder for a new format."""

import importlib
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import agents
import ctrl_lab
from agents.archive import read_archive
from agents.migrations import saved_settings
from agents.sb3 import make_vec_env
from ctrl_lab.cli import main
from ctrl_lab.storage.folder import read_record

FORMAT_1, FORMAT_2 = (Path(__file__).parent / "fixtures" / f"format-{version}" for version in (1, 2))
RESPONSES = json.loads((FORMAT_1 / "responses.json").read_text())
TRAINED = sorted([*FORMAT_1.parent.glob("*/trained/*.npz"), *FORMAT_1.parent.glob("*/more/*.npz")])


def arrays_in(tree, skip=None):
    """The content of each array and number, wherever a migration has put it."""
    if isinstance(tree, dict):
        tree = [branch for key, branch in tree.items() if key != skip]
    if isinstance(tree, list | tuple):
        return set().union(*(arrays_in(branch, skip) for branch in tree))
    return {tree.tobytes() if isinstance(tree, np.ndarray) else tree}


def agreement(agent, lit, responses):
    shown = np.zeros((len(lit), agent.channels), np.float32)
    for row, channels in zip(shown, lit, strict=True):  # graded ones come with their values
        row[list(map(int, channels))] = list(channels.values()) if isinstance(channels, dict) else 1
    expected = np.array(list(responses), int)
    assert 0 < expected.mean() < 1 or type(agent).__name__ == "Majority"  # a constant would not do
    return np.mean(agent.predict(shown[None])[0][0] == expected)


@pytest.mark.parametrize("file", TRAINED, ids=lambda file: f"{file.parents[1].name}-{file.stem}")
def test_a_trained_agent_responds_and_goes_on_as_it_did(file, monkeypatch):
    monkeypatch.syspath_prepend(FORMAT_2)
    importlib.import_module("own_models")
    name, agent = file.stem, agents.load(file)
    then = json.loads(file.with_name("responses.json").read_text())[name]
    assert agreement(agent, then["lit"], then["responses"]) >= 0.99  # CPUs round differently
    if later := then.get("after_600_more"):
        assert agent.learn(600).env.unwrapped.clock.trials == later["trials"]
        if name != "basal-ganglia":  # its noise makes rounding errors grow
            assert agreement(agent, then["lit"], later["responses"]) >= 0.98


def test_a_saved_vec_env_goes_on_as_it_did():
    envs = make_vec_env("OneTwoAX-blocked-v0", 3, block_trials=100)
    envs.load(FORMAT_1 / "vec-env.npz")
    shown = [envs.step(np.zeros(3, int))[0].argmax(axis=1).tolist() for _ in range(20)]
    assert shown == json.loads((FORMAT_1 / "vec-env.json").read_text())


@pytest.mark.parametrize("name", RESPONSES["agents"])
def test_a_saved_agent_responds_as_it_did_and_goes_on(name):
    file = FORMAT_1 / "saved" / f"{name}.npz"
    agent = agents.load(file)
    then = read_archive(file)["state"]
    if name == "dopamine":  # its weights have moved into one table
        weights = np.append(then.pop("memory_weights"), then.pop("pair_weights")).astype(np.float32)
        assert np.array_equal(np.sort(weights), np.sort(agent.synapses.weights, axis=None))
        assert np.array_equal(then.pop("slots")[:, :-1], agent.state.slots)
    if updates := then.get("network", then).pop("updates", None):  # each weight now has its own count
        assert {float(one["step"]) for one in agent.state_dict()["optimizer"].values()} == {updates}
    assert arrays_in(then, skip="unfinished_batch") <= arrays_in(agent.state_dict())
    responses = agent.predict(np.eye(8, dtype=np.float32)[None, RESPONSES["shown"]])[0][0]
    assert (
        np.mean(responses == np.array(list(RESPONSES["agents"][name]), int)) >= 0.95
    )  # CPUs round differently
    clock = agent.learn(100).env.unwrapped.clock
    assert (clock.trials, clock.phase_index, clock.visits[1].start) == (1120, 1, 1100)


def test_a_results_folder_gives_the_tables_that_it_gave(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "results", tmp_path / "results")
    assert len(ctrl_lab.load(folder).summary) == 8
    main(["report", str(folder)])
    assert (folder / "figures" / "figure-small.png").exists()
    for name in ("summary.csv", "curves.csv"):
        then, now = pd.read_csv(FORMAT_1 / "results" / name), pd.read_csv(folder / name)
        assert now["env_label"].str.endswith(" test_order=training").all()
        assert set(now["label"]) == {"pfc maintenance=0.9", "dopamine"}
        values = then.columns.drop(["env_label", "label"])
        pd.testing.assert_frame_equal(now[values], then[values])


def same_tables(then, now):
    """Runs of format 2 keep their mastery, under the name of the old rule."""
    for table in then.glob("*.csv"):
        old = pd.read_csv(table)
        if then.parent.name == "format-2" and table.name not in ("search.csv", "older.csv"):
            old = old.rename(columns=lambda name: name.replace("trials_to_mastery", "old_trials_to_mastery"))
        pd.testing.assert_frame_equal(pd.read_csv(now / table.name)[old.columns], old)


@pytest.mark.parametrize(
    "then", sorted(FORMAT_1.parent.glob("format-[2-9]/results")), ids=lambda p: p.parent.name
)
def test_a_folder_gives_the_tables_that_it_gave(then, tmp_path):
    folder = shutil.copytree(then, tmp_path / "results")
    main(["report", str(folder)])
    same_tables(then, folder)
    results = ctrl_lab.load(folder)
    assert {len(results.trials(run.condition, run.seed)) for run in results.summary.itertuples()} == {600}


@pytest.mark.usefixtures("unsaved_figures")
def test_a_chart_says_when_it_leaves_out_runs_of_the_old_rule(tmp_path):
    (file := tmp_path / "chart.toml").write_text(
        'env = "Stroop-interleaved-v0"\nagent = "gated-delta"\n[figure]\nx = "label"\ny = "trials_to_mastery"'
    )
    shutil.copytree(FORMAT_2 / "results", tmp_path / "mixed")
    for name in "new", "mixed":
        ctrl_lab.run(file, out=tmp_path / name, seeds=2, trials=99, jobs=1)
        page = (tmp_path / name / "report.html").read_text("utf-8")
        assert ("So are runs that were scored" in page) == (name == "mixed")


def test_a_search_of_format_2_gives_its_tables_and_is_replaced_by_the_same_search(tmp_path):
    folder = shutil.copytree(FORMAT_2 / "tune", tmp_path / "tune")
    main(["report", str(folder)])
    same_tables(FORMAT_2 / "tune", folder)
    keys = {"runs": 8, "trials": 200, "probes": 4, "seeds": 2, "set": {"block_trials": "20..100"}, "jobs": 1}
    again = ctrl_lab.tune(
        env="Trees-blocked-v0", curriculum="blocked", agent="gated-delta", out=folder, **keys
    )
    assert again.summary["test_accuracy"].tolist() == again.older.summary["test_accuracy"].tolist()
    assert (folder / "winners.toml").read_text().count("[[grid]]") == 1
    assert len(pd.read_csv(folder / "search.csv")) == 8


@pytest.mark.usefixtures("no_fit_figures")
def test_a_fit_of_format_2_is_kept_and_its_losses_come_again_on_its_halves(tmp_path):
    folder, names = shutil.copytree(FORMAT_2 / "fit", tmp_path / "fit"), ["gated-delta", "pfc"]
    stored = {path: read_record(path) for path in (folder / "fits").iterdir()}
    data = pd.read_csv(FORMAT_2 / "fit-data.csv").eval("held_out = trial % 2 == 0")
    ctrl_lab.fit(data, env="Trees-interleaved-v0", agent=names, jobs=1, out=folder)
    now, then = (
        pd.read_csv(one / "fits.csv").query("agent in ['gated-delta', 'pfc']")
        for one in (folder, FORMAT_2 / "fit")
    )
    for loss in "held_out_loss", "fitted_loss":
        assert now[loss].tolist() == pytest.approx(then[loss].tolist(), abs=0.01)
    assert {path: read_record(path) for path in stored} == stored


def test_a_newer_format_is_named(tmp_path):
    (tmp_path / "folder.json").write_text('{"format_version": 99}')
    with pytest.raises(ValueError, match="format 99, which needs a newer release"):
        ctrl_lab.load(tmp_path)


@pytest.mark.parametrize("folder", [FORMAT_1, FORMAT_2], ids=lambda folder: folder.name)
def test_a_saved_dopamine_agent_takes_no_setting_from_todays_defaults(folder):
    file = folder / "trained" / "dopamine.npz"
    settings = agents.load(file).settings.model_dump()
    assert settings == saved_settings(read_archive(file))
    then = {"without_slow": 0.05, "without_fast": 0.3, "most_doubt": 0, "value_decay": 0}
    assert then.items() <= settings.items()
