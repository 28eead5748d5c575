"""Wrappers and stock tools give the right result or an error that names the cause."""

import os
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import TransformAction, TransformObservation
from stable_baselines3 import PPO
from stable_baselines3.common import env_util
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

import agents
import ctrl_lab
from agents.sb3 import make_vec_env
from ctrl_envs import Curriculum, Layout, Phase
from ctrl_envs.clock import ShortTrainingWarning

SOCIAL, BLOCKED, AX = "SocialHierarchy-interleaved-v0", "SocialHierarchy-blocked-v0", "OneTwoAX-blocked-v0"
SHUFFLE, FACES = np.random.default_rng(0).permutation(34), np.random.default_rng(0).permutation(16)


def reordered(order, id=BLOCKED, noise=0.0, **options):
    env, rng = gym.make(id, **options), np.random.default_rng(0)
    return TransformObservation(env, lambda seen: seen[order] + noise * rng.normal(size=len(order)), None)


@pytest.mark.parametrize("name", ["pfc", "ppo-pfc", "mlp"])
@pytest.mark.parametrize(
    "env",
    [
        lambda: reordered(SHUFFLE),
        lambda: reordered(SHUFFLE, noise=0.1),
        lambda: reordered([*range(18), *18 + FACES]),
        lambda: reordered([2, 1, 0, 3, 4, 5, 6, 7], AX),
        lambda: reordered(np.arange(27)[::-1], "Trees-blocked-v0"),
    ],
)
def test_an_agent_that_uses_the_layout_refuses_channels_that_have_moved(name, env):
    with pytest.raises(ValueError, match="wrapper that moves its channels"):
        agents.make(name, env()).learn(2000)


@pytest.mark.parametrize("size", [4, 10, 16, 32])
def test_one_shuffled_slot_is_refused_at_once_at_every_size(size):
    faces = size**2
    order = [*range(2 + faces), *2 + faces + np.random.default_rng(0).permutation(faces)]
    with pytest.raises(ValueError, match="wrapper that moves its channels"):
        agents.make("pfc", reordered(order, grid_size=size)).learn(5)
    agents.make("pfc", reordered(np.arange(len(order)), noise=0.3, grid_size=size)).learn(100)


def test_an_agent_without_the_layout_takes_any_order_of_channels():
    assert agents.make("dopamine", reordered(SHUFFLE)).learn(50).trials == 50
    assert agents.make("mlp", declaring(reordered(SHUFFLE), layout=None)).learn(50).encoder.cues == 0


def declaring(env, **attributes):
    vars(env).update(attributes)
    return env


def renamed(**options):
    env = reordered([1, 0, *2 + FACES, *18 + FACES], SOCIAL, **options)
    return declaring(env, layout=env.unwrapped.layout)


def with_layout(env):
    old = env.unwrapped.layout
    env.layout = Layout([old.channels[channel] for channel in SHUFFLE], old.cues, old.slots)
    return env


@pytest.mark.parametrize(
    "make",
    [
        lambda **options: with_layout(reordered(SHUFFLE, SOCIAL, **options)),
        renamed,
        lambda **options: reordered(np.arange(34), SOCIAL, 0.03, **options),
    ],
    ids=["its own layout", "faces and cues renamed", "noise"],
)
def test_a_gated_agent_learns_where_the_layout_holds(make):
    assert (
        ctrl_lab.evaluate(
            agents.make("pfc", make(), learning_rate=0.02).learn(1280), make(split="test")
        ).accuracy
        > 0.98
    )


class Swapped(gym.Wrapper):
    """Swaps the buttons, and the targets to match."""

    def step(self, action):
        *outcome, info = self.env.step(1 - action)
        return *outcome, info | {"target": 1 - info["target"]}


