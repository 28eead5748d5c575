"""A researcher's own model."""

from copy import deepcopy
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

import agents
import ctrl_envs
import ctrl_lab

SOCIAL, AX = "SocialHierarchy-interleaved-v0", "OneTwoAX-interleaved-v0"


class Recurrent(nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.gru, self.readout = nn.GRU(8, 32, **options), nn.LazyLinear(2)

    def forward(self, observations, state):
        outputs, state = self.gru(observations, state)
        return self.readout(outputs), state


class Gru(agents.TorchAgent):
    recurrent = True

    def build(self):
        return Recurrent(batch_first=True, num_layers=2, dropout=0.1)


class Linear(agents.TorchAgent):
    def build(self):
        return nn.Linear(self.channels, self.actions)


def with_model(model, recurrent=False):
    return type("Mine", (agents.TorchAgent,), {"build": lambda self: model, "recurrent": recurrent})


def test_a_gru_learns_one_two_ax():
    agent = Gru(gym.make(AX), 1000, learning_rate=0.01).learn(16_384)
    test = next(ctrl_envs.batches(AX, 140, seed=0, split="test"))
    assert (agent.predict(test.observations[None])[0][0] == test.targets).mean() > 0.98


def test_the_seed_alone_fixes_a_run_with_dropout_across_pauses_saves_and_wrappers(tmp_path):
    before, whole = torch.get_rng_state(), Gru(gym.make(AX), 1).learn(300)
    assert torch.equal(before, torch.get_rng_state())
    torch.manual_seed(5)
    Gru(gym.make(AX), 1).learn(45).save(tmp_path / "gru")
    for other in agents.load(tmp_path / "gru").learn(255), Gru(gym.Wrapper(gym.make(AX)), 1).learn(300):
        np.testing.assert_equal(other.state_dict(), whole.state_dict())


def test_penalty_and_replay_give_the_update_of_a_plain_loop():
    class Rehearsing(Linear):
        seen = torch.zeros(0, 34), torch.zeros(0, dtype=torch.int64)

        def penalty(self, model):
            return 0.05 * model.weight.square().sum()

        def replay(self, inputs, targets):
            earlier, self.seen = self.seen, (inputs[:5], targets[:5])
            return earlier

    agent, model = Rehearsing(gym.make(SOCIAL), 2, learning_rate=0.01), nn.Linear(34, 2)
    model.load_state_dict(agent.model.state_dict())
    optimizer, source, (old, old_targets) = (
        torch.optim.Adam(model.parameters(), 0.01),
        ctrl_envs.batches(SOCIAL, 32, seed=2),
        agent.seen,
    )
    for _ in range(10):
        new, targets = map(torch.tensor, next(source)[:2])
        loss = nn.functional.cross_entropy(model(torch.cat([new, old])), torch.cat([targets, old_targets]))
        optimizer.zero_grad()
        (loss + 0.05 * model.weight.square().sum()).backward()
        optimizer.step()
        old, old_targets = new[:5], targets[:5]
    torch.testing.assert_close(agent.learn(320).model.weight, model.weight)


def test_frozen_and_replaced_weights_are_respected_in_a_stack():
    stack = [agents.make("mlp", gym.make(SOCIAL), seed) for seed in range(2)]
    agents.learn_together(stack, 64)
    for agent in stack:
        agent.model.hidden_weight.data = torch.full_like(agent.model.hidden_weight, 0.01)
        agent.model.hidden_weight.requires_grad_(False)
    before = stack[1].state_dict()["weights"]["output_weight"]
    agents.learn_together(stack, 64)
    assert (stack[1].model.hidden_weight == 0.01).all()
    assert (stack[1].state_dict()["weights"]["output_weight"] != before).any()


class Peeking(nn.Linear):
    def forward(self, inputs):
        return super().forward(inputs.mean(dim=1, keepdim=True).expand_as(inputs))


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (with_model(Peeking(8, 2)), "no later step"),
        (with_model(Recurrent(), recurrent=True), "batch_first=True"),
        (with_model(nn.Linear(8, 3)), r"logits of \(2, 3, 2\)"),
    ],
)
def test_a_model_that_would_be_scored_wrongly_is_refused(kind, message):
    with pytest.raises(ValueError, match=message):
        kind(gym.make(AX))


