"""Mastery needs every kind of trial, and its interval holds the true moment."""

from dataclasses import replace

import numpy as np
import pytest

import ctrl_envs
import ctrl_lab
from ctrl_lab.analysis.measures import mastery_bounds
from ctrl_lab.report.answers import answers
from ctrl_lab.storage.records import ConditionRecord

pytestmark = pytest.mark.usefixtures("no_figures")
STROOP = {"env": "Stroop-interleaved-v0", "agent": "dopamine", "seeds": 10, "first_seed": 1000, "jobs": 1}


def needs_memory(env_id):
    """Whether the test gives one observation different targets."""
    steps = next(ctrl_envs.batches(env_id, 3000, seed=0, split="test"))
    trials = np.column_stack([steps.observations, steps.targets])[steps.targets >= 0]
    return len(np.unique(trials, axis=0)) > len(np.unique(trials[:, :-1], axis=0))


@pytest.mark.parametrize("env_id", [env_id for env_id in ctrl_envs.ids() if needs_memory(env_id)])
def test_no_agent_without_memory_masters_a_task_that_needs_it(env_id, tmp_path):
    keys = {"seeds": 1, "trials": 4096, "probes": 2, "set": {"learning_rate": 0.01}, "jobs": 1}
    results = ctrl_lab.run(env=env_id, agent=["mlp", "memoryless"], out=tmp_path, **keys)
    assert np.isinf(results.scores["trials_to_mastery"]).tolist() == [True, True]
    if env_id.startswith("AXCPT"):  # where the overall score alone would pass
        assert (results.scores["balanced_accuracy"] > 0.95).any()
        assert "It scored 0.00 on trials of the type “BX”" in " ".join(answers(results))


@pytest.fixture(scope="module")
def stroop(tmp_path_factory):
    return ctrl_lab.run(**STROOP, trials=512, probes=8, out=tmp_path_factory.mktemp("stroop"))


@pytest.mark.parametrize(
    ("contexts", "rare_type", "expected"),
    [
        ([(50, 50), (96, 96), (94, 94), (95, 95), (100, 100)], [100] * 5, (5, 6)),
        ([(50, 50), (99, 99), (99, 99), (99, 99), (94, 94)], [100] * 5, (np.inf, np.inf)),
        ([(95, 95)] * 5, [90] * 5, (0, 0)),
        ([(99, 99)] * 5, [90, 89, 90, 90, 90], (3, 4)),
        ([(100, 100, 89)] * 4 + [(100, 100, 90)], [100] * 5, (7, 8)),
    ],
)
def test_mastery_is_the_first_test_from_which_every_score_stays(stroop, contexts, rare_type, expected):
    run = stroop.runs[0][1]
    run = replace(
        run,
        condition=ConditionRecord(**run.condition.model_dump() | {"trials": 8, "probes": 4}),
        counts=np.array([[[[100 - right, right]] * 2 for right in test] for test in contexts]),
        type_counts=np.array([[[0, 900], [100 - right, right]] for right in rare_type]),
        probe_trials=np.arange(0, 10, 2),
    )
    assert mastery_bounds(run) == expected


@pytest.mark.parametrize(("trials", "probes"), [(16_384, 32), (1000, 9), (10**9, 8)])
def test_no_test_comes_more_than_a_quarter_later_than_the_one_before(stroop, trials, probes):
    asked = stroop.runs[0][1].condition.model_dump() | {"trials": trials, "probes": probes}
    later = np.array(ConditionRecord(**asked).regular_probes[1:])
    assert (later[0], later[-1]) == (8, trials)
    assert (later[1:] / later[:-1]).max() <= 1.26


def test_the_intervals_hold_what_a_test_after_every_trial_gives(stroop, tmp_path):
    exact = ctrl_lab.run(**STROOP, trials=512, probes=512, out=tmp_path).leaderboard["trials_to_mastery"][0]
    row = stroop.leaderboard.iloc[0]
    assert row["trials_to_mastery_low"] <= exact <= row["trials_to_mastery_high"]
    assert row["trials_to_mastery_low"] <= 80 <= row["trials_to_mastery_high"]


def test_a_ratio_includes_the_spacing_of_the_tests(tmp_path):
    keys = STROOP | {"seeds": 5, "trials": 256, "probes": 8, "out": tmp_path}
    ctrl_lab.run(**keys, name="one")
    results = ctrl_lab.run(**keys, name="same", set={"gate_cost": 0.0123})
    row = results.compare("one", "same").query("measure == 'log2_trials_to_mastery'").iloc[0]
    assert 2 ** row["low"] < 0.9 < 1.1 < 2 ** row["high"]
