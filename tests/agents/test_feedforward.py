import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

import agents
import ctrl_envs
from agents.prefrontal import ControlSettings, Prefrontal
from agents.supervised.stack import stackable

BLOCKED, INTERLEAVED = "SocialHierarchy-blocked-v0", "SocialHierarchy-interleaved-v0"


def weights(agent):
    return np.concatenate([w.ravel() for w in agent.state_dict()["weights"].values()])


def control(cues, **settings):
    layout = ctrl_envs.Layout(["p", "c", "x"], cues=["p", "c"])
    prefrontal = Prefrontal(layout, ControlSettings(**settings))
    seen = np.eye(3, dtype=np.float32)[None, cues]
    return prefrontal(seen, np.zeros((1, len(cues)), bool), prefrontal.blank_memory(1))[0, :, :2]


def test_an_old_control_signal_falls_by_subtraction():
    signal = control([0] + [1] * 12, maintenance=0.9)
    np.testing.assert_allclose(signal[:, 0], np.maximum(1 - 0.1 * np.arange(13), 0), atol=1e-6)
    np.testing.assert_allclose(signal[1:, 1], 1)


def test_weak_control_leaves_no_trace_and_stronger_control_builds_up():
    np.testing.assert_allclose(
        control([0, 0, 1], maintenance=0.9, strength=0.1)[:, 0], [0.1, 0.1, 0], atol=1e-6
    )
    np.testing.assert_allclose(
        control([0] * 3, maintenance=0.9, strength=0.3)[:, 0], [0.3, 0.5, 0.7], atol=1e-6
    )


def test_a_held_cue_lasts_until_the_next():
    assert control([0, 2, 2, 1, 2], hold_cue=True).tolist() == [[1, 0]] * 3 + [[0, 1]] * 2
    assert control([0, 2]).tolist() == [[1, 0], [0, 0]]


@pytest.mark.parametrize("name", ["mlp", "pfc"])
def test_training_matches_a_plain_pytorch_model_of_the_paper(name):
    agent = agents.make(name, gym.make(INTERLEAVED), seed=3)
    initial, layers = {name: one[0] for name, one in agent.state_dict()["weights"].items()}, nn.ModuleDict()
    for layer in {key.split("_")[0] for key in initial}:
        layers[layer] = nn.Linear(*initial[f"{layer}_weight"].shape)
        layers[layer].weight.data = torch.tensor(initial[f"{layer}_weight"].T.copy())
        layers[layer].bias.data = torch.tensor(initial[f"{layer}_bias"][0])
    optimiser, source = (
        torch.optim.Adam(layers.parameters(), lr=0.001),
        ctrl_envs.batches(INTERLEAVED, 32, seed=3),
    )
    for _ in range(12):
        batch = next(source)
        cue, first, second = torch.tensor(batch.observations).split([2, 16, 16], dim=1)
        parts = [layers["stimulus"](first), layers["stimulus"](second)]
        if name == "mlp":
            hidden = layers["hidden"](torch.cat([layers["cue"](cue), *parts], 1)).relu()
        else:
            hidden = layers["hidden"](torch.cat(parts, 1)).relu() * cue.repeat_interleave(64, 1)
        optimiser.zero_grad()
        nn.functional.cross_entropy(layers["output"](hidden), torch.tensor(batch.targets)).backward()
        optimiser.step()
    learned = agent.learn(12 * 32).state_dict()["weights"]
    for layer, module in layers.items():
        np.testing.assert_allclose(learned[f"{layer}_weight"][0], module.weight.data.T, atol=1e-4)
        assert abs(learned[f"{layer}_weight"] - initial[f"{layer}_weight"]).max() > 5e-3


@pytest.mark.parametrize("ids", [[BLOCKED, INTERLEAVED], ["OneTwoAX-shaping-v0", "OneTwoAX-blocked-v0"]])
def test_a_run_does_not_depend_on_the_runs_stacked_with_it(ids):
    def make_all():
        settings = [{}, {"maintenance": 0.9}, {"learning_rate": 0.003, "strength": 0.5}, {}]
        return [agents.make("pfc", gym.make(ids[n % 2]), n, **own) for n, own in enumerate(settings)]

    together = make_all()
    agents.learn_together(together, 700)
    assert stackable(together) == [together]
    for stacked, alone in zip(together, make_all(), strict=True):
        np.testing.assert_allclose(weights(stacked), weights(alone.learn(700)), atol=2e-4)
        assert stacked.env.clock.visits == alone.env.clock.visits


def test_a_copied_agent_goes_on_identically():
    agent = agents.make("pfc", gym.make(INTERLEAVED), maintenance=0.5).learn(50)
    seen = next(ctrl_envs.batches(INTERLEAVED, 64, seed=1)).observations[None]
    twins = [copy.deepcopy(agent), pickle.loads(pickle.dumps(agent))]
    expected = agent.learn(300).activity(seen)
    for twin in twins:
        np.testing.assert_equal(twin.learn(300).activity(seen), expected)


def test_the_settled_probe_has_no_switch_cost():
    agent = agents.make("pfc", gym.make(INTERLEAVED), maintenance=0.9).learn(16_384)
    test = next(ctrl_envs.batches(INTERLEAVED, 192, seed=0, split="test"))
    in_order, settled = (one.predict(test.observations[None])[0][0] for one in (agent, agent.settled()))
    assert (in_order == test.targets).mean() < 0.9 < (settled == test.targets).mean()


def test_a_diverged_agent_raises():
    env = gym.wrappers.TransformObservation(gym.make(INTERLEAVED), lambda seen: seen * np.float32(3e38), None)
    with pytest.raises(FloatingPointError, match="diverged"):
        agents.make("mlp", env).learn(128)
