"""What every agent promises."""

import copy
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

import agents
import ctrl_envs
import ctrl_lab
from agents.archive import read_archive, write_archive

NAMES = list(agents.AGENTS)
ID = "OneTwoAX-blocked-v0"


def task_for(name):
    return "Stroop-blocked-v0" if name == "hebbian" else ID  # it needs a cue with each stimulus


def make(name, seed=1, wrap=lambda env: env):
    return agents.make(name, wrap(gym.make(task_for(name), block_trials=256, log=True)), seed=seed)


def log(agent):
    return np.hstack(agent.env.unwrapped.clock.log)


def assert_same(first, second, tmp_path):
    for name, agent in (("first", first), ("second", second)):
        agent.save(tmp_path / name)
    np.testing.assert_equal(*(read_archive(tmp_path / name)["state"] for name in ("first", "second")))


@pytest.mark.parametrize("name", NAMES)
def test_probes_and_other_users_of_the_environment_leave_training_untouched(name, tmp_path):
    straight, disturbed = make(name).learn(640), make(name).learn(192)
    evaluate_policy(disturbed, Monitor(disturbed.env), n_eval_episodes=1, deterministic=False)
    agents.make("random", disturbed.env, seed=7).learn(50)
    disturbed.learn(448)
    np.testing.assert_array_equal(log(disturbed), log(straight))
    assert_same(disturbed, straight, tmp_path)
    contexts = log(straight)[1]
    assert contexts.tolist() == [0] * 256 + [1] * 384


@pytest.mark.parametrize("name", NAMES)
def test_a_copy_goes_on_like_the_original(name, tmp_path):
    agent = make(name).learn(192)
    twin = copy.deepcopy(agent)
    assert_same(agent.learn(384), twin.learn(384), tmp_path)


def test_every_agent_goes_on_in_a_new_process_as_if_it_had_never_stopped(tmp_path):
    for name in NAMES:
        make(name).learn(192).save(tmp_path / f"{name}.agent")
    script = "import agents\nfor n in agents.AGENTS: agents.load(n + '.agent').learn(448).save(n + '.agent')"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    for name in NAMES:
        assert_same(agents.load(tmp_path / f"{name}.agent"), make(name).learn(640), tmp_path)


@pytest.mark.parametrize("name", NAMES)
def test_many_steps_at_once_equal_one_at_a_time(name):
    agent, episodes = (
        make(name).learn(6000 if name in ("lstm", "pfc", "dopamine") else 192),
        next(ctrl_envs.batches(task_for(name), 60, seed=0)).observations.reshape(2, 30, -1),
    )
    state, actions = None, []
    for step in range(30):
        action, state = agent.predict(episodes[:, step], state, np.full(2, step == 0))
        actions.append(action)
    assert np.shape(actions) == (30, 2)
    assert agent.predict(episodes[0, 0])[0].shape == ()
    if name not in ("random", "basal-ganglia"):  # their responses are noisy
        np.testing.assert_array_equal(agent.predict(episodes)[0], np.transpose(actions))


@pytest.mark.parametrize(
    "name", [name for name, entry in agents.AGENTS.items() if entry.family == "supervised"]
)
def test_a_wrapper_that_changes_nothing_changes_nothing(name):
    fast = {"learning_rate": 0.03, "truncation" if name == "lstm" else "batch_size": 4}
    settings = {key: value for key, value in fast.items() if key in agents.find(name).Settings.model_fields}
    envs = [gym.make("Trees-blocked-v0", block_trials=150, log=True) for _ in range(2)]
    bare, wrapped = (
        log(agents.make(name, e, **settings).learn(300)) for e in (envs[0], gym.Wrapper(envs[1]))
    )
    np.testing.assert_array_equal(wrapped, bare)
    assert 0.2 < bare[3].mean() < 0.8  # constant responses would prove nothing


class Scrambled(gym.Wrapper):
    """Keeps whether a step was scored, and nothing else of `info`."""

    def step(self, action):
        *outcome, info = self.env.step(action)
        return *outcome, {"target": min(info["target"], 0)}


@pytest.mark.parametrize(
    "name", [n for n, entry in agents.AGENTS.items() if entry.family in ("rl", "dopamine")]
)
def test_reward_learners_read_no_target_context_or_phase(name):
    np.testing.assert_array_equal(log(make(name, wrap=Scrambled).learn(640)), log(make(name).learn(640)))


@pytest.mark.parametrize("name", ["ppo", "ppo-pfc", "a2c", "dqn", "dopamine"])
def test_reward_learners_follow_a_reward_that_lies(name):
    """One that reached past its wrappers for the target would be right."""
    env = gym.wrappers.TransformReward(gym.make("Trees-interleaved-v0"), lambda reward: 1 - reward)
    assert ctrl_lab.evaluate(agents.make(name, env).learn(2000), "Trees-interleaved-v0").accuracy < 0.3


