"""The baselines of continual learning, and the reference without memory."""

import gymnasium as gym
import numpy as np
import pytest
import torch

import agents
import ctrl_lab

BLOCKED = "SocialHierarchy-blocked-v0"


def test_the_fisher_information_is_that_of_a_plain_loop_over_trials_and_actions():
    agent = agents.make("ewc", gym.make(BLOCKED), 0, hidden_size=8).learn(320)
    inputs, weights = agent.recent[:5], dict(agent.model.named_parameters())
    expected = {name: torch.zeros_like(weight) for name, weight in weights.items()}
    for trial in torch.tensor(inputs):
        for log_p in agent.model(trial[None, None])[0, 0].log_softmax(0):
            for name, gradient in zip(
                weights, torch.autograd.grad(log_p, weights, retain_graph=True).values(), strict=True
            ):
                expected[name] += log_p.detach().exp() * gradient**2 / len(inputs)
    torch.testing.assert_close(agent.fisher(inputs), expected)


def test_the_penalty_of_two_blocks_has_the_gradient_of_the_sum_of_their_penalties():
    agent, blocks = agents.make("ewc", gym.make(BLOCKED, axes=3, block_trials=320), 0), []
    for _ in range(2):
        weights = dict(agent.learn(320).model.named_parameters())
        blocks.append((agent.fisher(agent.recent), {name: w.detach().clone() for name, w in weights.items()}))
    weights = dict(agent.learn(320).model.named_parameters())
    found = torch.autograd.grad(agent.penalty(agent.model), list(weights.values()))
    for (name, weight), gradient in zip(weights.items(), found, strict=True):
        expected = 1000 * sum(fisher[name] * (weight - anchor[name]) for fisher, anchor in blocks)
        torch.testing.assert_close(gradient, expected, atol=1e-4, rtol=1e-3)
    assert max(gradient.abs().max() for gradient in found) > 0.01


def test_the_reservoir_holds_every_part_of_the_past_equally():
    agent = agents.make("replay", gym.make(BLOCKED, axes=4, block_trials=2048), 0).learn(8192)
    assert agent.stored[0][:, :4].mean(axis=0) == pytest.approx([0.25] * 4, abs=0.04)


def test_xdg_opens_a_fifth_of_the_units_for_each_cue_in_sets_that_overlap_by_chance():
    masks = agents.make("xdg", gym.make(BLOCKED, axes=8), 0, hidden_size=1000).model.shares.reshape(8, 1000)
    overlaps = (masks @ masks.T).numpy()
    assert (overlaps.diagonal() == 200).all()
    assert overlaps[np.triu_indices(8, 1)].mean() == pytest.approx(40, abs=4)


def test_the_baselines_keep_what_mlp_forgets_and_a_stack_gives_what_single_runs_give(tmp_path, no_figures):
    names = ["mlp", "ewc", "replay", "xdg"]
    results = ctrl_lab.run(env=BLOCKED, agent=names, seeds=4, first_seed=1000, probes=0, jobs=1, out=tmp_path)
    means = results.summary.groupby("agent")["balanced_accuracy"].mean()
    assert min(means["replay"], means["xdg"]) >= 0.95
    assert means["ewc"] > means["mlp"] + 0.1

    options = {"agent": names[1:], "set": {"block_trials": 300}, "trials": 600, "probes": 3, "jobs": 1}
    stacked = ctrl_lab.run(env=BLOCKED, seeds=3, out=tmp_path / "stacked", **options).curves.query(
        "seed == 2"
    )
    alone = ctrl_lab.run(env=BLOCKED, seeds=1, first_seed=2, out=tmp_path / "alone", **options).curves
    assert stacked["accuracy"].tolist() == pytest.approx(alone["accuracy"].tolist(), abs=0.011)


@pytest.mark.parametrize(
    ("env_id", "best"),
    [
        ("SocialHierarchy-blocked-v0", 1),
        ("AXCPT-interleaved-v0", (1 + 1.2 / 1.3) / 2),  # right on every X: 0.1 of 1.3 non-targets are BX
        ("NBack-interleaved-v0", 0.5),
    ],
)
def test_memoryless_gets_the_best_score_without_memory(env_id, best):
    agent = agents.make("memoryless", gym.make(env_id), 0)
    scores = ctrl_lab.evaluate(agent, gym.make(env_id, split="test"))
    assert scores.balanced_accuracy == pytest.approx(best, abs=0.05 if best < 1 else 0)  # 3 standard errors
