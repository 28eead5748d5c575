import gymnasium as gym
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_equal

import agents
import ctrl_envs

ONE_TWO_AX = "OneTwoAX-interleaved-v0"


def lstm(env_id=ONE_TWO_AX, seed=0, **settings):
    return agents.make("lstm", gym.make(env_id), seed=seed, **settings)


def balanced_accuracy(agent, env_id):
    steps = next(ctrl_envs.batches(env_id, 1000, seed=1, split="test"))
    episodes = np.split(steps.observations, np.flatnonzero(steps.episode_starts)[1:])
    responses = np.concatenate([agent.predict(episode[None])[0][0] for episode in episodes])
    return np.mean([np.mean(responses[steps.targets == action] == action) for action in (0, 1)])


@pytest.mark.parametrize(
    ("env_id", "least"),
    [(ONE_TWO_AX, 0.98), ("SocialHierarchy-interleaved-v0", 0.98), ("SocialHierarchy-cueonce-v0", 0.95)],
)
def test_it_learns(env_id, least):
    agent = lstm(env_id, seed=1000)
    assert balanced_accuracy(agent, env_id) < 0.7
    assert balanced_accuracy(agent.learn(16_384), env_id) >= least


def test_updates_match_a_plain_loop_over_single_steps():
    steps = next(ctrl_envs.batches("DelayedResponse-interleaved-v0", 30, seed=0))
    starts = np.arange(60) % 14 == 0
    agent = lstm(hidden_size=5, truncation=8, learning_rate=0.01, weight_decay=0.5)
    first = agent.state_dict()["weights"]
    cell, readout = torch.nn.LSTMCell(8, 5), torch.nn.Linear(5, 2)
    weights = [*cell.parameters(), *readout.parameters()]
    for weight, array in zip(weights, first.values(), strict=True):
        weight.data = torch.tensor(array)
    optimiser = torch.optim.AdamW(weights, lr=0.01, weight_decay=0.5)
    memory, losses, responses = None, [], []
    for step, (observation, target) in enumerate(zip(steps.observations, steps.targets, strict=True)):
        memory = cell(torch.tensor(observation), None if starts[step] else memory)
        if target >= 0:
            logits = readout(memory[0])
            responses.append(int(logits.argmax()))
            losses.append(-logits.log_softmax(0)[target])
        if step % 8 == 7:
            optimiser.zero_grad()
            torch.stack(losses).mean().backward()
            optimiser.step()
            memory, losses = tuple(part.detach() for part in memory), []

    preferences = agent.update(steps._replace(episode_starts=starts))
    assert preferences[steps.targets >= 0].argmax(axis=1).tolist() == responses
    for weight, array in zip(weights, agent.state_dict()["weights"].values(), strict=True):
        assert_allclose(array, weight.detach(), atol=1e-5)


@pytest.mark.parametrize("env_id", ctrl_envs.ids())
def test_a_wrapped_environment_gives_the_same_run(env_id):
    bare, inner = gym.make(env_id, log=True), gym.make(env_id, log=True)
    whole = agents.make("lstm", bare, hidden_size=8).learn(220)
    stepped = agents.make("lstm", gym.Wrapper(inner), hidden_size=8).learn(220)
    assert_equal(stepped.state_dict(), whole.state_dict())
    assert_equal(np.hstack(inner.unwrapped.clock.log), np.hstack(bare.unwrapped.clock.log))


def test_probing_saving_and_loading_within_a_window_change_nothing(tmp_path):
    agent = lstm().learn(77)
    agent.predict(np.eye(8), deterministic=False)
    agent.predict(np.eye(8)[None])[0]
    agent.save(tmp_path / "agent")
    assert_equal(agents.load(tmp_path / "agent").learn(223).state_dict(), lstm().learn(300).state_dict())


def test_predict_agrees_with_respond_and_forgets_at_episode_starts():
    agent = lstm().learn(6000)
    one, two, a, x = np.eye(8)[[0, 1, 2, 5]]
    episodes = np.array([[one, a, x], [two, a, x]])
    assert agent.predict(episodes)[0].tolist() == [[0, 0, 1], [0, 0, 0]]
    state = None
    for step in range(3):
        actions, state = agent.predict(episodes[:, step], state)
    assert actions.tolist() == [1, 0]
    assert_equal(agent.predict([a, a], state, [True, True]), agent.predict([a, a]))


def test_a_window_without_a_scored_step_changes_no_weight():
    agent = lstm(truncation=4)
    before = agent.state_dict()["weights"]
    agent.update(ctrl_envs.Steps(np.eye(8, dtype=np.float32), *np.full((3, 8), -1), np.zeros(8, bool)))
    assert_equal(agent.state_dict()["weights"], before)


def test_it_leaves_the_global_generator_alone():
    before = torch.get_rng_state()
    lstm().learn(40)
    assert torch.equal(torch.get_rng_state(), before)


def test_diverged_weights_raise():
    env = gym.make(ONE_TWO_AX)
    broken = gym.wrappers.TransformObservation(env, lambda seen: seen * np.nan, env.observation_space)
    with pytest.raises(FloatingPointError, match="diverged"):
        agents.make("lstm", broken).learn(40)
