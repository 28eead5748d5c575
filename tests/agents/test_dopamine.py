import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import TransformAction, TransformObservation, TransformReward

import agents
import ctrl_lab
from ctrl_envs import Curriculum, Phase

AX = "OneTwoAX-interleaved-v0"
CUE_ONCE = "SocialHierarchy-cueonce-v0"
SEEDS = range(1000, 1005)


def trials_to_criterion(env, seed, trials=800, **settings):
    agents.make("dopamine", env, seed=seed, **settings).learn(trials)
    found = env.unwrapped.clock.trials_to_criterion
    return np.inf if found is None else found


def worst_accuracy(agent, env_id, steps=1500):
    """On the test split through `predict`, of the worst pair of context and correct action."""
    env = gym.make(env_id, split="test", test_order="training")
    observation, _ = env.reset(seed=1)
    state, ended, outcomes = None, True, {}
    for _ in range(steps):
        action, state = agent.predict(observation, state, ended)
        observation, reward, _, ended, info = env.step(action)
        if info["target"] >= 0:
            outcomes.setdefault((info["context"], info["target"]), []).append(reward)
        if ended:
            observation, _ = env.reset()
    return min(map(np.mean, outcomes.values()))


def scrambled(seed):
    """1-2-AX with its channels shuffled and its buttons swapped."""
    env, order = gym.make(AX), np.random.default_rng(seed).permutation(8)
    env = TransformObservation(env, lambda observation: observation[order], env.observation_space)
    return TransformAction(env, lambda action: 1 - action, env.action_space)


def assert_same_state(first, second):
    np.testing.assert_equal(first.state_dict(), second.state_dict())


@pytest.mark.parametrize("make_env", [lambda seed: gym.make(AX), scrambled], ids=["plain", "scrambled"])
def test_learns_unshaped_1_2_ax_in_every_run(make_env):
    trials = [trials_to_criterion(make_env(seed), seed) for seed in range(1000, 1100)]
    assert max(trials) < np.inf
    assert np.median(trials) <= 250


def test_frozen_gates_stay_at_zero_and_are_far_slower():
    assert np.median([trials_to_criterion(gym.make(AX), seed, 4000, gate_rate=0) for seed in SEEDS]) > 1000
    agent = agents.make("dopamine", gym.make("OneTwoAX-blocked-v0"), gate_rate=0).learn(2000)
    assert not agent.synapses.gate_weights.any()


@pytest.mark.parametrize(
    ("env_id", "trials"),
    [
        (AX, 16_384),
        ("OneTwoAX-blocked-v0", 16_384),
        ("OneTwoAX-shaping-v0", 16_384),
        ("DelayedResponse-interleaved-v0", 200),
        ("ConditionalDelayedResponse-interleaved-v0", 200),
        ("DelayedAlternation-interleaved-v0", 200),
        ("SocialHierarchy-blocked-v0", 16_384),
        ("SocialHierarchy-interleaved-v0", 16_384),
        (CUE_ONCE, 16_384),
        ("Trees-interleaved-v0", 1000),
        ("AXCPT-interleaved-v0", 1000),
        ("StoreIgnoreRecall-interleaved-v0", 4000),
        ("NBack-interleaved-v0", 16_384),
        ("NestedAX-interleaved-v0", 16_384),
        ("Stroop-blocked-v0", 16_384),
    ],
)
def test_one_setting_solves_every_task(env_id, trials):
    for seed in SEEDS:
        agent = agents.make("dopamine", gym.make(env_id), seed=seed).learn(trials)
        assert worst_accuracy(agent, env_id) >= 0.98
        assert ctrl_lab.evaluate(agent, env_id, seed).balanced_accuracy >= 0.98


@pytest.mark.parametrize("env_id", ["DelayedResponse-interleaved-v0", "DelayedAlternation-interleaved-v0"])
def test_one_trial_teaches_the_responses_to_two_stimuli(env_id):
    seeds = range(1000, 1040)
    usual, *lesioned = (
        np.median([trials_to_criterion(gym.make(env_id), seed, 200, **settings) for seed in seeds])
        for settings in ({}, {"first_trust": 1}, {"revaluation": 0})
    )
    assert usual <= 1 < min(lesioned)


def test_lasting_errors_shift_learning_to_memory():
    usual, trusting = (
        np.median([trials_to_criterion(gym.make(CUE_ONCE), seed, 7000, **settings) for seed in SEEDS])
        for settings in ({}, {"least_trust": 1})
    )
    assert usual < 0.75 * trusting


def test_slots_are_recruited_where_two_are_too_few_and_are_needed_there():
    nested = "NestedAX-interleaved-v0"
    two, four = (agents.make("dopamine", gym.make(nested), 1000, slots=slots).learn(8000) for slots in (2, 4))
    assert ctrl_lab.evaluate(two, nested).balanced_accuracy < 0.95
    assert four.record(50).memory[:, 2:].any(axis=(0, 2)).all()
    easy = agents.make("dopamine", gym.make("AXCPT-interleaved-v0"), 1000).learn(8000)
    assert not easy.record(50).memory[:, 2:].any()


