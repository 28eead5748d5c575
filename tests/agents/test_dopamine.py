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
    assert np.median(trials) <= 200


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


@pytest.mark.parametrize("env_id", [AX, "SocialHierarchy-interleaved-v0"])
@pytest.mark.parametrize(("reversals", "validity"), [(0, 0.8), (1, 1.0), (1, 0.8)])
def test_one_setting_copes_with_noise_and_with_a_late_reversal(env_id, reversals, validity):
    passed = []
    for seed in range(1000, 1010 if env_id == AX else 1002):
        env = gym.make(env_id, curriculum="reversal", reversals=reversals, validity=validity)
        agent = agents.make("dopamine", env, seed=seed).learn(16_384)
        passed.append(ctrl_lab.evaluate(agent, env_id, seed).balanced_accuracy >= 0.95)
    assert np.mean(passed) >= 0.9


def test_doubt_is_what_copes_with_noise():
    env = gym.make(AX, curriculum=Curriculum([Phase(validity=0.8)]))
    trusting = [agents.make("dopamine", env, seed, most_doubt=0).learn(6000) for seed in SEEDS]
    assert np.mean([ctrl_lab.evaluate(agent, AX).balanced_accuracy for agent in trusting]) < 0.9


def test_each_gain_scales_errors_of_its_own_sign():
    firsts = [
        agents.make("dopamine", gym.make(AX), seed, burst_gain=0.2, dip_gain=0.6).record(1)
        for seed in range(10)
    ]
    assert {(one.rewards[0], one.prediction_errors[0]) for one in firsts} == {(1, 0.1), (0, -0.3)}


def test_memory_decays_and_is_noisy_in_a_delay_both_in_training_and_in_tests():
    delayed, shown = "DelayedResponse-interleaved-v0", np.eye(9, 8)[[0, 8]]
    agent = agents.make("dopamine", gym.make(delayed), memory_decay=0.25)
    for before, after in agent.record(1).memory, agent.activity(shown)["slots"]:
        assert before.any()
        assert after == pytest.approx(0.75 * before)
    agent.change(memory_decay=0, memory_noise=0.1)
    trained = np.diff(agent.record(300).memory[:, :2], axis=0)[::2]
    tested = np.diff(agent.activity(np.tile(shown, (300, 1, 1)))["slots"][..., :16], axis=1)
    assert [trained.std(), tested.std()] == pytest.approx([0.1, 0.1], rel=0.05)


def test_slots_are_recruited_where_two_are_too_few_and_are_needed_there():
    nested = "NestedAX-interleaved-v0"
    two, four = (agents.make("dopamine", gym.make(nested), 1000, slots=slots).learn(8000) for slots in (2, 4))
    assert ctrl_lab.evaluate(two, nested).accuracy < 0.95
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


@pytest.mark.parametrize("noise", [0, 0.05])
def test_probes_saving_and_copying_leave_training_as_it_was(tmp_path, noise):
    agent = agents.make("dopamine", gym.make(AX), seed=3, memory_noise=noise).learn(77)
    agent.predict(np.eye(8), deterministic=False)
    agent.save(tmp_path / "agent")
    whole = agents.make("dopamine", gym.make(AX), seed=3, memory_noise=noise).learn(300)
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
