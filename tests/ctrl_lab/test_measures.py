"""Scores of agents whose behaviour is known in closed form."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

import agents
import ctrl_lab
from ctrl_envs import Curriculum, Phase
from ctrl_lab.analysis.stats import median_interval

pytestmark = pytest.mark.usefixtures("unsaved_figures")


class Ranker:
    """Knows the ranks, and judges by the axis that `rule` picks."""

    def __init__(self, env, seed, rule="cue"):
        self.env, self.rule, self.axis, (self.seen, _) = env, rule, 0, env.reset(seed=seed)

    def learn(self, trials):
        for _ in range(trials):
            self.axis = self.seen[:2].argmax()
            self.seen, *_ = self.env.step(self.predict(self.seen[None])[0][0])

    def predict(self, seen, state=None, episode_start=None, deterministic=True):
        cue = seen[:, :2].argmax(1)
        axis = {"cue": cue, "trained": self.axis, "previous": cue if state is None else state}[self.rule]
        first, second = (
            np.where(axis, f % 4, f // 4) for f in (seen[:, 2:18].argmax(1), seen[:, 18:].argmax(1))
        )
        return (second > first).astype(int), cue


@pytest.fixture(scope="module")
def rankers(tmp_path_factory):
    return ctrl_lab.run(
        env=["SocialHierarchy-blocked-v0", "SocialHierarchy-interleaved-v0"],
        agent=Ranker,
        set={"rule": ["cue", "trained", "previous"], "block_trials": 200},
        seeds=6,
        trials=400,
        probes=4,
        jobs=1,
        out=tmp_path_factory.mktemp("rankers"),
    )


def test_a_perfect_agent(rankers):
    rows = rankers.summary.query("rule == 'cue'")
    assert (rows[["test_accuracy", "balanced_accuracy", "hit_rate", "area_under_curve"]] == 1).all(axis=None)
    assert (rows[["false_alarm_rate", "trials_to_criterion"]] == 0).all(axis=None)
    assert set(rankers.distances["distance"]) == {2, 3}


def test_an_agent_that_knows_only_the_latest_axis_forgets_by_a_half(rankers):
    rows = rankers.summary.query("rule == 'trained' and schedule == 'blocked'")
    assert rows["forgetting"].tolist() == [0.5] * 6
    assert rows["test_accuracy"].tolist() == [0.75] * 6
    assert rows["area_under_curve"].tolist() == [0.75] * 6
    last = rankers.contexts.query("rule == 'trained' and schedule == 'blocked'")
    assert last.groupby("context")["accuracy"].mean().to_dict() == {"popularity": 0.5, "competence": 1}


def test_an_agent_that_lags_one_cue_behind_has_a_switch_cost_and_no_advantage_of_blocking(rankers):
    rows = rankers.summary.query("rule == 'previous'")
    assert rows["switch_cost"].mean() == pytest.approx(0.5, abs=0.06)
    effects = rankers.comparisons.query("agent.str.contains('previous')")
    assert effects[["difference", "verdict"]].to_numpy().tolist() == [[0, "no clear difference"]] * 2


def test_always_pressing_left(tmp_path):
    results = ctrl_lab.run(env="OneTwoAX-interleaved-v0", agent="majority", trials=500, jobs=1, out=tmp_path)
    row = results.leaderboard.iloc[0]
    assert row["test_accuracy"] == pytest.approx(0.873, abs=0.015)
    assert (row["balanced_accuracy"], row["hit_rate"], row["false_alarm_rate"]) == (0.5, 0, 0)
    assert (row["trials_to_criterion"], row["reached_criterion"]) == (np.inf, 0)
    assert pd.read_csv(tmp_path / "summary.csv")["trials_to_criterion"].isna().all()


def test_a_task_that_reacts_is_probed_with_the_agents_own_responses(tmp_path):
    results = ctrl_lab.run(
        env="DelayedAlternation-interleaved-v0", agent="majority", trials=10, jobs=1, out=tmp_path
    )
    assert results.summary["test_accuracy"].max() <= 0.01  # one button never alternates


def test_the_stored_score_is_that_of_the_saved_agent_and_the_log(tmp_path):
    id, settings = "SocialHierarchy-interleaved-v0", {"maintenance": 0.5}
    results = ctrl_lab.run(
        env=id,
        agent="pfc",
        set=settings,
        seeds=3,
        trials=1000,
        jobs=1,
        out=tmp_path,
        log_trials=True,
        save_agents=True,
    )
    for run in results.summary.itertuples():
        agent = agents.load(tmp_path / "runs" / run.condition / f"seed-{run.seed}.agent.npz")
        test = Monitor(gym.make(id, split="test"))
        test.reset(seed=run.seed)
        assert evaluate_policy(agent, test, n_eval_episodes=1)[0] / 192 == pytest.approx(run.test_accuracy)
        assert results.trials(run.condition, run.seed)["trial"].tolist() == list(range(1, 1001))
    assert results.summary["test_accuracy"].between(0.55, 0.99).all()


def test_every_family_meets_the_same_trials(tmp_path):
    results = ctrl_lab.run(
        env="OneTwoAX-blocked-v0",
        agent=["pfc", "lstm", "dopamine", "random"],
        set={"block_trials": 100},
        seeds=1,
        trials=300,
        probes=0,
        jobs=1,
        out=tmp_path,
        log_trials=True,
    )
    first, *others = (results.trials(key, 0).drop(columns="response") for key in results.conditions.index)
    assert [first.equals(other) for other in others] == [True] * 3


def test_a_median_counts_the_runs_that_never_reached_criterion():
    assert median_interval([10, 20, np.inf, np.inf, np.inf]).value == np.inf
    assert median_interval([10, 20, 30, 40, 50, np.inf, np.inf]) == (40, 10, np.inf)


@pytest.mark.parametrize("agent", ["dopamine", "pfc"])
def test_stopping_at_criterion_keeps_the_count(tmp_path, agent):
    grid = {"env": "OneTwoAX-shaping-v0", "agent": agent, "seeds": 3, "trials": 8000, "probes": 2, "jobs": 1}
    whole = ctrl_lab.run(**grid, out=tmp_path / "whole").summary
    short = ctrl_lab.run(**grid, stop_at_criterion=True, out=tmp_path / "short").summary
    assert short["trials_to_criterion"].tolist() == whole["trials_to_criterion"].tolist()
    assert (short["trials"] - short["trials_to_criterion"]).between(150, 150 + 64).all()


@pytest.mark.parametrize(
    ("phases", "repeat"),
    [
        ([Phase(["popularity"], streak=37), Phase(["competence"])], False),
        ([Phase(["popularity"], accuracy=0.9, window=41), Phase(["competence"])], False),
        ([Phase(["popularity"], trials=47), Phase(["competence"], trials=29)], True),
    ],
)
def test_forgetting_is_measured_from_the_very_trial_that_left_the_context(tmp_path, phases, repeat):
    results = ctrl_lab.run(
        env="SocialHierarchy-blocked-v0",
        curriculum=Curriculum(phases, repeat),
        agent=Ranker,
        set={"rule": "trained"},
        seeds=2,
        trials=300,
        probes=1,
        jobs=1,
        out=tmp_path,
    )
    assert results.summary["forgetting"].tolist() == [0.5, 0.5]
    assert set(results.curves["trial"]) <= {0, 8, 16, 32, 47, 64, 128, 256, 300}


def test_where_a_run_stops_does_not_depend_on_its_stack(tmp_path):
    grid = {"env": "OneTwoAX-blocked-v0", "curriculum": "mastery", "agent": "pfc", "stop_at_criterion": True}
    stacked = ctrl_lab.run(**grid, seeds=4, probes=3, jobs=1, out=tmp_path / "stacked").summary
    alone = ctrl_lab.run(**grid, seeds=1, probes=3, jobs=1, out=tmp_path / "alone").summary
    assert stacked["trials"][0] == alone["trials"][0] < 16_384
    assert (stacked["trials"] % 64 == 0).all()


def test_testing_at_exits_changes_no_training(tmp_path):
    grid = {"env": "SocialHierarchy-blocked-v0", "curriculum": "mastery", "agent": ["mlp", "ppo"], "seeds": 2}
    grid |= {"trials": 6000, "set": {"accuracy": 0.7}, "jobs": 1}
    probed, plain = (ctrl_lab.run(**grid, probes=n, out=tmp_path / str(n)) for n in (2, 0))
    assert probed.phases["start"].tolist() == plain.phases["start"].tolist()
    assert probed.summary["test_accuracy"].tolist() == plain.summary["test_accuracy"].tolist()
    assert probed.summary["setting_accuracy"].tolist() == [0.7] * 4


def test_a_budget_that_ends_in_the_first_block_is_no_evidence_about_blocking(tmp_path):
    ids = ["SocialHierarchy-blocked-v0", "SocialHierarchy-interleaved-v0"]
    results = ctrl_lab.run(env=ids, agent=Ranker, seeds=2, trials=50, probes=0, jobs=1, out=tmp_path)
    assert results.comparisons.empty
    assert "50 trials ends before phase 2" in (tmp_path / "report.html").read_text("utf-8")
    more = ctrl_lab.run(
        env=ids[0],
        agent=Ranker,
        set={"block_trials": [20, 8192]},
        seeds=2,
        trials=50,
        probes=0,
        jobs=1,
        out=tmp_path,
    )
    assert more.summary.groupby("block_trials").size().to_dict() == {20: 2, 8192: 2}


def test_a_subclass_is_scored_by_its_own_policy(tmp_path):
    class Lefty(agents.find("pfc")):
        def policy(self, observations, memory, deterministic):
            return np.zeros(len(observations), int), memory

    results = ctrl_lab.run(
        env="Trees-interleaved-v0", agent=Lefty, seeds=1, trials=3000, probes=0, out=tmp_path
    )
    assert results.summary["test_accuracy"].tolist() == [0.5]
