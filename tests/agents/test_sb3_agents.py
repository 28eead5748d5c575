"""What the Stable-Baselines3 agents promise beyond test_interface.py."""
# ruff: noqa: NPY002

import random

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.wrappers import TransformObservation, TransformReward
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy

import agents
import ctrl_envs
from agents.randomness import torch_defaults
from agents.sb3.internals import LstmPolicy

NAMES = ["ppo", "ppo-pfc", "a2c", "dqn", "recurrent-ppo"]
SOCIAL, AX = "SocialHierarchy-interleaved-v0", "OneTwoAX-interleaved-v0"


def make(name, id=SOCIAL, seed=0, **settings):
    return agents.make(name, gym.make(id, log=True), seed=seed, **settings)


def balanced_accuracy(agent, id):
    steps = next(ctrl_envs.batches(id, 2000, seed=0, split="test"))
    episodes = np.split(steps.observations, steps.episode_starts.nonzero()[0][1:])
    right = np.concatenate([agent.predict(episode[None])[0][0] for episode in episodes]) == steps.targets
    cells = 2 * steps.contexts + steps.targets
    return np.mean([right[cells == cell].mean() for cell in range(4)])


@pytest.mark.parametrize(
    ("name", "id", "trials"),
    [
        ("ppo", SOCIAL, 6144),
        ("a2c", SOCIAL, 16_384),
        ("dqn", SOCIAL, 4096),
        ("ppo-pfc", "SocialHierarchy-blocked-v0", 16_384),
        ("ppo-pfc", "OneTwoAX-blocked-v0", 16_384),
        ("recurrent-ppo", AX, 16_384),
    ],
)
def test_the_defaults_learn(name, id, trials):
    assert balanced_accuracy(make(name, id, seed=1000).learn(trials), id) >= 0.98


@pytest.mark.parametrize("name", NAMES)
def test_the_result_is_that_of_the_models_own_learn(name):
    settings = {"exploration_trials": 1, "train_freq": 2} if name == "dqn" else {}
    ours, theirs = (make(name, AX, **settings) for _ in range(2))
    for trials in (100, 700, 224):
        ours.learn(trials)
    if name == "dqn":
        theirs.model.exploration_schedule = lambda _: theirs.settings.exploration_final_eps
    with theirs.randomness.in_force(), torch_defaults():
        theirs.model.learn(1024)
    assert ours.model._n_updates > 0
    np.testing.assert_equal(ours.state_dict()["weights"], theirs.state_dict()["weights"])


@pytest.mark.parametrize("name", NAMES)
def test_odd_calls_with_saves_between_equal_one_long_call(name, tmp_path):
    def fresh():
        env = gym.make("OneTwoAX-shaping-v0", streak=4, log=True)
        small = {"buffer_size": 200} if name == "dqn" else {"n_steps": 10}
        batch = {"batch_size": 70} if "ppo" in name else {}
        return agents.make(name, env, seed=3, n_envs=7, **small, **batch)

    pieces, asked = fresh(), 0
    for trials in (0, 1, 1, 45, 0, 333, 2, 418):
        pieces.learn(trials).save(tmp_path / "agent")
        asked += trials
        assert asked <= pieces.trials == pieces.env.unwrapped.clock.trials < asked + 7
        pieces = agents.load(tmp_path / "agent")
    whole = fresh().learn(asked)
    np.testing.assert_equal(pieces.state_dict(), whole.state_dict())
    assert whole.model.num_timesteps > whole.trials  # some steps were not scored
    assert whole.env.unwrapped.clock.phase_index > 0


def global_state():
    return random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()


@pytest.mark.parametrize("name", ["ppo", "dqn", "recurrent-ppo"])
def test_results_depend_on_the_seed_alone_and_global_generators_stay_as_they_were(name):
    alone = make(name).learn(1024)
    np.random.seed(1), torch.manual_seed(1), np.random.normal()
    before, first, second = global_state(), make(name), make(name, seed=1)
    for _ in range(2):
        for agent in (first, second):
            with torch.no_grad():
                agent.learn(512).predict(np.eye(34), deterministic=False)
    np.testing.assert_equal(global_state(), before)
    np.testing.assert_equal(first.state_dict(), alone.state_dict())
    assert not np.array_equal(*(np.hstack(agent.env.unwrapped.clock.log)[2] for agent in (first, second)))


@pytest.mark.parametrize(
    ("name", "twin", "id", "settings"),
    [
        ("ppo", "mlp", SOCIAL, {}),
        ("a2c", "mlp", AX, {}),
        ("dqn", "mlp", SOCIAL, {"hidden_size": 20}),
        ("ppo-pfc", "pfc", SOCIAL, {"maintenance": 0.9, "strength": 0.5}),
        ("ppo-pfc", "pfc", AX, {}),
    ],
)
def test_the_body_is_that_of_the_supervised_twin(name, twin, id, settings):
    """On the observations of copy 0, as the model gets them in training."""
    model, envs = (agent := make(name, id, **settings)).model, agent.model.get_env()
    inputs = [envs.reset()[0]] + [envs.step(np.zeros(32, int))[0][0] for _ in range(39)]
    body = (model.q_net if name == "dqn" else model.policy).features_extractor
    layers = make(twin, id, **settings).activity(next(ctrl_envs.batches(id, 40, seed=0)).observations[None])
    np.testing.assert_allclose(
        body(torch.tensor(np.array(inputs))).detach(), layers.get("gated", layers["hidden"])[0], atol=1e-6
    )