class Awkward(nn.Module):
    """A transposed weight, dropout, and a head for each context, which is idle in the other's block."""

    def __init__(self):
        super().__init__()
        self.weight, self.dropout = nn.Parameter(torch.randn(34, 12).T * 0.3), nn.Dropout(0.3)
        self.heads = nn.ModuleList([nn.Linear(12, 2), nn.Linear(12, 2)])

    def forward(self, inputs):
        hidden = self.dropout(inputs @ self.weight.T).relu()
        cues = inputs[..., :2, None].unbind(-2)
        return sum(cue * head(hidden) for cue, head in zip(cues, self.heads, strict=True) if cue.any())


OPTIMIZERS = {
    "default": partial(torch.optim.AdamW, lr=0.01, weight_decay=0.1),
    "SGD": partial(torch.optim.SGD, lr=0.1, momentum=0.9),
    "Adam": partial(torch.optim.Adam, lr=0.01),
    "AdamW": partial(torch.optim.AdamW, lr=0.01, weight_decay=0.1),
}


class Mine(agents.TorchAgent):
    class Settings(agents.TorchAgent.Settings):
        weight_decay: float = 0.1
        optimizer: str = "default"

    def build(self):
        return Awkward()

    def build_optimizer(self, parameters):
        if self.settings.optimizer == "default":
            return super().build_optimizer(parameters)
        return OPTIMIZERS[self.settings.optimizer](parameters)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_model_trains_to_the_weights_of_a_plain_loop(name, tmp_path):
    blocked = "SocialHierarchy-blocked-v0"
    agent = Mine(gym.make(blocked, block_trials=320), 2, optimizer=name, learning_rate=0.01)
    model, source = deepcopy(agent.model).train(), ctrl_envs.batches(blocked, 32, seed=2, block_trials=320)
    optimizer = OPTIMIZERS[name](model.parameters())
    with deepcopy(agent.randomness).in_force():
        for _ in range(20):
            inputs, targets = map(torch.tensor, next(source)[:2])
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(inputs), targets).backward()
            optimizer.step()
    idle = agent.learn(330).model.heads[0].weight.detach().clone()
    agent.save(tmp_path / "agent")
    trained = agents.load(tmp_path / "agent").learn(310).model
    torch.testing.assert_close(trained.state_dict(), model.state_dict())
    assert torch.equal(trained.heads[0].weight, idle)


def test_an_optimiser_that_evaluates_the_loss_itself_learns():
    class Quasi(Linear):
        def build_optimizer(self, parameters):
            return torch.optim.LBFGS(parameters, line_search_fn="strong_wolfe")

    agent = Quasi(gym.make("Trees-blocked-v0"), batch_size=256).learn(256)
    assert ctrl_lab.evaluate(agent, "Trees-blocked-v0").by_context["accuracy"].iloc[0] == 1


def test_responses_in_training_do_not_depend_on_how_the_trials_come():
    class Dropping(agents.TorchAgent):
        def build(self):
            return nn.Sequential(nn.Linear(27, 16), nn.Dropout(0.5), nn.Linear(16, 2))

    def responses(wrap, calls):
        agent = Dropping(wrap(gym.make("Trees-interleaved-v0", log=True)), 1, learning_rate=0.01)
        for _ in range(calls):
            agent.learn(400 // calls)
        return np.hstack(agent.env.unwrapped.clock.log)[3].tolist()

    assert responses(lambda env: env, 1) == responses(gym.Wrapper, 1) == responses(lambda env: env, 50)


def test_later_trials_do_not_reach_a_response_through_batch_norm():
    class Normed(nn.Sequential):
        def forward(self, inputs):
            return super().forward(inputs.flatten(0, 1)).unflatten(0, inputs.shape[:2])

    class Normalising(agents.TorchAgent):
        def build(self):
            return Normed(nn.Linear(34, 8), nn.BatchNorm1d(8), nn.Linear(8, 2))

    steps, other = (next(ctrl_envs.batches(SOCIAL, 8, seed=seed)) for seed in (0, 1))
    other.observations[0] = steps.observations[0]
    first, second = (
        Normalising(gym.make(SOCIAL), batch_size=8).lead(s, np.zeros((8, 2))) for s in (steps, other)
    )
    np.testing.assert_allclose(first[0], second[0], atol=1e-6)
    assert not np.allclose(first[1:], second[1:])


def test_runs_of_different_ages_and_rates_keep_their_own_optimisers_in_a_stack():
    def made():
        rates = 0.001, 0.001, 0.01
        return [agents.make("pfc", gym.make(SOCIAL), seed, learning_rate=r) for seed, r in enumerate(rates)]

    together = [agent.learn(70) for agent in made()]
    agents.learn_together(together, 100)
    for stacked, alone in zip(together, made(), strict=True):
        torch.testing.assert_close(stacked.learn(100).model.state_dict(), alone.learn(270).model.state_dict())
