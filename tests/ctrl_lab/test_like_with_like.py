"""What is ranked together, what the labels say, and what is marked."""

import shutil
import threading
import time

import pandas as pd
import pytest

import agents
import ctrl_envs
import ctrl_lab
from ctrl_envs import Curriculum, Layout, Phase, Sequences, Task
from ctrl_lab.cli import main
from ctrl_lab.commands import ResultsWarning
from ctrl_lab.storage.folder import Folder

pytestmark = pytest.mark.usefixtures("unsaved_figures")
BLOCKED, INTERLEAVED = "SocialHierarchy-blocked-v0", "SocialHierarchy-interleaved-v0"


@pytest.fixture
def run(tmp_path):
    def run(**keys):
        usual = {"env": INTERLEAVED, "agent": "random", "seeds": 1, "trials": 50, "probes": 1, "jobs": 1}
        return ctrl_lab.run(out=tmp_path, **usual | keys)

    return run


def page(results):
    return (results.folder / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("keys", "labels"),
    [
        ({"trials": 80}, ["budget=50", "budget=80"]),
        ({"probes": 2}, ["probes=1", "probes=2"]),
        ({"stop_at_criterion": True}, ["stop_at_criterion=False", "stop_at_criterion=True"]),
        ({"set": {"test_order": "training"}}, ["test_order=shuffled", "test_order=training"]),
    ],
)
def test_rows_that_are_not_alike_are_ranked_apart(run, keys, labels):
    run(agent="mlp")
    results = run(agent="pfc", **keys)
    assert results.leaderboard["env_label"].tolist() == [f"{INTERLEAVED} {label}" for label in labels]
    assert all(f"<h3>{INTERLEAVED} {label}</h3>" in page(results) for label in labels)
    assert results.comparisons.empty


def test_rows_from_other_code_are_ranked_apart(run, tmp_path):
    first = run(agent="mlp")
    [(key, record)] = first.records.items()
    edited = record.model_copy(update={"sources": record.sources | {"ctrl_envs.stream": "earlier"}})
    Folder(tmp_path).add_condition(key, edited, time.time())
    results = run(agent="pfc")
    labels = results.leaderboard.set_index("agent")["env_label"].str.removeprefix(INTERLEAVED)
    assert labels.to_dict() == {"mlp": " code_version=1", "pfc": " code_version=2"}
    assert results.comparisons.empty


def test_every_setting_off_its_default_is_in_the_label(run):
    results = run(env=BLOCKED, agent="pfc", set={"pfc.maintenance": 0.9, "strength": 1, "block_trials": 25})
    assert results.summary[["env_label", "label"]].to_numpy().tolist() == [
        [f"{BLOCKED} block_trials=25", "pfc maintenance=0.9"]
    ]


def test_the_report_lists_the_seeds(run):
    run(seeds=3)
    assert "on seeds 0 to 2, 1000 to 1002" in page(run(seeds=3, first_seed=1000))
    assert "n = 1, seeds 7<" in page(run(agent="majority", first_seed=7))


def test_a_run_that_never_reached_the_task_is_marked_everywhere(run, capsys):
    note = "2 of 2 runs ended in phase 1 of 3"
    with pytest.warns(ResultsWarning, match=f"mlp on OneTwoAX-shaping-v0: {note}"):
        run(env="OneTwoAX-shaping-v0", agent="mlp", seeds=2, trials=1000)
    results = run(env="OneTwoAX-shaping-v0", agent="dopamine", seeds=2, trials=1000)
    assert results.leaderboard.set_index("agent")["note"].to_dict() == {"dopamine": "", "mlp": note}
    assert results.summary["reached_last_phase"].tolist() == [False, False, True, True]
    assert f'<small class="bad">{note}</small>' in page(results)
    main(["report", str(results.folder)])
    assert "mlp*" in capsys.readouterr().out