def test_the_control_state_ends_with_an_episode_but_reaches_its_last_observation():
    envs = make("ppo-pfc", maintenance=0.9, n_envs=32).model.get_env()
    envs.reset()
    for _ in range(192):
        inputs, _, ended, infos = envs.step(np.zeros(32, int))
    assert ended.all()
    assert (np.sort(inputs[:, :2]) == [0, 1]).all()
    assert np.mean([info["terminal_observation"][:2].min() for info in infos]) > 0.5


def test_every_copy_is_seen_through_the_wrappers():
    env = TransformReward(gym.make(SOCIAL), lambda reward: 1 - reward)
    agent = agents.make("dqn", env, seed=0).learn(3072)
    assert balanced_accuracy(agent, SOCIAL) < 0.05
    assert env.unwrapped.clock.trials == 3072


class Noisy(gym.ObservationWrapper):
    def observation(self, observation):
        return observation + self.np_random.normal(0, 0.1, observation.shape)


def test_a_noisy_wrapper_goes_on_exactly_after_an_evaluation_and_a_load(tmp_path):
    def fresh():
        return Noisy(gym.make("OneTwoAX-blocked-v0", block_trials=300))

    agent = agents.make("ppo-pfc", fresh()).learn(100)
    evaluate_policy(agent, agent.env, 1, warn=False)
    evaluate_policy(agent.learn(100).model, agent.model.get_env(), 1, warn=False)
    agent.learn(100).save(tmp_path / "agent")
    assert agents.load(tmp_path / "agent").predict(np.eye(8))[0].shape == (8,)
    agent = agents.load(tmp_path / "agent", env=fresh()).learn(300)
    np.testing.assert_equal(agent.state_dict(), agents.make("ppo-pfc", fresh()).learn(600).state_dict())


def test_evaluating_on_the_models_own_copies_leaves_training_untouched():
    agent = make("ppo-pfc", AX).learn(300)
    evaluate_policy(agent.model, agent.model.get_env(), 1, warn=False)
    np.testing.assert_equal(agent.learn(300).state_dict(), make("ppo-pfc", AX).learn(600).state_dict())


def test_the_model_works_on_its_own(tmp_path):
    agent, seen = make("ppo").learn(512), next(ctrl_envs.batches(SOCIAL, 100, seed=0)).observations
    agent.model.save(tmp_path / "model")
    actions, _ = PPO.load(tmp_path / "model", device="cpu").predict(seen, deterministic=True)
    np.testing.assert_equal(actions, agent.predict(seen)[0])
    agent.model.learn(256)
    with pytest.raises(ValueError, match="trained on its own"):
        agent.learn(1)


def test_a_wrapper_may_change_the_size_of_observations_except_for_the_gated_agent():
    space = gym.spaces.Box(0, 1, (16,))
    env = TransformObservation(gym.make(AX), lambda seen: np.tile(seen, 2), space)
    assert agents.make("a2c", env).learn(128).predict(np.zeros(16))[0] in (0, 1)
    with pytest.raises(ValueError, match="needs to know the cues"):
        agents.make("ppo-pfc", env)


@pytest.mark.parametrize("late_starts", [0, 1])
def test_the_fast_lstm_pass_equals_the_stock_one(late_starts):
    torch.manual_seed(0)
    starts = torch.zeros(3, 5)
    starts[1, 0], starts[2, 3] = 1, late_starts
    given = torch.rand(15, 2), tuple(torch.rand(2, 1, 3, 4)), starts.flatten(), torch.nn.LSTM(2, 4)
    torch.testing.assert_close(
        LstmPolicy._process_sequence(*given), RecurrentActorCriticPolicy._process_sequence(*given)
    )


def test_dqn_explores_less_as_trials_go_by():
    agent, rates = make("dqn", exploration_trials=256, exploration_final_eps=0.2), []
    for _ in range(3):
        agent.learn(128)
        seen = np.tile(np.eye(34)[0], (4000, 1))
        rates.append(2 * np.mean(agent.predict(seen, deterministic=False)[0] != agent.predict(seen)[0]))
    np.testing.assert_allclose(rates, [0.6, 0.2, 0.2], atol=0.04)


@pytest.mark.parametrize("name", NAMES)
def test_diverged_weights_are_an_error(name):
    env = TransformReward(gym.make(SOCIAL), lambda reward: np.nan)
    with pytest.raises(FloatingPointError, match=f"{name} diverged"):
        agents.make(name, env).learn(512)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("ppo", {"n_envs": 0}, "n_envs=0"),
        ("ppo", {"n_steps": 10**9}, "n_envs × n_steps"),
        ("ppo", {"maintenance": 0.5}, "unknown setting 'maintenance'"),
        ("a2c", {"gamma": 2}, "gamma=2"),
        ("dqn", {"buffer_size": 10**12}, "buffer_size"),
        ("recurrent-ppo", {"n_envs": 4096, "hidden_size": 2048}, "hidden_size must be at most"),
    ],
)
def test_bad_settings_are_named(name, settings, message):
    with pytest.raises(ValueError, match=message):
        make(name, **settings)
