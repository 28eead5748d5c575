"""The tasks against their published descriptions, and the order of the test split."""

import re
from collections import Counter
from itertools import groupby, product

import gymnasium as gym
import numpy as np
import pytest

from ctrl_envs import Curriculum, Phase, batches


def draw(env_id, trials, **options):
    return next(batches(env_id, trials, seed=0, **options))


def pairs(steps, faces=16):
    first, second = steps.observations[:, 2:].reshape(-1, 2, faces).argmax(axis=2).T
    return Counter(zip(steps.contexts.tolist(), first.tolist(), second.tolist(), strict=True))


def pairs_apart(distances, size=4):
    return {
        (axis, first, second)
        for axis, first, second in product(range(2), range(size**2), range(size**2))
        if abs(divmod(first, size)[axis] - divmod(second, size)[axis]) in distances
    }


def text(steps):
    return "".join("12ABCXYZ"[seen.argmax()] if seen.any() else "." for seen in steps.observations)


def runs(values):
    return [len(list(run)) for _, run in groupby(values)]


def test_training_draws_the_192_adjacent_pairs_evenly():
    counts = pairs(draw("SocialHierarchy-interleaved-v0", 192 * 400))
    assert set(counts) == pairs_apart({1})
    assert len(counts) == 192
    assert 320 < min(counts.values()) < max(counts.values()) < 480  # four standard deviations


@pytest.mark.parametrize(("size", "count"), [(3, 36), (4, 192), (5, 600), (10, 14_400)])
def test_each_pass_over_the_test_has_every_distant_pair_once(size, count):
    passes = batches("SocialHierarchy-interleaved-v0", count, seed=0, split="test", grid_size=size)
    expected = Counter(pairs_apart(range(2, size), size))
    assert pairs(next(passes), size**2) == pairs(next(passes), size**2) == expected


def test_distance_is_the_difference_in_rank():
    task = gym.make("SocialHierarchy-interleaved-v0").task
    steps = draw("SocialHierarchy-interleaved-v0", 192, split="test")
    assert Counter(task.trial_types(steps.observations, steps.contexts)) == {
        "distance 2": 128,
        "distance 3": 64,
    }


def test_one_two_ax_follows_the_published_generator():
    steps = draw("OneTwoAX-interleaved-v0", 120_000)
    sequences = re.findall("[12][^12]+", text(steps))[:-1]
    assert all(re.fullmatch("[12]([ABC][XYZ]){1,4}", sequence) for sequence in sequences)
    assert steps.targets.mean() == pytest.approx(0.127, abs=0.003)
    assert np.bincount(list(map(len, sequences)))[3::2] / len(sequences) == pytest.approx(0.25, abs=0.01)
    counts = Counter(re.findall("[ABC][XYZ]", text(steps)))
    for pair, count in counts.items():
        assert count / counts.total() == pytest.approx(1 / 18 + (pair in ("AX", "BY")) / 4, abs=0.007)
    digits_before = np.cumsum(steps.observations[:, :2].sum(axis=1)) - 1
    assert digits_before[steps.episode_starts].tolist() == list(range(0, len(sequences) + 1, 25))
    assert steps.observations[steps.episode_starts, :2].any(axis=1).all()


@pytest.mark.parametrize(
    ("variant", "pattern", "right"),
    [
        ("digits", r"([12]\.)+", {"11"}),
        ("letters", r"([12]\.([ABC]\.){1,2})+([12]\.)?", {"1A", "2B"}),
        ("letters-swapped", r"([12]\.([ABC]\.){1,2})+([12]\.)?", {"2A", "1B"}),
    ],
)
def test_shaping_steps_ask_after_a_delay(variant, pattern, right):
    steps = draw("OneTwoAX-shaping-v0", 500, curriculum=Curriculum([Phase(variant=variant)]))
    shown = text(steps)
    assert re.fullmatch(pattern, shown)
    assert (steps.targets[::2] == -1).all()
    cases = ["12"[context] + symbol for context, symbol in zip(steps.contexts[::2], shown[::2], strict=True)]
    assert steps.targets[1::2].tolist() == [case in right for case in cases]


