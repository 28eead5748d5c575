"""Probabilities, activity, and leading an agent through given trials."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist, squareform
from scipy.special import softmax

import agents
import ctrl_envs
import ctrl_lab
from ctrl_envs.batches import batches

AX, TREES = "OneTwoAX-interleaved-v0", "Trees-blocked-v0"
LED = [name for name, entry in agents.AGENTS.items() if entry.family == "supervised"]


@pytest.mark.parametrize("name", agents.AGENTS)
def test_probabilities_are_those_of_predict_and_layers_have_a_row_a_step(name):
    id = "SocialHierarchy-interleaved-v0" if name == "hebbian" else AX
    agent = agents.make(name, gym.make(id)).learn(64 if name == "basal-ganglia" else 600)
    seen, before = next(batches(id, 5, seed=3)).observations, copy.deepcopy(agent.state_dict())
    chances, layers = agent.probabilities(seen), agent.activity(seen)
    np.testing.assert_equal(agent.state_dict(), before)
    draws = 150 if name == "basal-ganglia" else 1500
    pressed = agent.predict(np.repeat(seen[None], draws, axis=0), deterministic=False)[0].mean(axis=0)
    np.testing.assert_allclose(chances, np.transpose([1 - pressed, pressed]), atol=2 / draws**0.5)
    assert bool(layers) == (agents.AGENTS[name].family != "reference")
    assert all(layer.ndim == 2 and len(layer) == 5 and np.isfinite(layer).all() for layer in layers.values())
    together = agent.activity(np.stack([seen[::-1], seen]))
    parted = agent.activity(np.concatenate([seen[::-1], seen]), np.arange(10) == 5)
    for key, layer in layers.items():
        np.testing.assert_allclose(together[key][1], layer, atol=1e-5)
        np.testing.assert_allclose(parted[key][5:], layer, atol=1e-5)


def test_a_users_modules_are_its_layers():
    class Own(agents.TorchAgent):
        def build(self):
            return torch.nn.Sequential(torch.nn.Linear(8, 6), torch.nn.Tanh(), torch.nn.Linear(6, 2))

    layers = Own(gym.make(AX)).activity(np.eye(8))
    np.testing.assert_allclose(layers["1"], np.tanh(layers["0"]), atol=1e-6)
    np.testing.assert_array_equal(layers["logits"], layers["2"])


def test_a_changed_policy_is_not_described_by_the_old_probabilities():
    class Lefty(agents.find("pfc")):
        def policy(self, observations, memory, deterministic):
            return np.zeros(len(observations), int), memory

    with pytest.raises(ValueError, match="its own read_layers"):
        Lefty(gym.make(AX)).activity(np.eye(8))
    with pytest.raises(ValueError, match="its own predict or policy"):
        Lefty(gym.make(AX)).probabilities(np.eye(8))


def test_distances_and_the_map_recover_a_known_layout():
    corners = np.array([[0, 0], [3, 0], [0, 4], [3, 4]])
    noise = np.array([[0.1, -0.2]])
    activity = np.concatenate([corners + noise, corners - noise]) @ np.eye(2, 7)
    distances = ctrl_lab.distance_matrix(activity, list("dcbadcba"))
    assert distances.loc["d"].to_dict() == pytest.approx({"a": 5, "b": 4, "c": 3, "d": 0})
    points = ctrl_lab.flat_map(distances).to_numpy()
    np.testing.assert_allclose(np.linalg.norm(points[:, None] - points, axis=2), distances, atol=1e-6)


def test_the_map_of_many_conditions_keeps_their_distances():
    distances = pdist(np.random.default_rng(0).random((600, 2)))
    np.testing.assert_allclose(pdist(ctrl_lab.flat_map(squareform(distances))), distances, atol=1e-9)


@pytest.mark.parametrize("steps", [1, 5, 6])
def test_a_cell_in_a_loop_and_a_module_used_twice_are_layers(steps):
    class Looped(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.cell, self.squash, self.out = torch.nn.GRUCell(8, 5), torch.nn.Tanh(), torch.nn.Linear(5, 2)

        def forward(self, inputs, state):
            states = [state := self.cell(step, state) for step in inputs.unbind(1)]
            return self.out(self.squash(self.squash(torch.stack(states, 1)))), state

    class Mine(agents.TorchAgent):
        recurrent = True

        def build(self):
            return Looped()

    agent, seen = Mine(gym.make(AX)), ctrl_lab.stimuli(AX)[0][:steps]
    layers, state = agent.activity(seen), None
    by_hand = [state := agent.model.cell(step, state) for step in torch.tensor(seen)]
    np.testing.assert_allclose(layers["cell"], torch.stack(by_hand).detach(), atol=1e-6)
    np.testing.assert_allclose(layers["squash"], np.tanh(layers["cell"]), atol=1e-6)
    np.testing.assert_allclose(layers["squash#2"], np.tanh(layers["squash"]), atol=1e-6)


class TimeFirst(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.gru, self.out = torch.nn.Conv1d(8, 4, 1), torch.nn.GRU(4, 4), torch.nn.Linear(4, 2)

    def forward(self, inputs, state):
        outputs, state = self.gru(self.conv(inputs.transpose(1, 2)).permute(2, 0, 1), state)
        return self.out(outputs).transpose(0, 1), state


@pytest.mark.parametrize("episodes", [1, 3, 4])
def test_layers_are_right_whichever_axis_holds_the_steps(episodes):
    agent = type("Mine", (agents.TorchAgent,), {"recurrent": True, "build": lambda _: TimeFirst()})(
        gym.make(AX)
    )
    seen = ctrl_lab.stimuli(AX)[0][: 4 * episodes].reshape(episodes, 4, 8)
    layers, conv = agent.activity(seen), agent.model.conv(torch.tensor(seen).transpose(1, 2)).detach()
    outputs = agent.model.gru(conv.permute(2, 0, 1))[0].detach()
    np.testing.assert_allclose(layers["conv"], conv.transpose(1, 2), atol=1e-6)
    np.testing.assert_allclose(layers["gru"], outputs.transpose(0, 1), atol=1e-6)
    np.testing.assert_allclose(layers["out"], layers["logits"], atol=1e-6)


def test_a_step_that_shows_no_card_has_no_colour():
    _, table = ctrl_lab.stimuli("CardSorting-blocked-v0")
    assert (table["colour"] == "").equals(table["target"] == ctrl_envs.UNSCORED)


def test_the_gate_separates_the_contexts():
    agent = agents.make("pfc", gym.make(TREES))
    seen, table = ctrl_lab.stimuli(TREES)
    layers = agent.activity(seen, table["episode_start"])
    hidden, gated = (
        ctrl_lab.distance_matrix(layers[n], table[["context", "leafiness"]]) for n in ("hidden", "gated")
    )
    assert hidden.loc[("north", 1), ("south", 1)] < 0.05 < gated.loc[("north", 1), ("south", 1)]
    assert len(ctrl_lab.plot_geometry(gated).axes[1].collections) == 2


@pytest.mark.parametrize(
    ("name", "id"),
    [(name, id) for name in LED for id in (TREES, "OneTwoAX-blocked-v0") if name != "hebbian" or id == TREES],
)
def test_leading_an_agent_through_its_own_trials_repeats_its_training(name, id):
    settings = {"batch_size": 3} if "batch_size" in agents.find(name).Settings.model_fields else {}
    trained, led = (agents.make(name, gym.make(id, block_trials=50, log=True), 5, **settings) for _ in "ab")
    trained.learn(120)
    steps = next(batches(id, 120, seed=5, block_trials=50))
    logits = led.lead(steps, np.zeros((len(steps.targets), 2)))
    responses = np.hstack(trained.env.unwrapped.clock.log)[3]
    assert logits.argmax(axis=1)[steps.targets != ctrl_envs.UNSCORED].tolist() == responses.tolist()
    np.testing.assert_allclose(*(one.probabilities(steps.observations) for one in (led, trained)), atol=1e-5)


def test_dopamine_held_to_its_own_choices_repeats_its_training():
    trained, led = (agents.make("dopamine", gym.make(AX), 5) for _ in "ab")
    actions = trained.record(200).actions
    led.lead(next(batches(AX, 200, seed=5)), np.where(actions[:, None] == [0, 1], np.inf, 0))
    np.testing.assert_array_equal(led.synapses.weights, trained.synapses.weights)
    assert led.synapses.weights.any()


def test_gated_delta_follows_its_equations():
    rate, habit, leak, carryover = 0.3, 0.2, 0.25, 0.6
    agent = agents.make(
        "gated-delta", gym.make(TREES), learning_rate=rate, habit=habit, leak=leak, carryover=carryover
    )
    steps, choices = next(batches("Trees-interleaved-v0", 30, seed=0)), np.arange(99) % 3 % 2
    logits = agent.lead(steps, np.where(choices[: len(steps.targets), None] == [0, 1], np.inf, 0))
    weights, credit = np.zeros((2, 2, 25)), steps.observations[0, :2]
    for seen, target, choice, got in zip(steps.observations, steps.targets, choices, logits, strict=False):
        cue, tree = seen[:2], seen[2:]
        np.testing.assert_allclose(got, np.maximum(cue, leak) @ (weights @ tree), atol=1e-5)
        credit = carryover * credit + (1 - carryover) * cue
        weights += (
            rate * (target >= 0) * np.einsum("c,a,x->cax", credit, np.eye(2)[target] - softmax(got), tree)
        )
        weights += habit * np.einsum("c,a,x->cax", cue, np.eye(2)[choice] - softmax(got), tree)
