"""Reversed, misleading and withheld feedback, against the same seed without them."""

import gymnasium as gym
import numpy as np
import pytest

from agents.sb3 import make_vec_env
from ctrl_envs import Curriculum, Phase, batches
from ctrl_envs.tasks import TASKS

ID = "Stroop-interleaved-v0"
MIXED = Curriculum([Phase(trials=50), Phase(trials=70, reverse=True, validity=0.6), Phase(feedback=False)])


def played(steps, task="Stroop", **keys):
    """Each step's observation, action, reward, target and true target."""
    env = gym.make(ID, task=task, curriculum=keys.pop("curriculum", None) or Curriculum([Phase(**keys)]))
    observation, rows = env.reset(seed=4)[0], []
    for action in np.random.default_rng(0).integers(env.action_space.n, size=steps):
        following, reward, _, _, info = env.step(action)
        rows.append((observation, action, reward, info["target"], info["true_target"]))
        observation = following
    return list(map(np.array, zip(*rows, strict=True)))


@pytest.mark.parametrize("task", TASKS)
def test_the_keys_change_targets_and_rewards_and_no_stimulus(task):
    seen, _, _, usual, _ = played(3000, task)
    scored, count = usual >= 0, len(TASKS[task].actions)
    for keys in {"reverse": True}, {"validity": 0.7}, {"reverse": True, "validity": 0}, {"feedback": False}:
        shown, actions, rewards, told, true = played(3000, task, **keys)
        np.testing.assert_array_equal(shown[scored], seen[scored])
        assert task == "CardSorting" or np.array_equal(shown, seen)
        np.testing.assert_array_equal(true, np.where(scored, (usual + keys.get("reverse", 0)) % count, -1))
        np.testing.assert_array_equal(rewards, actions == told)
        if "feedback" in keys:
            assert set(told) == {-1}
        else:
            np.testing.assert_array_equal(told >= 0, scored)
            assert np.mean((told == true)[scored]) == pytest.approx(keys.get("validity", 1), abs=0.04)


def test_a_lie_names_each_other_action_equally_often():
    *_, told, true = played(6000, validity=0)
    assert np.bincount((told - true) % 4) / 6000 == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3], abs=0.025)


def test_feedback_in_the_stimulus_agrees_with_reward():
    shown, _, rewards, *_ = played(600, "CardSorting", reverse=True, validity=0.7)
    np.testing.assert_array_equal(shown[1::2, -1], rewards[::2])
    assert not played(600, "CardSorting", feedback=False)[0][1::2].any()


def test_every_interface_gives_the_same_feedback():
    _, actions, rewards, told, true = played(180, curriculum=MIXED)
    np.testing.assert_array_equal(next(batches(ID, 180, seed=4, curriculum=MIXED)).targets, told)
    vector, shared = gym.make_vec(ID, 2, curriculum=MIXED), make_vec_env(ID, 1, 4, curriculum=MIXED)
    vector.reset(seed=4)
    shared.reset()
    for action, expected in zip(actions, zip(rewards, told, true, strict=True), strict=True):
        _, reward, _, ended, info = vector.step([action] * 2)
        assert (reward[0], info["target"][0], info["true_target"][0]) == expected
        if ended[0]:
            vector.step([0, 0])
        _, [reward], _, [info] = shared.step(np.array([action]))
        assert (reward, info["target"], info["true_target"]) == expected


def test_criteria_follow_the_true_rule():
    env = gym.make(ID, curriculum=Curriculum([Phase(validity=0, streak=20), Phase(feedback=False)]))
    observation, _ = env.reset(seed=0)
    for _ in range(170):
        word, ink = observation[2:].reshape(2, 4).argmax(axis=1)
        observation, reward, *_ = env.step(ink if observation[1] else word)
        assert reward == 0
    assert (env.clock.visits[1].start, env.clock.trials_to_criterion) == (20, 0)


def test_a_rule_changes_at_once_and_a_test_starts_a_new_episode():
    phases = [Phase(trials=7), Phase(trials=7, reverse=True), Phase(feedback=False)]
    steps = next(batches("NBack-interleaved-v0", 30, seed=0, curriculum=Curriculum(phases)))
    letters = steps.observations.argmax(axis=1)
    scored = steps.targets >= 0
    np.testing.assert_array_equal(
        steps.targets[scored], ((letters == np.roll(letters, 2)) ^ steps.phases)[scored]
    )
    assert np.flatnonzero(steps.episode_starts).tolist() == [0, np.argmax(steps.phases == 2)]


def test_the_keys_come_from_a_file_and_mistakes_are_named(tmp_path):
    (tmp_path / "c.toml").write_text(
        "[[phase]]\ntrials = 9\nReverse = true\nvalidity = 0.8\n[[phase]]\nfeedback = false"
    )
    first, last = gym.make(ID, curriculum=tmp_path / "c.toml").paradigm.curriculum.phases
    assert (first.reverse, first.validity, first.feedback, last.feedback) == (True, 0.8, True, False)
    for keys, message in [
        ({"validity": 80}, "validity must be a number from 0 to 1"),
        ({"feedback": 0.5}, "unknown value of feedback"),
        ({"feedback": False, "validity": 0.8}, "no effect without feedback"),
    ]:
        with pytest.raises(ValueError, match=message):
            Phase(**keys)
