"""Tests use the rule that is in force, and may draw their responses."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import RecordEpisodeStatistics
from stable_baselines3 import A2C

import agents
import ctrl_envs
import ctrl_lab
from agents.sb3 import make_vec_env

ID = "Stroop-interleaved-v0"
OPTIONS = {"curriculum": "reversal", "block_trials": 1500}


@pytest.mark.parametrize("wrap", [lambda env: env, RecordEpisodeStatistics], ids=["plain", "wrapped"])
def test_evaluate_follows_the_agents_place(wrap, tmp_path):
    agent = agents.make("dopamine", wrap(gym.make(ID, **OPTIONS)), 1)
    for trials, accuracy in (1500, 1), (1, 0), (2000, 1):
        agent.learn(trials).save(tmp_path / "agent")
        for one in agent, agents.load(tmp_path / "agent"):
            for env in ID, wrap(gym.make(ID, split="test", **OPTIONS)):
                assert ctrl_lab.evaluate(one, env).accuracy == pytest.approx(accuracy, abs=0.05)
    assert ctrl_lab.evaluate(agent, gym.make(ID, split="test")).accuracy < 0.05  # the old rule, on request


def test_evaluate_follows_a_stable_baselines3_models_place():
    envs = make_vec_env("Trees-interleaved-v0", 8, 0, curriculum="reversal", block_trials=8)
    model = A2C("MlpPolicy", envs, gamma=0, learning_rate=0.005, seed=0).learn(3000)
    assert ctrl_lab.evaluate(model, "Trees-interleaved-v0").accuracy > 0.75  # under 0.25 by the old rule


@pytest.mark.usefixtures("unsaved_figures")
def test_a_run_reports_a_learned_reversal_and_how_long_it_took(tmp_path):
    settings = {"block_trials": 1500, "mlp.batch_size": 4, "mlp.learning_rate": 0.005}
    keys = {"env": ID, "agent": ["mlp", "dopamine", "majority"], "seeds": 2, "trials": 4000, "jobs": 1}
    results = ctrl_lab.run(curriculum="reversal", set=settings, out=tmp_path, **keys)
    for run in results.summary.query("agent != 'majority'").itertuples():
        curve = results.overall_curves.query("agent == @run.agent and seed == @run.seed").set_index("trial")
        accuracy = curve["balanced_accuracy"]
        assert min(accuracy[1500], run.test_accuracy) > 0.95
        assert accuracy[1508] < 0.3
        assert accuracy.loc[1500 + run.trials_to_recover :].min() >= 0.95
        assert run.trials_to_recover <= run.trials_to_mastery - 1500
    assert np.isinf(results.scores.query("agent == 'majority'")["trials_to_recover"]).all()
    assert "Trials to recover" in (tmp_path / "report.html").read_text()


def test_drawn_responses_are_right_as_often_as_the_probabilities_say():
    agent = agents.make("gated-delta", gym.make(ID), learning_rate=0.02).learn(600)
    steps = next(ctrl_envs.batches(ID, 192, seed=0, split="test"))
    expected = agent.probabilities(steps.observations)[np.arange(192), steps.targets].mean()
    assert expected < 0.9 < ctrl_lab.evaluate(agent, ID).accuracy
    for env in ID, RecordEpisodeStatistics(gym.make(ID, split="test")):
        drawn = [ctrl_lab.evaluate(agent, env, deterministic=False).accuracy for _ in range(10)]
        assert np.mean(drawn) == pytest.approx(expected, abs=0.035)


@pytest.mark.usefixtures("no_figures")
def test_misleading_blocks_are_not_set_against_true_interleaving(tmp_path):
    noisy = ctrl_envs.Curriculum([ctrl_envs.Phase([name], 20, validity=0.6) for name in ("word", "ink")])
    results = ctrl_lab.run(
        env=ID, curriculum=[noisy, "interleaved"], agent="gated-delta", trials=40, jobs=1, out=tmp_path
    )
    assert sorted(results.conditions["schedule"]) == ["interleaved", "other"]


@pytest.mark.usefixtures("no_figures")
def test_the_log_shows_which_feedback_misled_and_is_found_by_its_label(tmp_path):
    keys = {"seeds": 1, "trials": 300, "log_trials": True, "jobs": 1, "out": tmp_path}
    results = ctrl_lab.run(env=ID, curriculum="reversal", set={"validity": 0.5}, agent="a2c", **keys)
    log = results.trials("a2c", 0)
    assert np.mean(log["endorsed"] == log["target"]) == pytest.approx(0.5, abs=0.1)
    with pytest.raises(ValueError, match="unknown condition 'ppo'"):
        results.trials("ppo", 0)
