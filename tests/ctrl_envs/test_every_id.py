"""One suite for every registered id."""

import copy
import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env

import ctrl_envs
from ctrl_envs import Curriculum, Phase


def hierarchy_rule():
    axis = None

    def rule(observation, start):
        nonlocal axis
        axis = None if start else axis
        axis = observation[:2].argmax() if observation[:2].any() else axis
        first, second = (divmod(face.argmax(), 4)[axis] for face in (observation[2:18], observation[18:]))
        return int(second > first)

    return rule


def symbols_rule(decide):
    """`decide` gets the episode so far as text, with a dot for each delay."""
    seen = ""

    def rule(observation, start):
        nonlocal seen
        seen = "" if start else seen
        seen += "".join(symbol for symbol, lit in zip("12ABCXYZ", observation, strict=True) if lit) or "."
        return int(decide(seen))

    return rule


def one_two_ax(seen):
    digit = max("12", key=seen.rfind)
    assert digit in seen
    if seen.endswith("."):
        return digit + seen[-2] in ("1A", "2B")
    return digit + seen[-2:] in ("1AX", "2BY")


def trees_rule():
    return lambda observation, start: int(divmod(observation[2:].argmax(), 5)[observation[:2].argmax()] > 2)


def history_rule(decide, channels):
    """`decide` gets the episode so far, each step as the names of its lit channels."""
    seen = []

    def rule(observation, start):
        seen[:] = [*([] if start else seen), [channels[lit] for lit in np.flatnonzero(observation)]]
        return int(decide(seen))

    return rule


def nested_ax(seen):
    seen = [step for (step,) in seen]
    outer, digit = ([s for s in seen if s in cues][-1:] for cues in (("same", "swap"), ("1", "2")))
    return seen[-2:] == (["A", "X"] if (digit == ["1"]) == (outer == ["same"]) else ["B", "Y"])


def store_ignore_recall(seen):
    wanted = seen[-1][-1].replace("recall", "store")
    return "ABCDE".index(next(step[0] for step in reversed(seen) if step[-1] == wanted))


def stroop(seen):
    cue, word, ink = seen[-1]
    return ["red", "green", "blue", "yellow"].index((word if cue == "word" else ink).split()[1])


def card_sorting(seen):
    """Keep a rule until it fails, and then try the next one."""
    keys = ["red one triangle", "green two star", "yellow three cross", "blue four circle"]
    feature = seen[-1][sum("wrong" in step for step in seen) % len(seen[-1])]
    return next((key for key, card in enumerate(keys) if feature in card.split()), 0)


def n_back(n):
    return lambda seen: seen[-n - 1 : -n] == seen[-1:]


FROM_HISTORY = {
    "AXCPT": lambda seen: seen[-2:] == [["A"], ["X"]],
    "StoreIgnoreRecall": store_ignore_recall,
    "NBack": n_back(2),
    "NBack-threeback-v0": n_back(3),
    "NBack-fourback-v0": n_back(4),
    "NestedAX": nested_ax,
    "Stroop": stroop,
    "CardSorting": card_sorting,
}
RULES = {
    "SocialHierarchy": hierarchy_rule,
    "OneTwoAX": lambda: symbols_rule(one_two_ax),
    "DelayedResponse": lambda: symbols_rule(lambda seen: seen.endswith("B.")),
    "ConditionalDelayedResponse": lambda: symbols_rule(lambda seen: seen.endswith(("AY.", "BX."))),
    "DelayedAlternation": lambda: symbols_rule(lambda seen: seen.endswith("1.")),
    "Trees": trees_rule,
}
WITH_CONTEXTS = "Trees", "NestedAX", "Stroop", "CardSorting"
IDS = [
    *(f"SocialHierarchy-{name}-v0" for name in ("blocked", "interleaved", "cueonce")),
    *(f"OneTwoAX-{name}-v0" for name in ("blocked", "interleaved", "shaping")),
    *(f"{task}-interleaved-v0" for task in RULES if "Delayed" in task),
    *(f"{task}-{name}-v0" for task in WITH_CONTEXTS for name in ("blocked", "interleaved")),
    *(f"{task}-interleaved-v0" for task in ("AXCPT", "StoreIgnoreRecall", "NBack")),
    *(
        "NestedAX-shortblocks-v0",
        "NBack-threeback-v0",
        "NBack-fourback-v0",
        "StoreIgnoreRecall-fivestores-v0",
    ),
]
STEPS = 3000  # past the ends of several chunks
every_id = pytest.mark.parametrize("env_id", IDS)
both_splits = pytest.mark.parametrize("split", ["train", "test"])


