"""Searches, on a toy agent whose speed of learning is a known function of its settings."""

import json
import math
import tomllib

import numpy as np
import pandas as pd
import pytest
from pydantic import Field

import agents
import ctrl_lab
from ctrl_envs import Curriculum, Phase
from ctrl_lab import commands
from ctrl_lab.planning.experiment import read_experiments
from ctrl_lab.planning.grid import cells

pytestmark = pytest.mark.usefixtures("unsaved_figures")
QUICK = {"env": "DelayedResponse-interleaved-v0", "trials": 400, "probes": 40, "seeds": 3, "jobs": 1}


class ToySettings(agents.Settings):
    rate: float = Field(0.001, gt=0, le=1)
    mood: str = "dull"
    luck: float = 0


class Toy(agents.Agent):
    """Knows the task after 40 trials at a rate of 0.03 in a keen mood, and later at any other setting."""

    Settings = ToySettings
    search = {"rate": "0.0001..1", "mood": ["dull", "keen"]}  # noqa: RUF012

    def __init__(self, env, seed=0, **settings):
        super().__init__(env, seed, **settings)
        if self.settings.mood == "broken":
            raise RuntimeError("no")
        self.needed = (
            40 + 120 * abs(math.log10(self.settings.rate / 0.03)) + 90 * (self.settings.mood != "keen")
        )
        self.needed += (
            self.settings.luck * np.random.default_rng([seed, int(self.settings.rate * 1e6)]).random()
        )

    def choose(self, observation):
        return 0

    def reinforce(self, reward, scored):
        pass

    def preferences(self, steps, memory):
        shown = np.roll(steps.argmax(axis=2), 1, axis=1)
        return np.eye(2)[(shown == shown.max()) * int(self.trials >= self.needed)], memory


def winners(folder):
    return tomllib.loads((folder / "winners.toml").read_text("utf-8"))


def test_the_known_best_setting_is_found_and_scored_on_other_seeds(tmp_path):
    results = ctrl_lab.tune(agent=Toy, out=tmp_path, **QUICK)
    [grid] = winners(tmp_path)["grid"]
    assert grid["set"]["mood"] == "keen"
    assert 0.02 < grid["set"]["rate"] < 0.045
    search = pd.read_csv(tmp_path / "search.csv")
    assert len(search) == 32
    assert search["seed"].max() < 100
    assert results.summary["seed"].tolist() == [1000, 1001, 1002]
    assert results.leaderboard["trials_to_mastery"].tolist()[0] <= 70


def test_the_reported_score_is_free_of_the_winners_luck(tmp_path):
    keys = QUICK | {
        "seeds": 30,
        "first_seed": 0,
        "set": {"rate": "0.0299..0.0301", "mood": "keen", "luck": 300},
    }
    results = ctrl_lab.tune(agent=Toy, out=tmp_path, **keys)
    search = pd.read_csv(tmp_path / "search.csv")
    assert not set(search["seed"]) & set(results.summary["seed"])
    assert results.summary["trials_to_mastery"].mean() == pytest.approx(40 + 150, abs=45)
    assert search.query("chosen")["trials_to_mastery"].mean() < results.summary["trials_to_mastery"].mean()


def test_each_agent_gets_the_same_runs_and_the_file_repeats_the_winners(tmp_path):
    results = ctrl_lab.tune(agent=["dopamine", "pfc-learned"], runs=8, out=tmp_path / "a", **QUICK)
    assert pd.read_csv(tmp_path / "a" / "search.csv").groupby("agent").size().tolist() == [8, 8]
    again = ctrl_lab.run(tmp_path / "a" / "winners.toml", out=tmp_path / "b", jobs=1)
    pd.testing.assert_frame_equal(*(one.summary.drop(columns="seconds") for one in (results, again)))
    assert set(again.summary["label"]) == {"dopamine", "pfc-learned"}