@pytest.mark.parametrize(
    ("name", "trials"), [("mlp", 2048), ("pfc", 1024), ("lstm", 2048), ("pfc-learned", 1536)]
)
@pytest.mark.parametrize("wrap", [lambda env: TransformAction(env, lambda action: 1 - action, None), Swapped])
def test_a_supervised_agent_learns_with_swapped_buttons(name, trials, wrap):
    settings = {} if name == "pfc-learned" else {"learning_rate": 0.02}
    agent = agents.make(name, wrap(gym.make(SOCIAL)), **settings).learn(trials)
    assert ctrl_lab.evaluate(agent, wrap(gym.make(SOCIAL, split="test"))).accuracy > 0.95


def test_actions_that_cannot_be_undone_are_refused():
    with pytest.raises(ValueError, match=r"must change info\['target'\]"):
        agents.make("mlp", TransformAction(gym.make(SOCIAL), lambda action: 0, None)).learn(20)


class SwappedLater(gym.ActionWrapper):
    def action(self, action):
        return 1 - action if self.unwrapped.stepped_trials >= 100 else action


class RelabelledLater(SwappedLater):
    def step(self, action):
        swapped, (*outcome, info) = self.action(0), super().step(action)
        return *outcome, info | {"target": info["target"] ^ swapped}


def test_buttons_that_change_places_later_are_never_taught_wrongly():
    agent = agents.make("majority", SwappedLater(gym.make(AX))).learn(100)
    with pytest.raises(ValueError, match=r"must change info\['target'\]"):
        agent.learn(1)
    assert agents.make("majority", RelabelledLater(gym.make(AX))).learn(400).counts.argmax() == 1
    slipping = declaring(SwappedLater(gym.make(AX)), sets_target=True)
    assert agents.make("majority", slipping).learn(400).counts.argmax() == 0


def test_an_agent_takes_no_step_but_those_of_its_training():
    steps = []
    env = TransformObservation(gym.make(SOCIAL), lambda seen: steps.append(0) or seen, None)
    agents.make("pfc", env).learn(10)
    assert len(steps) == 11  # with the reset


