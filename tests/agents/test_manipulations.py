"""Every family under misleading and withheld feedback, and with settings that change after training."""

from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import RecordEpisodeStatistics

import agents
import ctrl_lab
from ctrl_envs import Curriculum, Phase

AX, TREES = "OneTwoAX-interleaved-v0", "Trees-interleaved-v0"
LEARNERS = [name for name in agents.AGENTS if name not in ("random", "memoryless")]
NOT_LEARNED = {"counters", "asked", "randomness", "action_rng", "memory"}  # of Stable-Baselines3 agents


def learned(agent):
    return deepcopy({key: part for key, part in agent.state_dict().items() if key not in NOT_LEARNED})


@pytest.mark.parametrize("wrap", [lambda env: env, RecordEpisodeStatistics], ids=["plain", "wrapped"])
@pytest.mark.parametrize("name", LEARNERS)
def test_nothing_is_learned_without_feedback_and_learning_then_goes_on(name, wrap, tmp_path):
    size = 10 if name == "basal-ganglia" else 300
    curriculum = Curriculum([Phase(trials=size), Phase(trials=size, feedback=False), Phase()])
    env = wrap(gym.make(TREES if name == "hebbian" else AX, curriculum=curriculum))
    agent = agents.make(name, env, 1).learn(size)
    before = learned(agent)
    agent.learn(size // 2).save(tmp_path / "agent")
    agent = agents.load(tmp_path / "agent", env).learn(size // 2)
    assert 2 * size <= env.unwrapped.clock.trials == agent.trials < 2 * size + 32
    np.testing.assert_equal(learned(agent), before)
    with pytest.raises(AssertionError):
        np.testing.assert_equal(learned(agent.learn(size)), before)


@pytest.mark.parametrize("name", ["pfc", "dopamine", "ppo-pfc"])
def test_responses_without_feedback_show_what_was_learned_and_use_memory(name):
    env = gym.make(
        "AXCPT-interleaved-v0", curriculum=Curriculum([Phase(trials=4096), Phase(feedback=False)]), log=True
    )
    agents.make(name, env, 1).learn(4096 + 1024)
    _, _, targets, responses = np.hstack(env.clock.log)[:, 4096:]
    assert np.mean(targets == responses) > 0.97  # 0.95 is the most without memory


def test_runs_with_a_test_phase_learn_together_as_they_do_alone():
    curriculum = Curriculum([Phase(streak=8), Phase(trials=40, feedback=False)], repeat=True)
    alone, together = (
        [agents.make("mlp", gym.make(TREES, curriculum=curriculum), s) for s in (0, 1)] for _ in "ab"
    )
    agents.learn_together(together, 400)
    np.testing.assert_equal([learned(one.learn(400)) for one in alone], list(map(learned, together)))


def test_copies_that_could_never_learn_are_refused():
    curriculum = Curriculum([Phase(trials=10), Phase(trials=2, feedback=False)], repeat=True)
    with pytest.raises(ValueError, match="Use fewer copies"):
        agents.make("ppo", gym.make(AX, curriculum=curriculum))


@pytest.mark.parametrize("name", ["mlp", "gated-delta", "lstm", "dopamine", "a2c"])
def test_learners_believe_feedback_that_always_lies_and_gain_nothing_from_a_coin(name):
    def accuracy(validity, seed, trials):
        env = gym.make(TREES, curriculum=Curriculum([Phase(validity=validity)]))
        return ctrl_lab.evaluate(agents.make(name, env, seed).learn(trials), TREES).accuracy

    assert accuracy(0, 0, 4096) < 0.15
    assert np.mean([accuracy(0.5, seed, 512) for seed in range(16)]) == pytest.approx(0.5, abs=0.1)


CHANGES = {
    "pfc": {"learning_rate": 0.02, "maintenance": 0.9, "batch_size": 5},
    "lstm": {"learning_rate": 0.001, "weight_decay": 0.5, "truncation": 4},
    "ewc": {"consolidation": 5},
    "pfc-learned": {"gate_rate": 0.1, "learning_rate": 0.2},
    "gated-delta": {"leak": 0.5},
    "ppo-pfc": {"learning_rate": 0.02, "clip_range": 0.01, "gamma": 0.5, "ent_coef": 1, "strength": 0.3},
    "dqn": {"exploration_final_eps": 0.9, "learning_rate": 0.02},
    "her": {"upper_rate": 0.5, "trace_1": 0.9},
    "rlwm": {"decay": 0.9, "learning_rate": 0.5},
    "dopamine": {"dip_gain": 0.2, "memory_noise": 0.1},
    "basal-ganglia": {"dopamine_gain": 1, "lesions": "direct"},
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_changed_agent_goes_on_as_one_that_is_built_with_those_settings(name, tmp_path):
    size = 5 if name == "basal-ganglia" else 300
    agent, unchanged = (
        agents.make(name, gym.make("OneTwoAX-blocked-v0", block_trials=400), 2).learn(size) for _ in "ab"
    )
    assert agent.change(**CHANGES[name]) is agent
    np.testing.assert_equal(learned(agent), learned(unchanged))
    agent.save(tmp_path / "agent")
    np.testing.assert_equal(learned(agent.learn(size)), learned(agents.load(tmp_path / "agent").learn(size)))
    with pytest.raises(AssertionError):
        np.testing.assert_equal(learned(agent), learned(unchanged.learn(size)))


def test_a_change_that_cannot_take_effect_is_refused_whole():
    agent = agents.make("xdg", gym.make(AX))
    for settings, message in [
        ({"learning_rate": 0.1, "open_share": 0.5}, "open_share is fixed once xdg is made"),
        ({"learning_rate": -1}, "setting learning_rate=-1"),
        ({"learning_rte": 0.1}, "Did you mean 'learning_rate'"),
    ]:
        with pytest.raises(ValueError, match=message):
            agent.change(**settings)
    assert agent.settings.learning_rate == 0.001