def test_a_search_goes_on_after_a_kill(tmp_path):
    keys = QUICK | {"agent": Toy, "runs": 16, "out": tmp_path}
    ctrl_lab.tune(**keys)
    before, files = winners(tmp_path), sorted((tmp_path / "search").glob("runs/*/seed-*.json"))
    kept = {file: file.stat().st_mtime_ns for file in files[::2]}
    for file in (*files[1::2], tmp_path / "winners.toml"):
        file.unlink()
    ctrl_lab.tune(**keys)
    assert winners(tmp_path) == before
    assert sorted((tmp_path / "search").glob("runs/*/seed-*.json")) == files
    assert {file: file.stat().st_mtime_ns for file in kept} == kept


def test_choices_are_all_tried_and_one_that_fails_cannot_win(tmp_path):
    ctrl_lab.tune(
        agent=Toy, runs=8, set={"mood": ["broken", "dull", "keen"], "rate": 0.01}, out=tmp_path, **QUICK
    )
    search = pd.read_csv(tmp_path / "search.csv")
    assert search.groupby("mood")["failed"].all().to_dict() == {"broken": True, "dull": False, "keen": False}
    assert winners(tmp_path)["grid"][0]["set"] == {"rate": 0.01, "mood": "keen"}


def test_curricula_get_one_ranking_and_a_tasks_options_are_not_searched(tmp_path):
    results = ctrl_lab.tune(
        env="SocialHierarchy-interleaved-v0",
        curriculum=["interleaved", "blocked", "miniblocks"],
        agent="mlp",
        over="curriculum",
        set={"grid_size": [3, 4], "block_trials": [900, 1000], "learning_rate": 0.01},
        **{"trials": 1800, "probes": 6, "runs": 8, "seeds": 2, "jobs": 1, "out": tmp_path},
    )
    ranking = results.curricula
    assert ranking["rank"].tolist() == [1, 2, 3] * 2
    assert ranking.query("rank == 3")["env_label"].str.contains("blocked").all()
    assert ranking["ratio"].isna().tolist() == ranking["env_label"].str.contains("interleaved").tolist()
    assert set(results.summary["learning_rate"]) == {0.01}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"set": {"rate": "0.5..0.1"}}, "from low to high"),
        ({"set": {"rate": "0.5..3"}}, "rate=3"),
        ({"set": {"rote": "0.1..0.5"}}, "Did you mean 'rate'"),
        ({"measure": "speed"}, "unknown measure"),
        ({"probes": 0}, "needs tests"),
    ],
)
def test_a_mistake_is_named_before_any_training(tmp_path, keys, message):
    with pytest.raises(ValueError, match=message):
        ctrl_lab.tune(agent=Toy, out=tmp_path, **QUICK | keys)
    assert not list(tmp_path.glob("**/seed-*"))


class Lagged(Toy):
    class Settings(ToySettings):
        n: int = 2

    search = {"n": "1..4"}  # noqa: RUF012


def test_a_setting_never_changes_the_tasks_option_of_that_name(tmp_path):
    keys = QUICK | {"env": "NBack-interleaved-v0", "agent": Lagged, "probes": 1, "seeds": 1, "out": tmp_path}
    with pytest.raises(ValueError, match=r"n is both an option .* Say which, as env\.n or Lagged\.n"):
        ctrl_lab.run(set={"n": 3}, **keys)
    tuned = ctrl_lab.tune(runs=8, set={"env.n": 3}, **keys | {"out": tmp_path / "tuned"})
    assert tuned.summary["env_n"].tolist() == [3]
    again = ctrl_lab.run(tmp_path / "tuned" / "winners.toml", jobs=1, out=tmp_path / "tuned")
    assert again.summary["condition"].tolist() == tuned.summary["condition"].tolist()
    assert [record.tuned for record in again.records.values()] == [["n"]]
    summary = (results := ctrl_lab.run(set={"Lagged.n": [1, 2]}, **keys)).summary
    assert set(summary["env_label"]) == {"NBack-interleaved-v0"}
    assert summary["n"].tolist() == [1, 2]
    assert [record.options["n"] for record in results.records.values()] == [2, 2]
    assert summary["label"].str[-3:].tolist() == ["n=1", "n=2"]