def test_strict_alternation_is_not_blocked(run):
    turns = [Phase(["popularity"], trials=1), Phase(["competence"], trials=1)]
    curricula = [Curriculum(turns, repeat=True), Curriculum(turns * 20), "turns", "blocked"]
    results = run(curriculum=curricula, set={"block_trials": 25})
    assert results.summary.set_index("env")["schedule"].sort_values().tolist() == ["blocked"] + ["other"] * 3


class Latest:
    """Knows the ranks, and judges by the axis that it has seen most often in its last 20 trials."""

    def __init__(self, env, seed):
        self.env, self.cues, (self.seen, _) = env, [0], env.reset(seed=seed)

    def learn(self, trials):
        for _ in range(trials):
            self.cues.append(self.seen[1])
            self.seen, *_ = self.env.step(0)

    def predict(self, seen, **_):
        first, second = (
            divmod(faces.argmax(1), 4)[int(sum(self.cues[-20:]) > 10)]
            for faces in (seen[:, 2:18], seen[:, 18:])
        )
        return (second > first).astype(int), None


@pytest.mark.parametrize(
    ("curriculum", "options", "trials"),
    [
        ("rehearsal", {"block_trials": 100}, 200),
        ("alternating", {"blocks": 200, "block_trials": 25}, 5000),
        (Curriculum([Phase(["popularity"], trials=25), Phase(["competence"], trials=25)], True), {}, 5000),
    ],
)
def test_forgetting_has_a_value_under_rehearsal_and_after_many_phases(run, curriculum, options, trials):
    results = run(agent=Latest, curriculum=curriculum, set=options, trials=trials)
    assert results.summary["forgetting"].tolist() == [0.5]


class OddNames(Task):
    layout, contexts = Layout(["x"]), ("None", "-45", "007")

    def sample(self, rng, contexts, variant):
        return Sequences(0 * contexts[:, None], 0 * contexts[:, None])


@pytest.mark.usefixtures("own_registry")
def test_a_trial_log_keeps_the_names_of_contexts(run):
    ctrl_envs.register("Odd-v0", OddNames)
    results = run(env="Odd-v0", log_trials=True)
    assert set(results.trials(results.conditions.index[0], 0)["context"]) == set(OddNames.contexts)


@pytest.mark.parametrize("kind", ["trials.csv", "agent.npz"])
def test_a_cut_file_is_named_and_repaired(run, kind):
    results = run(log_trials=True, save_agents=True)
    [key] = results.conditions.index
    file = results.folder / "runs" / key / f"seed-0.{kind}"
    size = len(whole := file.read_bytes())
    file.write_bytes(whole[: whole.index(b"\n", size // 3) + 1] if kind == "trials.csv" else whole[:-99])
    with pytest.raises(ValueError, match=f"seed-0.{kind}.* damaged"):
        results.trials(key, 0) if kind == "trials.csv" else agents.load(file)
    assert len(run(log_trials=True, save_agents=True).trials(key, 0)) == 50
    assert file.stat().st_size == size


def test_stray_copies_are_ignored_with_a_note(run, tmp_path):
    folder = tmp_path / "runs" / run().conditions.index[0]
    shutil.copytree(folder, f"{folder} copy")
    (folder / "seed-1 (conflicted copy).failed.txt").write_text("boom")
    shutil.copy(folder / "seed-0.json", folder / "seed-0 (1).json")
    results = run()
    assert (len(results.summary), len(results.failures), len(results.warnings)) == (1, 0, 3)
    assert "conflicted copy" in page(results)
    assert len(pd.read_csv(tmp_path / "summary.csv")) == 1


def test_a_command_says_what_it_waits_for(run, tmp_path, capsys):
    run()
    waiting, said = threading.Thread(target=run), ""
    with Folder(tmp_path).lock():
        waiting.start()
        deadline = time.monotonic() + 60
        while "Waiting for another command" not in said:
            assert time.monotonic() < deadline
            time.sleep(0.1)
            said += capsys.readouterr().err
    waiting.join()