def test_a_perfect_learner_spends_100_trials_on_each_shaping_step():
    steps = draw("OneTwoAX-shaping-v0", 300)
    assert runs(steps.phases[steps.targets != -1]) == [100, 100, 100]
    assert "." not in text(steps)[400:]


def test_alternation_shows_the_press_that_was_made(play):
    actions = np.random.default_rng(0).integers(2, size=5000)
    steps = play(gym.make("DelayedAlternation-interleaved-v0"), actions, seed=0)
    assert np.array_equal(steps.observations[2::2].argmax(axis=1), actions[1:-1:2])
    assert np.array_equal(steps.targets[3::2], 1 - actions[1:-1:2])


@pytest.mark.parametrize(("split", "distances"), [("train", {1}), ("test", {2, 3})])
def test_the_cue_comes_once_when_the_context_changes(split, distances):
    steps = draw("SocialHierarchy-cueonce-v0", 5000, split=split, test_order="training")
    assert set(runs(steps.contexts)[:-1]) == set(range(4, 13))
    assert np.array_equal(steps.observations[:, :2].any(axis=1), np.diff(steps.contexts, prepend=-1) != 0)
    assert set(pairs(steps)) == pairs_apart(distances)


def test_trees_are_bumps_and_the_middle_level_is_unscored(play):
    steps = play(gym.make("Trees-blocked-v0", split="test"), [0] * 200, seed=0)
    trees = steps.observations[:, 2:].argmax(axis=1)
    assert Counter(zip(steps.contexts, trees, strict=True)) == dict.fromkeys(product(range(2), range(25)), 4)
    assert Counter(steps.targets) == {-1: 40, 0: 80, 1: 80}
    middle = steps.observations[trees == 12][0, 2:].reshape(5, 5)
    assert middle[2] == pytest.approx(np.exp([-2, -0.5, 0, -0.5, -2]))
    assert len(runs(steps.contexts)) > 70


def test_interleaving_is_an_independent_draw():
    contexts = draw("SocialHierarchy-interleaved-v0", 40_000).contexts
    assert contexts.mean() == pytest.approx(0.5, abs=0.01)
    assert np.bincount(runs(contexts))[1:4] / len(runs(contexts)) == pytest.approx(
        [0.5, 0.25, 0.125], abs=0.01
    )


def test_blocks_have_8192_trials_and_the_last_goes_on():
    steps = draw("SocialHierarchy-blocked-v0", 20_000)
    assert steps.contexts.tolist() == steps.phases.tolist() == [0] * 8192 + [1] * 11_808


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"curriculum": "blocked"}, [0] * 96 + [1] * 96),
        ({"curriculum": Curriculum([Phase("competence", 500), Phase("popularity")])}, [1] * 96 + [0] * 96),
        ({"curriculum": Curriculum([Phase("competence")])}, [1] * 96 + [0] * 96),
        ({"curriculum": "miniblocks", "run_length": 8}, ([0] * 8 + [1] * 8) * 12),
        ({"curriculum": "alternating", "block_trials": 48}, ([0] * 48 + [1] * 48) * 2),
    ],
)
def test_the_test_split_is_ordered_like_the_end_of_training(options, expected):
    steps = draw("SocialHierarchy-blocked-v0", 384, split="test", test_order="training", **options)
    assert steps.contexts.tolist() == 2 * expected
    assert steps.episode_starts.nonzero()[0].tolist() == [0, 192]


@pytest.mark.parametrize("curriculum", ["interleaved", "fade", "mastery", "adaptive"])
def test_the_test_split_is_shuffled_after_interleaving(curriculum):
    contexts = draw("SocialHierarchy-blocked-v0", 192, split="test", curriculum=curriculum).contexts
    assert contexts.sum() == 96
    assert 70 < len(runs(contexts)) < 120


def test_the_test_split_has_the_last_variant_and_other_draws_than_training():
    assert "." not in text(draw("OneTwoAX-shaping-v0", 500, split="test"))
    train, test = (text(draw("DelayedResponse-interleaved-v0", 50, split=s)) for s in ("train", "test"))
    assert train != test