def test_phases_that_change_nothing_give_no_sooner_mastery(tmp_path):
    placebo = Curriculum([Phase(trials=10)] * 40)
    keys = QUICK | {"probes": 2, "agent": Toy, "set": {"rate": 0.03}, "out": tmp_path}
    results = ctrl_lab.run(curriculum=["interleaved", placebo], **keys)
    assert results.summary["trials_to_mastery"].tolist() == [200] * 6  # it knows the task from trial 130


def test_a_folder_keeps_searches_and_plain_runs_apart(tmp_path):
    keys = QUICK | {"agent": Toy, "out": tmp_path}
    labels = lambda results: sorted(results.leaderboard["label"].str.rpartition(":")[2])  # noqa: E731
    ctrl_lab.run(set={"mood": "keen"}, **keys)
    results = ctrl_lab.tune(set={"mood": ["dull", "keen"]}, runs=8, **keys)  # the same settings win
    assert labels(results) == ["Toy (tuned)", "Toy mood=keen"]
    assert sorted(results.leaderboard["seed_list"]) == ["0 to 2", "1000 to 1002"]

    ctrl_lab.tune(runs=8, **keys | {"agent": "dopamine"})
    results = ctrl_lab.tune(runs=9, **keys | {"agent": "dopamine"})
    assert labels(results) == ["Toy (tuned in 8 runs)", "Toy mood=keen", "dopamine (tuned in 9 runs)"]
    assert pd.read_csv(tmp_path / "search.csv").groupby("agent", sort=False).size().tolist() == [8, 9]
    assert [grid["search_runs"] for grid in winners(tmp_path)["grid"]] == [8, 9]


def test_a_new_winner_replaces_the_old_and_a_value_set_by_hand_is_shown(tmp_path):
    keys = QUICK | {"agent": "dopamine", "runs": 8, "seeds": 1, "out": tmp_path}
    ctrl_lab.tune(set={"value_rate": [1, 2]}, **keys)
    results = ctrl_lab.tune(set={"value_rate": [3, 5]}, **keys)
    assert results.summary["value_rate"].tolist() in ([3], [5])
    assert results.older.summary["changed"].tolist() == ["the search"]
    by_hand = ctrl_lab.run(tmp_path / "winners.toml", set={"value_rate": 0.5}, jobs=1, out=tmp_path / "b")
    assert by_hand.leaderboard["label"].tolist() == ["dopamine value_rate=0.5"]


def test_the_battery_refuses_the_seeds_of_its_search(tmp_path):
    with pytest.raises(ValueError, match="seeds below 100"):
        ctrl_lab.benchmark(first_seed=0, out=tmp_path)


def test_the_battery_has_a_winner_of_each_agents_own_search():
    asked, found = (cells(read_experiments(commands.BATTERY / f"{n}.toml")[0]) for n in ("search", "winners"))
    describe = lambda c: (c.env.name, c.agent, c.experiment.trials, c.experiment.seed_range)  # noqa: E731
    assert list(map(describe, asked)) == list(map(describe, found))
    assert all(set(cell.sweeps) == set(cell.agent.search) for cell in found)
    left_out = "majority", "q-learning", "rlwm"
    assert {agents.find(name) for name in agents.AGENTS if name not in left_out} == {c.agent for c in found}


def test_a_users_agent_joins_the_battery_after_the_same_search(tmp_path):
    results = ctrl_lab.benchmark(env=QUICK["env"], agent=Toy, seeds=1, trials=256, jobs=1, out=tmp_path)
    assert len(pd.read_csv(tmp_path / "search.csv")) == commands.BATTERY_SEARCH.runs
    assert results.leaderboard["env_label"].nunique() == 1
    [name] = results.conditions.query("family == 'own'")["label"]
    table = results.compare(name, "random").set_index("measure")
    assert table.at["balanced_accuracy", "mean"] == 1
    assert json.loads(next(tmp_path.glob("search/runs/*/condition.json")).read_text())["trials"] == 256