def short(env_id):
    """Options that bring the last phase within reach of a test."""
    return {"blocked": {"block_trials": 301}, "shaping": {"streak": 6}}.get(env_id.split("-")[1], {})


def rule_of(env_id):
    task = env_id.split("-")[0]
    if task in RULES:
        return RULES[task]()
    return history_rule(FROM_HISTORY.get(env_id, FROM_HISTORY[task]), gym.make(env_id).task.layout.channels)


def perfect(env_id):
    rule = rule_of(env_id)
    if "shaping" not in env_id:
        return rule
    # The first shaping step gives the digits another meaning, and lasts for the first six trials.
    digits = symbols_rule(lambda seen: seen.endswith("1."))
    steps = iter(range(10**9))
    return lambda *shown: (digits(*shown), rule(*shown))[next(steps) >= 12]


def guesses(*shape):
    return np.random.default_rng(0).integers(2, size=shape)


def test_the_import_is_light_and_registers_these_ids():
    code = (
        "import sys, gymnasium as gym\n"
        "gym.make('ctrl_envs:OneTwoAX-shaping-v0').reset()\n"
        "assert not {'torch', 'matplotlib', 'numba', 'pandas', 'PIL', 'pydantic'} & set(sys.modules)\n"
        "print(*sys.modules['ctrl_envs'].ids())"
    )
    printed = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    assert sorted(printed.split()) == sorted([*IDS, "SetSize-blocked-v0", "SetSize-interleaved-v0"])


@every_id
@both_splits
def test_the_checkers_pass_without_warnings(env_id, split, recwarn):
    from stable_baselines3.common.env_checker import check_env as check_for_sb3

    recwarn.clear()
    check_env(gym.make(env_id, split=split))
    check_for_sb3(gym.make(env_id, split=split, render_mode="rgb_array"), skip_render_check=False)
    assert [str(warning.message) for warning in recwarn] == []


@pytest.mark.parametrize("curriculum", ["blocked", "interleaved"])
def test_a_rule_from_observations_alone_sorts_cards_like_the_ideal_observer(curriculum, play):
    env = gym.make(env_id := f"CardSorting-{curriculum}-v0", split="test")
    steps = play(env, (40_000, rule_of(env_id)), seed=1)
    feedback = steps.observations[steps.targets == -1]
    assert feedback[:, -1].mean() == pytest.approx(env.task.ideal_accuracy, abs=0.005)


@pytest.mark.parametrize("env_id", [env_id for env_id in IDS if "CardSorting" not in env_id])
@both_splits
def test_a_rule_from_observations_alone_is_always_right(env_id, split, play):
    rule, given = perfect(env_id) if split == "train" else rule_of(env_id), []
    env = gym.make(env_id, split=split, **short(env_id))
    steps = play(env, (1500, lambda *shown: given.append(rule(*shown)) or given[-1]), seed=1)
    scored = steps.targets != -1
    assert np.array_equal(np.array(given)[scored], steps.targets[scored])
    assert set(steps.targets[scored]) == set(range(env.action_space.n))
    assert env.clock.trials == scored.sum() >= 750
    assert env.clock.trials_to_criterion == 0
    assert steps.episode_starts.sum() > 1


@every_id
def test_a_seed_repeats_the_whole_curriculum(env_id, play, same):
    env = gym.make(env_id, **short(env_id))
    first, other, again = (play(env, guesses(STEPS), seed) for seed in (5, 6, 5))
    assert first.phases[-1] == len(env.paradigm.curriculum.phases) - 1
    assert same(first, again)
    assert same(first, play(gym.make(env_id, **short(env_id)), guesses(STEPS), 5))
    assert "Alternation" in env_id or not same(first, other)  # there the responses decide the trials


@every_id
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_identically(env_id, clone, play, same):
    env = gym.make(env_id, **short(env_id))
    play(env, guesses(37), seed=2)
    twin, shown = clone(env), env.observation_space.low
    assert same(play(env, guesses(STEPS), observation=shown), play(twin, guesses(STEPS), observation=shown))
    assert env.clock.visits == twin.clock.visits

    envs = gym.make_vec(env_id, 3, **short(env_id))
    envs.reset(seed=2)
    for actions in guesses(37, 3):
        envs.step(actions)
    twin = clone(envs)
    results = [[one.step(actions) for actions in guesses(500, 3)] for one in (envs, twin)]
    for part in range(4):
        assert np.array_equal(*([step[part] for step in result] for result in results))