class Twice(gym.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


@pytest.mark.parametrize("name", ["pfc", "dopamine", "ppo", "dqn"])
def test_there_is_one_count_when_a_wrapper_repeats_steps(name):
    agent = agents.make(name, Twice(gym.make(SOCIAL))).learn(384)
    assert agent.trials == agent.env.unwrapped.clock.trials == 384


def contexts_of(envs, steps):
    envs.reset()
    return [info["context"] for _ in range(steps) for info in envs.step(np.zeros(envs.num_envs, int))[3]]


@pytest.mark.parametrize(("kind", "copies"), [(DummyVecEnv, 8), (SubprocVecEnv, 2)])
def test_stock_copies_share_the_blocks_when_told(kind, copies):
    envs = env_util.make_vec_env(
        f"ctrl_envs:{BLOCKED}", copies, env_kwargs={"copies": copies}, vec_env_cls=kind
    )
    assert contexts_of(envs, 8800 // copies) == [0] * 8192 + [1] * 608
    with warnings.catch_warnings(action="error", category=ShortTrainingWarning):
        envs.close()
    with pytest.raises(ValueError, match="need no copies"):
        make_vec_env(BLOCKED, 8, copies=8)


def test_training_that_ends_short_of_the_last_phase_says_so():
    envs = env_util.make_vec_env(BLOCKED, 8)
    assert set(contexts_of(envs, 2048)) == {0}
    with pytest.warns(ShortTrainingWarning, match="ended in phase 1 of 2.*copies=N"):
        envs.close()
    envs = gym.make_vec(BLOCKED, 2)
    envs.reset(seed=0)
    for _ in range(300):
        envs.step([0, 0])
    with pytest.warns(ShortTrainingWarning):
        envs.close()
    script = (
        "import ctrl_envs\nfrom stable_baselines3 import A2C\nfrom stable_baselines3.common import env_util\n"
    )
    script += f"model = A2C('MlpPolicy', env_util.make_vec_env('{BLOCKED}', 8), n_steps=100).learn(1600)"
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr.count(
            "copies=N"
        )
        == 1
    )


def small_ppo(envs):
    return PPO("MlpPolicy", envs, n_steps=16, batch_size=64, n_epochs=1, device="cpu")


def test_a_second_model_or_an_evaluation_cannot_use_up_the_curriculum():
    envs = make_vec_env(BLOCKED, 4)
    first = small_ppo(envs).learn(64).learn(64, reset_num_timesteps=False)
    with pytest.raises(ValueError, match=r"a new model.*start_from\(None\)"):
        small_ppo(envs).learn(64)
    with pytest.raises(ValueError, match='split="test"'):
        first.learn(64, EvalCallback(envs, eval_freq=8, warn=False), reset_num_timesteps=False)
    envs.start_from(None)
    small_ppo(envs).learn(64)
    assert envs.clock.trials == 64


@pytest.mark.parametrize(
    "change",
    [
        lambda: make_vec_env(BLOCKED, 2).set_attr("block_trials", 10),
        lambda: make_vec_env(gym.Wrapper(gym.make(BLOCKED)), 2).set_attr("block_trials", 10),
        lambda: make_vec_env(BLOCKED, 2).set_options({"phase": 1}),
        lambda: gym.make_vec(BLOCKED, 2, "sync").set_attr("block_trials", 10),
        lambda: [
            (envs := DummyVecEnv([lambda: gym.make(BLOCKED)])).set_attr("block_trials", 10),
            envs.reset(),
        ],
        lambda: setattr(gym.Wrapper(gym.make(BLOCKED)), "np_random", np.random.default_rng(0)),
    ],
)
def test_what_would_be_ignored_is_refused(change):
    with pytest.raises((ValueError, NotImplementedError), match=r"Pass |no reset options|seed="):
        change()


@pytest.mark.parametrize("make", [gym.make, lambda id: gym.make_vec(id, 20)])
def test_an_environments_own_seed_repeats_its_trials(make):
    env = make(SOCIAL)
    first, _ = env.reset()
    np.testing.assert_array_equal(env.reset(seed=env.np_random_seed)[0], first)


def test_a_spec_with_a_curriculum_goes_through_json():
    env = gym.make(BLOCKED, curriculum=Curriculum([Phase(["competence"], trials=5), Phase(run_length=2)]))
    assert gym.make(EnvSpec.from_json(env.spec.to_json())).paradigm.curriculum == env.paradigm.curriculum


@pytest.mark.parametrize("name", ["pfc", "lstm", "ppo", "dqn", "recurrent-ppo"])
def test_total_timesteps_and_a_default_of_float64_change_nothing(name):
    expected = agents.make(name, gym.make(AX)).learn(512)
    torch.set_default_dtype(torch.float64)
    try:
        agent = agents.make(name, gym.make(AX)).learn(total_timesteps=512)
        assert ctrl_lab.evaluate(agent, AX).accuracy == ctrl_lab.evaluate(expected, AX).accuracy
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_equal(agent.state_dict(), expected.state_dict())


def test_the_model_of_dqn_shows_the_rate_that_it_explores_at():
    assert agents.make("dqn", gym.make(SOCIAL)).learn(512).model.exploration_rate == pytest.approx(
        0.876, abs=1e-3
    )


def test_more_cues_than_hidden_units_are_refused():
    env = gym.Wrapper(gym.make(SOCIAL))
    env.layout = Layout(names := env.unwrapped.layout.channels, cues=names[:20])
    with pytest.raises(ValueError, match="each of 20 cues needs a hidden unit"):
        agents.make("pfc", env, hidden_size=16)


def test_agents_run_where_no_cache_can_be_written(tmp_path):
    """A file in the place of each folder stops even the superuser."""
    shutil.copytree(
        Path(agents.__file__).parent, tmp_path / "agents", ignore=shutil.ignore_patterns("__pycache__")
    )
    for package in tmp_path.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    home = str(tmp_path / "agents" / "__pycache__")
    script = "import agents, gymnasium\nfor name in 'mlp', 'pfc':\n"
    script += f"    agents.make(name, gymnasium.make('ctrl_envs:{AX}')).learn(2)\n"
    script += "agents.find('basal-ganglia'), agents.find('dopamine'), agents.find('pfc-learned')"
    env = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=env | {"HOME": home, "XDG_CACHE_HOME": home},
        check=True,
    )