def test_a_thousand_channels_work_in_memory_that_grows_no_faster_than_they_do():
    def spread(channels):
        places = np.random.default_rng(0).choice(channels, 8, replace=False)
        return TransformObservation(
            gym.make(AX),
            lambda seen: np.bincount(places, seen, channels).astype(np.float32),
            Box(0, 1, (channels,)),
        )

    assert np.median([trials_to_criterion(spread(1000), seed) for seed in SEEDS]) <= 250
    sizes = [
        sum(a.nbytes for a in agents.make("dopamine", spread(n)).state_dict().values()) for n in (1000, 4000)
    ]
    assert sizes[1] <= 4 * sizes[0]


def test_recovers_when_novelty_has_opened_the_wrong_gates():
    # The letters are absent for long enough to count as new, so they overwrite the digit when they come.
    curriculum = Curriculum(
        [Phase(variant="digits", trials=300), Phase(variant="letters", trials=300), Phase()]
    )
    for seed in SEEDS:
        assert trials_to_criterion(gym.make(AX, curriculum=curriculum), seed, 4000) < np.inf


def test_finds_the_right_button_among_five():
    for seed in SEEDS:
        env = TransformAction(gym.make(AX), lambda action: {3: 0, 1: 1}.get(action, 0), Discrete(5))
        assert trials_to_criterion(env, seed, 3000) < np.inf


def test_the_slow_slot_learns_to_hold_the_digit_and_the_fast_one_the_last_stimulus():
    agent = agents.make("dopamine", gym.make(AX), seed=1000).learn(4000)
    recording = agent.record(500)
    shown = recording.observations.argmax(axis=1)
    last_digit = np.maximum.accumulate(np.where(shown < 2, np.arange(500), -1))
    known = last_digit >= 0
    assert np.mean(recording.memory[known, 0].argmax(axis=1) == shown[last_digit[known]]) > 0.95
    assert np.mean(recording.memory[:, 1].argmax(axis=1) == shown) > 0.95
    assert recording.gates[shown < 2, 0].min() > 5 * recording.gates[shown >= 2, 0].max()


def test_a_recording_is_what_learn_does_step_by_step():
    recorded, plain = (agents.make("dopamine", gym.make("DelayedResponse-interleaved-v0")) for _ in range(2))
    recording = recorded.record(10)
    assert_same_state(recorded, plain.learn(10))
    assert recording.scored.tolist() == [False, True] * 10
    assert recording.prediction_errors[:2].tolist() == [0, recording.rewards[1] - 0.5]
    assert not recording.gates[1::2].any()
    assert recording.memory[0] == pytest.approx(
        np.outer([0.269, 0.900, 0, 0], recording.observations[0]), abs=1e-3
    )


def test_reward_is_all_that_it_learns_from():
    class Misleading(gym.Wrapper):
        def step(self, action):
            *outcome, info = self.env.step(action)
            return *outcome, {"target": min(info["target"], 0), "context": 7, "phase": 7}

    honest, misled = gym.make("OneTwoAX-shaping-v0"), Misleading(gym.make("OneTwoAX-shaping-v0"))
    assert_same_state(*(agents.make("dopamine", env).learn(600) for env in (honest, misled)))


def test_probes_saving_and_copying_leave_training_as_it_was(tmp_path):
    agent = agents.make("dopamine", gym.make(AX), seed=3).learn(77)
    agent.predict(np.eye(8), deterministic=False)
    agent.save(tmp_path / "agent")
    whole = agents.make("dopamine", gym.make(AX), seed=3).learn(300)
    for resumed in (copy.deepcopy(agent), agents.load(tmp_path / "agent"), agent):
        assert_same_state(resumed.learn(223), whole)


def test_predict_keeps_a_memory_for_each_row():
    agent = agents.make("dopamine", gym.make(AX), seed=1000).learn(2000)
    state = None
    for symbols in zip("1AX", "2AX", "2BY", "1BY", strict=True):
        actions, state = agent.predict(np.eye(8)[["12ABCXYZ".index(symbol) for symbol in symbols]], state)
    assert actions.tolist() == [1, 0, 1, 0]


def test_refuses_what_it_cannot_learn_from():
    with pytest.raises(ValueError, match="Set cells lower"):
        agents.make("dopamine", TransformAction(gym.make(AX), int, Discrete(1000)), slots=6)
    with pytest.raises(ValueError, match="at least 2 actions"):
        agents.make("dopamine", TransformAction(gym.make(AX), int, Discrete(1)))
    with pytest.raises(ValueError, match="gate_rate"):
        agents.make("dopamine", gym.make(AX), gate_rate=-1)
    with pytest.raises(ValueError, match="rewards from 0 to 1"):
        agents.make("dopamine", TransformReward(gym.make(AX), lambda reward: 2 * reward - 1)).learn(100)
    broken = TransformObservation(gym.make(AX), lambda observation: observation * np.nan, Box(0, 1, (8,)))
    with pytest.raises(FloatingPointError, match="diverged"):
        agents.make("dopamine", broken).learn(1)