@every_id
def test_a_bookmark_brings_any_environment_back(env_id, play, same):
    env, other = (gym.make(env_id, **short(env_id)) for _ in range(2))
    play(env, guesses(151), seed=3)
    bookmark, shown = env.bookmark(), env.sync().observation()
    assert env.is_at(bookmark)
    expected = play(env, guesses(1000), observation=shown)
    assert not env.is_at(bookmark)
    for one in (env, other, env):
        shown, _ = one.reset(options={"bookmark": bookmark})
        assert same(expected, play(one, guesses(1000), observation=shown))


@every_id
@both_splits
def test_single_vector_and_batches_show_the_same_trials(env_id, split, play, play_vector, same):
    options = {"split": split, **short(env_id)}
    env, actions = gym.make(env_id, **options), guesses(STEPS, 2)
    for copy_number, steps in enumerate(play_vector(gym.make_vec(env_id, 2, **options), actions, seed=7)):
        assert same(steps, play(env, actions[:, copy_number], 7 + copy_number))

    source = ctrl_envs.batches(env_id, 61, seed=7, **options)
    kept = [next(source) for _ in range(80)]
    assert {int((batch.targets != -1).sum()) for batch in kept} == {61}
    steps = ctrl_envs.Steps.join(kept)
    assert same(steps, play(env, np.maximum(steps.targets, 0), seed=7))


@every_id
def test_step_shows_what_bulk_readers_get_through_the_whole_curriculum(env_id, play, same):
    """They bypass `TaskEnv.step`, so an edit to it alone has to fail here."""
    env = gym.make(env_id)
    curriculum = env.paradigm.curriculum
    steps = next(ctrl_envs.batches(env_id, curriculum.earliest_starts[-1] + 1200, seed=3))
    assert steps.phases.max() == len(curriculum.phases) - 1
    assert same(steps, play(env, np.maximum(steps.targets, 0), seed=3))


@every_id
@pytest.mark.parametrize("every", [3, 4, 50])
def test_resets_leave_block_lengths_exact(env_id, every):
    env = gym.make(env_id, curriculum="alternating", blocks=4, block_trials=37)
    env.reset(seed=0)
    trials, every = [], every + getattr(env.task, "n", 0)  # the first n letters are not scored
    for step in range(1, 700):
        *_, truncated, info = env.step(0)
        if info["target"] != -1:
            trials.append((info["phase"], info["context"]))
        if truncated or step % every == 0:
            env.reset()
            env.reset()
    contexts = len(env.task.contexts)
    assert trials[:148] == [(phase, phase % contexts) for phase in range(4) for _ in range(37)]
    assert set(trials[148:]) == {(3, 3 % contexts)}


@every_id
def test_the_native_vector_environment_agrees_with_gymnasiums_through_resets(env_id):
    phases = Curriculum([Phase(trials=40), Phase(streak=3)], repeat=True)
    both = [gym.make_vec(env_id, 3, mode, curriculum=phases) for mode in ("vector_entry_point", "sync")]
    mask = np.array([True, False, True])
    resets = {
        0: {"seed": 4},
        31: {},
        57: {"options": {"reset_mask": mask}},
        83: {"seed": [None, 9, None]},
        99: {"seed": 20, "options": {"reset_mask": mask}},
    }
    for step, actions in enumerate(guesses(400, 3)):
        if step in resets:
            assert np.array_equal(*(envs.reset(**copy.deepcopy(resets[step]))[0] for envs in both))
        ours, theirs = (envs.step(actions) for envs in both)
        assert all(
            np.array_equal(a, b) and a.dtype == b.dtype for a, b in zip(ours[:4], theirs[:4], strict=True)
        )
        for key in {"target", "context", "phase"} & set(theirs[4]):
            answered = theirs[4]["_" + key]
            assert np.array_equal(ours[4]["_" + key], answered)
            assert np.array_equal(ours[4][key][answered], theirs[4][key][answered])


@every_id
def test_the_spec_survives_json(env_id, play, same):
    env = gym.make(env_id)
    assert same(
        play(env, guesses(50), 0), play(gym.make(EnvSpec.from_json(env.spec.to_json())), guesses(50), 0)
    )


@every_id
def test_rendering_shows_the_step_on_display(env_id):
    text, picture = (gym.make(env_id, render_mode=mode) for mode in ("ansi", "rgb_array"))
    observation, _ = text.reset(seed=0)
    picture.reset(seed=0)
    shown = set()
    for step in range(8):
        frame = picture.render()
        assert (frame[:140, [0, -1]] == 255).all()  # no text runs off the edge
        shown.add((observation.tobytes(), text.render(), frame.tobytes()))
        observation = text.step(step // 2 % 2)[0]
        picture.step(step // 2 % 2)
    assert [len(set(column)) for column in zip(*shown, strict=True)] == [len(shown)] * 3
    assert len(shown) > 1
    assert all(action in text.render() for action in text.task.actions)
