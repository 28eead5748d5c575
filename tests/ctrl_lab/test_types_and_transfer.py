"""Scores by type of trial, the features in the trial log, and the measures of transfer."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import agents
import ctrl_envs
import ctrl_lab
from ctrl_envs.tasks import Trees

pytestmark = pytest.mark.usefixtures("unsaved_figures")


class Scripted(agents.Agent):
    """After k blocks of 100 trials it is right on each axis as far as row k says, and otherwise wrong."""

    RIGHT_AT = (((), (3,), ()), ((2, 3), (2,), (3,)), ((2,), (2, 3), (2, 3)), ((3,), (2,), (2, 3)))

    def choose(self, observation):
        return 0

    def reinforce(self, reward, scored):
        pass

    def preferences(self, steps, memory):
        axes, faces = steps[..., :3].argmax(-1), steps[..., 3:].reshape(*steps.shape[:2], 2, 16).argmax(-1)
        apart = np.diff(self.env.unwrapped.task.ranks[axes[..., None], faces])[..., 0]
        table = np.array([[d in known for d in range(4)] for known in self.RIGHT_AT[self.trials // 100]])
        return np.eye(2)[((apart > 0) == table[axes, abs(apart)]).astype(int)], memory


def test_transfer_agrees_with_a_hand_calculation(tmp_path):
    options = {"set": {"axes": 3, "block_trials": 100}, "trials": 300, "probes": 1, "seeds": 1, "jobs": 1}
    results = ctrl_lab.run(env="SocialHierarchy-blocked-v0", agent=Scripted, out=tmp_path, **options)
    # Two thirds of the test pairs are two ranks apart. Before training the scores are 0, 1/3 and 0.
    matrix = np.array([[3, 2, 1], [2, 3, 3], [1, 2, 3]]) / 3
    assert pd.read_csv(tmp_path / "matrix.csv")["accuracy"].tolist() == pytest.approx(matrix.ravel())
    row = results.summary.iloc[0]
    assert row["backward_transfer"] == pytest.approx(((1 / 3 - 1) + (2 / 3 - 1)) / 2)
    assert row["forward_transfer"] == pytest.approx(((2 / 3 - 1 / 3) + (1 - 0)) / 2)


def test_the_default_budget_gives_every_context_its_block(tmp_path):
    envs = ["SocialHierarchy-blocked-v0", "SocialHierarchy-interleaved-v0"]
    results = ctrl_lab.run(
        env=envs, agent="majority", set={"axes": [2, 3]}, seeds=1, probes=0, jobs=1, out=tmp_path
    )
    assert sorted(results.summary["trials"]) == [16_384, 16_384, 24_576, 24_576]
    assert results.summary["reached_last_phase"].all()


def test_an_agent_without_memory_fails_on_bx_trials_alone(tmp_path):
    ctrl_lab.run(env="AXCPT-interleaved-v0", agent="memoryless", seeds=1, trials=10, jobs=1, out=tmp_path)
    types = pd.read_csv(tmp_path / "types.csv").set_index("type")
    assert types["accuracy"].to_dict() == {"AX": 1, "AY": 1, "BX": 0, "BY": 1, "cue": 1}
    assert {"env", "agent", "seed"} <= set(types)
    assert ">BX<" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("agent", ["mlp", "dopamine", "a2c"])
def test_the_features_in_the_log_explain_its_targets(agent, tmp_path):
    envs = ["Stroop-blocked-v0", "CardSorting-interleaved-v0"]
    options = {"set": {"block_trials": 333}, "trials": 3000, "seeds": 1, "probes": 2, "jobs": 1}
    results = ctrl_lab.run(env=envs, agent=agent, log_trials=True, out=tmp_path, **options)
    places = ["red triangle one", "green star two", "yellow cross three", "blue circle four"]
    for row in results.summary.itertuples():
        log = results.trials(row.condition, row.seed)
        names = gym.make(row.env).task.actions if "Stroop" in row.env else places
        assert len(log) >= 3000
        assert all(
            trial[trial["context"]] in names[trial["target"]].split() for trial in log.to_dict("records")
        )


def test_always_pressing_left_earns_no_transfer_and_intervals_stay_in_range(tmp_path):
    class Settling(Scripted):
        """It presses right before any training, and then one button, which depends on its seed."""

        def preferences(self, steps, memory):
            return np.eye(2)[np.full(steps.shape[:2], int(not self.trials or self.seed == 0))], memory

    options = {"set": {"block_trials": 100}, "trials": 200, "probes": 1, "seeds": 3, "jobs": 1}
    results = ctrl_lab.run(env="OneTwoAX-blocked-v0", agent=Settling, out=tmp_path, **options)
    assert results.summary["forward_transfer"].tolist() == [0, 0, 0]
    assert results.summary["test_accuracy"].std() > 0.3
    assert results.leaderboard[["test_accuracy_low", "test_accuracy_high"]].to_numpy().tolist() == [[0, 1]]


def test_an_unscored_step_has_no_type():
    _, steps = ctrl_lab.stimuli("NBack-interleaved-v0")
    assert (steps["type"] == "").equals(steps["target"] == -1)


def test_a_feature_that_is_true_or_false_is_read_back(tmp_path, own_registry):
    class Flagged(Trees):
        def stimulus_features(self, observations):
            return {"north": observations[:, 0] > 0}

    ctrl_envs.register("Flagged-v0", Flagged)
    options = {"trials": 20, "probes": 0, "seeds": 1, "jobs": 1, "log_trials": True}
    results = ctrl_lab.run(env="Flagged-v0", agent="random", out=tmp_path, **options)
    trials = results.trials(results.conditions.index[0], 0)
    assert trials["north"].tolist() == (trials["context"] == "north").tolist()


def test_a_reference_that_stays_in_the_first_phase_is_no_cause_for_a_warning(tmp_path):
    options = {"trials": 600, "probes": 0, "seeds": 1, "jobs": 1}
    results = ctrl_lab.run(env="OneTwoAX-shaping-v0", agent="random", out=tmp_path, **options)
    assert results.leaderboard["note"].tolist() == ["1 of 1 runs ended in phase 1 of 3"]
    assert not results.warnings
