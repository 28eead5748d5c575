"""The published models, against plain transcriptions of their equations and their papers' effects."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from scipy.special import softmax

import agents
import ctrl_envs
import ctrl_lab
from agents.base import Agent

AX, TREES, SET_SIZE = "OneTwoAX-interleaved-v0", "Trees-blocked-v0", "SetSize-interleaved-v0"


def test_her_learns_unshaped_1_2_ax():
    envs = [gym.make(AX) for _ in range(5)]
    for seed, env in enumerate(envs, 1000):
        agent = agents.make("her", env, seed).learn(5000)
    assert 800 < np.median([env.clock.trials_to_criterion for env in envs]) < 3000
    assert ctrl_lab.evaluate(agent, AX).balanced_accuracy > 0.95


def test_steps_of_her_agree_with_the_equations_in_full_matrices():
    n, rates, decays, rng = 8, [0.2, 0.05, 0.05], [0.1, 0.5, 0.99], np.random.default_rng(0)
    agent = agents.make("her", gym.make(AX), learning_rate=0.2, upper_rate=0.05, gate_rate=0.5)
    weights, gates = [np.zeros((n, 4 * n**level)) for level in range(3)], np.zeros((3, n, n))
    memories, traces = np.zeros((2, 3, n))
    for shown in rng.integers(3, size=300):
        stimulus, draws = np.eye(n)[shown], np.random.default_rng()
        draws.bit_generator.state = agent.rng.bit_generator.state
        agent.decision.action = action = agent.choose(stimulus)
        for level, uniform in enumerate(draws.random(3)):
            values = gates[level].T @ stimulus
            stores = softmax(35 * np.array([values @ stimulus, values @ memories[level]]))[0]
            if (not memories[level].any() or uniform < stores) and not memories[level, shown]:
                memories[level], traces[level] = stimulus, 0
            traces[level] *= decays[level]
            traces[level, shown] = 1
        modulated = list(weights)
        for level in (1, 0):
            modulated[level] = weights[level] + (modulated[level + 1].T @ memories[level + 1]).reshape(n, -1)
        lowest = modulated[0].T @ memories[0]
        np.testing.assert_allclose(agent.decision.preferences, 15 * (lowest[::2] - lowest[1::2]), atol=1e-9)

        agent.reinforce(reward := float(rng.random() < 0.6), True)
        outcome, mask = np.eye(4)[2 * action + (not reward)], np.ones(4)
        for level, held in enumerate(memories):
            error, left = (
                mask * (outcome - modulated[level].T @ held),
                mask * (outcome - weights[level].T @ held),
            )
            gates[level] += 0.5 * np.outer(traces[level], modulated[level] @ error * held)
            weights[level] = weights[level] + rates[level] * np.outer(held, error)
            outcome, mask = np.outer(held, left).ravel(), np.outer(held, mask).ravel()
    np.testing.assert_allclose(agent.gates, gates, atol=1e-9)
    assert abs(gates).max(axis=(1, 2)).min() > 0.01


def test_a_step_of_hebbian_is_a_gradient_step_on_expected_reward_and_then_ojas_rule():
    agent = agents.make(
        "hebbian", gym.make("Trees-interleaved-v0"), learning_rate=0.3, sluggishness=0.6
    ).learn(50)
    steps = next(ctrl_envs.batches("Trees-interleaved-v0", 1, seed=1))
    seen, target = steps.observations[-1], steps.targets[-1:]
    hidden, output, bias = (torch.tensor(array, requires_grad=True) for array in agent.network[:3])
    units = torch.tensor(0.6 * agent.units + 0.4 * (seen[:2].astype(float) - 0.5))
    inputs = torch.cat([units, torch.tensor(seen - agent.network.mean)[2:]])
    (output @ (inputs @ hidden + 0.1).relu() + bias).softmax(0)[target].backward()
    expected = [(weight + 0.3 * weight.grad).detach() for weight in (hidden, output, bias)]
    drive = units @ expected[0][:2]
    expected[0][:2] += 0.05 * drive * (units[:, None] - drive * expected[0][:2])
    agent.update(ctrl_envs.Steps(seen[None], target, None, None, np.zeros(1, bool)))
    for own, other in zip(agent.network, expected, strict=False):
        np.testing.assert_allclose(own, other, atol=1e-9)


def test_the_hebbian_step_keeps_the_first_task_and_sluggish_units_harm_interleaving():
    def north(env, trials, **settings):
        runs = [
            agents.make("hebbian", gym.make(env), seed, **settings).learn(trials)
            for seed in range(1000, 1008)
        ]
        return np.mean(
            [ctrl_lab.evaluate(run.settled(), TREES).by_context["accuracy"]["north"] for run in runs]
        )

    assert north(TREES, 16_384) > 0.97
    assert north(TREES, 16_384, hebbian_rate=0) < 0.7
    assert north("Trees-interleaved-v0", 400) > north("Trees-interleaved-v0", 400, sluggishness=0.9) + 0.08


@pytest.mark.parametrize(
    ("name", "env", "message"),
    [
        ("her", TREES, "one stimulus at a time"),
        ("her", SET_SIZE, "200 are too many"),
        ("hebbian", AX, "together with each stimulus"),
        ("hebbian", SET_SIZE, "one of several cues"),
    ],
)
def test_a_task_that_a_model_cannot_represent_is_refused(name, env, message):
    with pytest.raises(ValueError, match=message):
        agents.make(name, gym.make(env)).learn(5)


def test_rlwm_agrees_with_its_equations_in_bulk_and_step_by_step():
    steps, rng = next(ctrl_envs.batches(SET_SIZE, 600, seed=0)), np.random.default_rng(0)
    choices = np.where(rng.random(600) < 0.6, steps.targets, rng.integers(3, size=600))
    values, expected = np.full((200, 3), 1 / 3), []
    for picture, target, start, choice in zip(
        steps.observations.argmax(1), steps.targets, steps.episode_starts, choices, strict=True
    ):
        if start:
            held, seen = np.full((200, 3), 1 / 3), set()
        seen.add(picture)
        share = 0.8 * min(1, 2.5 / len(seen))
        expected.append(share * softmax(8 * held[picture]) + (1 - share) * softmax(8 * values[picture]))
        held += 0.2 * (1 / 3 - held)
        weight = 1 if choice == target else 0.4
        values[picture, choice] += weight * 0.1 * ((choice == target) - values[picture, choice])
        held[picture, choice] += weight * ((choice == target) - held[picture, choice])
    settings = {"reliance": 0.8, "capacity": 2.5, "decay": 0.2, "error_weight": 0.4, "inverse_temperature": 8}
    for lead in agents.find("rlwm").lead, Agent.lead:
        agent = agents.make("rlwm", gym.make(SET_SIZE), **settings)
        np.testing.assert_allclose(
            np.exp(lead(agent, steps, np.where(np.eye(3)[choices], np.inf, 0))), expected
        )


def test_a_subclass_of_rlwm_is_led_through_its_own_methods():
    class Deaf(agents.find("rlwm")):
        def reinforce(self, reward, scored):
            pass

    steps = next(ctrl_envs.batches(SET_SIZE, 50, seed=0))
    assert np.exp(Deaf(gym.make(SET_SIZE)).lead(steps, np.zeros((50, 3)))) == pytest.approx(
        np.full((50, 3), 1 / 3)
    )


@pytest.mark.parametrize("name", ["q-learning", "rlwm"])
def test_a_table_of_values_learns_every_picture(name):
    agent = agents.make(name, gym.make(SET_SIZE), 1000).learn(12_000)
    assert ctrl_lab.evaluate(agent, SET_SIZE).accuracy > 0.95


def test_a_block_of_set_size_shows_each_of_its_pictures_ten_times_and_each_has_one_key():
    steps, keys = next(ctrl_envs.batches(SET_SIZE, 4000, seed=0)), {}
    pictures, starts = steps.observations.argmax(axis=1), np.flatnonzero(steps.episode_starts)
    for start, block in zip(starts[:-1], np.split(pictures, starts[1:]), strict=False):
        assert np.unique(block, return_counts=True)[1].tolist() == [10] * (2 + steps.contexts[start])
    assert all(
        keys.setdefault(picture, key) == key for picture, key in zip(pictures, steps.targets, strict=True)
    )
    assert (
        next(ctrl_envs.batches(SET_SIZE, 400, seed=0, split="test")).observations.sum(axis=0).tolist()
        == [2] * 200
    )
