"""Every curriculum of a task sits the same test, and stock tools see all of it."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import agents
import agents.sb3
import ctrl_envs
import ctrl_lab
from ctrl_envs import Curriculum, Layout, Phase, Sequences, Task
from ctrl_envs.curricula import LIBRARY

pytestmark = pytest.mark.usefixtures("unsaved_figures")
BLOCKED, INTERLEAVED, AX = (
    "SocialHierarchy-blocked-v0",
    "SocialHierarchy-interleaved-v0",
    "OneTwoAX-blocked-v0",
)


def first_trials(id, **options):
    return next(ctrl_envs.batches(id, 3000, seed=3, split="test", **options))


@pytest.mark.parametrize("id", ctrl_envs.ids())
def test_the_test_is_the_same_under_every_curriculum(id):
    task, expected = gym.make(id).task, first_trials(id)
    easier = Curriculum([Phase(task.contexts[-1:], variant=task.variants[-1])])
    for curriculum in [easier, *(name for name in LIBRARY if name != "shaping" or task.shaping)]:
        found = first_trials(id, curriculum=curriculum)
        if curriculum == "reversal":  # the same trials, under its last rule
            moved_back = np.where(found.targets < 0, -1, (found.targets - 1) % len(task.actions))
            found = found._replace(targets=moved_back)
        if curriculum != "reversal" or not task.reacts:
            np.testing.assert_equal(found, expected)


class Three(Task):
    """Episodes that neither divide a pass nor hold each context equally often."""

    layout, contexts, episode_sequences, test_sequences = Layout(list("abc")), tuple("abc"), 8, 7

    def sample(self, rng, contexts, variant):
        return Sequences(contexts[:, None], 0 * contexts[:, None])


@pytest.mark.parametrize(("id", "options"), [(BLOCKED, {}), (AX, {}), (AX, {"task": Three})])
def test_every_episode_is_balanced_and_shuffled(id, options):
    steps = first_trials(id, **options)
    first = steps.observations[:, :2].any(axis=1) | bool(options)  # a cue begins each sequence
    episodes = np.split(steps.contexts[first], np.flatnonzero(steps.episode_starts[first])[1:])[:-1]
    assert max(np.ptp(np.bincount(episode, minlength=steps.contexts.max() + 1)) for episode in episodes) <= 1
    assert 0.3 < np.mean(np.diff(steps.contexts[first]) != 0) < 0.85
    assert len({episode.tobytes() for episode in episodes}) > len(episodes) / 2


@pytest.mark.parametrize(
    "make", [agents.sb3.make_vec_env, lambda id, n, **keys: make_vec_env(id, n, env_kwargs=keys)]
)
@pytest.mark.parametrize(("copies", "episodes"), [(1, 1), (1, 5), (8, 8), (8, 3), (3, 10)])
def test_evaluate_policy_sees_every_context_in_every_call(make, copies, episodes):
    envs, agent = make(AX, copies, split="test"), agents.make("random", gym.make(AX))
    for _ in range(3):
        seen = []
        evaluate_policy(
            agent,
            envs,
            episodes,
            warn=False,
            callback=lambda at, _, seen=seen: seen.append(at["info"]["context"]),
        )
        assert 0.3 < np.mean(seen) < 0.7


def test_the_advantage_of_blocking_is_measured_on_one_test(tmp_path):
    settings = {"maintenance": 0.9, "test_order": ["shuffled", "training"]}
    results = ctrl_lab.run(
        env=[BLOCKED, INTERLEAVED], agent="pfc", set=settings, first_seed=1000, probes=0, jobs=1, out=tmp_path
    )
    means = results.summary.groupby(["test_order", "schedule"])["test_accuracy"].mean()
    assert means["shuffled"].tolist() == pytest.approx([0.955, 0.772], abs=0.03)
    assert means["training", "blocked"] > 0.99
    [row] = results.comparisons.itertuples()
    assert (row.difference, row.verdict) == (pytest.approx(0.183, abs=0.03), "higher")
    assert "test_order=shuffled" in row.env


@pytest.mark.parametrize("id", ["OneTwoAX-interleaved-v0", INTERLEAVED, "DelayedAlternation-interleaved-v0"])
def test_evaluate_gives_the_runners_score(id, tmp_path):
    row = ctrl_lab.run(
        env=id, agent="dopamine", seeds=1, first_seed=7, trials=90, probes=0, jobs=1, out=tmp_path
    ).summary
    agent = agents.make("dopamine", gym.make(id), seed=7).learn(90)
    for env in (id, gym.Wrapper(gym.make(id, split="test"))):
        scores = ctrl_lab.evaluate(agent, env, seed=7)
        assert (scores.accuracy, scores.balanced_accuracy) == (
            row["test_accuracy"][0],
            row["balanced_accuracy"][0],
        )


def test_evaluate_carries_memory_and_splits_by_context_and_type():
    scores = ctrl_lab.evaluate(
        agents.make("dopamine", gym.make("OneTwoAX-interleaved-v0"), 1000).learn(2000), AX
    )
    assert (scores.hit_rate, scores.false_alarm_rate, set(scores.by_type["accuracy"])) == (1, 0, {1})
    scores = ctrl_lab.evaluate(agents.make("mlp", gym.make(BLOCKED), 1000).learn(8192), BLOCKED)
    assert scores.by_context["trials"].to_dict() == {"popularity": 96, "competence": 96}
    assert scores.by_context["accuracy"].tolist() == pytest.approx([1, 0.5], abs=0.05)
    assert scores.by_type["trials"].to_dict() == {"distance 2": 128, "distance 3": 64}


def test_evaluate_takes_a_stock_model_and_refuses_the_training_split():
    model = PPO("MlpPolicy", gym.make(BLOCKED), device="cpu", seed=0)
    steps = next(ctrl_envs.batches(BLOCKED, 192, seed=0, split="test"))
    expected = np.mean(model.predict(steps.observations, deterministic=True)[0] == steps.targets)
    assert ctrl_lab.evaluate(model, BLOCKED).accuracy == expected
    with pytest.raises(ValueError, match='split="test"'):
        ctrl_lab.evaluate(model, gym.make(BLOCKED))