def test_a_wrapped_agent_needs_its_environment_to_go_on(tmp_path):
    make("pfc", wrap=gym.Wrapper).learn(100).save(tmp_path / "pfc")
    loaded = agents.load(tmp_path / "pfc")
    assert loaded.predict(np.eye(8)[0])[0] in (0, 1)
    with pytest.raises(ValueError, match="pass the environment"):
        loaded.learn(1)
    with pytest.raises(ValueError, match="another task or curriculum"):
        agents.load(tmp_path / "pfc", env=gym.make(ID))
    resumed = agents.load(tmp_path / "pfc", env=gym.Wrapper(gym.make(ID, block_trials=256))).learn(200)
    assert_same(resumed, make("pfc", wrap=gym.Wrapper).learn(300), tmp_path)


def test_names_and_choices_may_be_in_any_letter_case():
    assert agents.make("PFC_Learned", gym.make(ID), Gate_Learning="OFF").settings.gate_learning == "off"


def test_what_a_file_would_lose_is_refused(tmp_path):
    class Table(agents.find("random")):
        def state_dict(self):
            return {"values": [{1: 0.5}]}

    class Signed(agents.find("random")):
        def __init__(self, env, seed=0, sign=1):
            super().__init__(env, seed)

    with pytest.raises(TypeError, match="text keys"):
        Table(gym.make(ID)).save(tmp_path / "agent")
    with pytest.raises(ValueError, match="cannot be saved with sign"):
        Signed(gym.make(ID), sign=-1).save(tmp_path / "agent")


def test_an_array_of_objects_is_refused_and_no_file_is_left(tmp_path):
    kind = type("Boxed", (agents.find("random"),), {"state_dict": lambda _: {"a": np.array([{}, None])}})
    with pytest.raises(TypeError, match="array of objects"):
        kind(gym.make(ID)).save(tmp_path / "agent")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["dopamine", "pfc", "ppo"])
def test_settings_cannot_be_replaced_without_effect(name):
    agent = make(name)
    with pytest.raises(AttributeError, match=r"agents\.make"):
        agent.settings = agent.settings.model_copy()


def rewritten(name, path, change):
    make(name).learn(10).save(path)
    change(saved := read_archive(path))
    write_archive(path, saved)
    return path


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("dopamine", lambda saved: saved["state"]["traced"].fill(8), "none of the agent's 8 channels"),
        ("dopamine", lambda saved: saved["state"]["traced"].fill(-1), "none of the agent's 8 channels"),
        ("dopamine", lambda saved: saved["state"].update(slots=np.zeros(8)), r"slots has shape \(8,\)"),
        ("pfc", lambda saved: saved["state"].update(encoder=[np.zeros((1, 1))] * 3), "has shape"),
        ("gated-delta", lambda saved: saved["place"].update(memory=[np.zeros((1, 1))] * 3), "has shape"),
    ],
)
def test_a_file_cannot_send_compiled_code_out_of_bounds(name, change, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        agents.load(rewritten(name, tmp_path / "agent", change))


def test_loading_imports_nothing_that_the_file_names(tmp_path, monkeypatch):
    (tmp_path / "named.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ValueError, match="First run: import named"):
        agents.load(rewritten("random", tmp_path / "agent", lambda saved: saved.update(agent="named:Mine")))

    def rename_task(saved):
        saved["place"]["protocol"]["task"]["class"] = "named:Task"

    agent = agents.load(rewritten("random", tmp_path / "agent", rename_task))
    with pytest.raises(ValueError, match="First run: import named"):
        agent.learn(1)


def test_tensors_that_diverge_are_noticed():
    class Broken(agents.find("random")):
        def state_dict(self):
            return {"weight": torch.tensor([np.nan])}

    with pytest.raises(FloatingPointError):
        Broken(gym.make(ID)).learn(1)


def test_a_damaged_file_is_named_or_loads_whole(tmp_path):
    agent, path, rng = make("pfc").learn(40), tmp_path / "agent.npz", np.random.default_rng(0)
    agent.save(path)
    whole, refused = path.read_bytes(), []
    flips = [
        bytes([*whole[:at], whole[at] ^ 255, *whole[at + 1 :]])
        for at in rng.integers(-1500, 1500, 60) % len(whole)
    ]
    for content in [b"", b"text", whole[: len(whole) // 2], *flips]:
        path.write_bytes(content)
        try:
            assert_same(agents.load(path), agent, tmp_path)
        except ValueError as error:
            refused.append(str(error))
    assert len(refused) > 20
    assert all("agent.npz" in message and "damaged" in message for message in refused)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("pcf", {}, "unknown agent 'pcf'.*Valid choices: mlp, pfc"),
        ("pfc", {"maintainance": 1}, "Did you mean 'maintenance'"),
        ("pfc", {"maintenance": 1.5}, "maintenance=1.5.*≥ 0 and ≤ 1"),
        ("pfc", {"strength": float("nan")}, "strength=nan"),
        ("mlp", {"hidden_size": 10**9}, "hidden_size"),
        ("mlp", {"seed": -1}, "seed"),
    ],
)
def test_bad_input_is_named(name, settings, message):
    with pytest.raises(ValueError, match=message):
        agents.make(name, gym.make(ID), **settings)
