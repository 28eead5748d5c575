"""Random curricula against a plain model of the rules, which goes one trial at a time."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctrl_envs import Curriculum, Phase, Steps, TaskEnv
from ctrl_envs.clock import Clock
from ctrl_envs.copies import SharedCopies
from ctrl_envs.curricula import FavourWeakest
from ctrl_envs.stream import Stream
from ctrl_envs.tasks import TASKS
from ctrl_envs.vector import TaskVectorEnv

seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 99)


@st.composite
def paradigms(draw, criteria=True):
    task, repeat = TASKS[draw(st.sampled_from(sorted(TASKS)))](), draw(st.booleans())
    endings = [st.fixed_dictionaries({"trials": st.integers(1, 40) | st.sampled_from([127, 128, 129])})]
    if criteria:
        accuracy = {"accuracy": st.sampled_from([0, 0.5, 0.7, 0.9, 1]), "window": st.integers(1, 20)}
        endings += [st.fixed_dictionaries(one) for one in ({"streak": st.integers(1, 8)}, accuracy)]
    names = st.sampled_from(task.contexts)
    orders = st.one_of(
        st.fixed_dictionaries({"contexts": st.dictionaries(names, st.integers(1, 3), min_size=1)}),
        st.fixed_dictionaries({"run_length": st.integers(1, 5)}),
        st.fixed_dictionaries({"switch_probability": st.sampled_from([0, 0.3, 1])}),
    )
    phases = []
    for _ in range(draw(st.integers(1, 4))):
        keys = draw(orders) | {"variant": draw(st.sampled_from(task.variants))}
        for ending in draw(st.lists(st.one_of(endings), min_size=1, max_size=2)):
            keys |= ending
        adapts = criteria and "contexts" in keys and draw(st.booleans())
        phases.append(FavourWeakest(**{"window": 7} | keys) if adapts else Phase(**keys))
    return task, Curriculum(phases, repeat)


class Model:
    """Deals trials to phases, and takes their outcomes in the same order."""

    def __init__(self, curriculum):
        self.phases, self.repeat = curriculum.phases, curriculum.repeat
        self.starts, self.dealt, self.correct = [(0, 0)], 0, []

    def phase(self):
        (index, start), count = self.starts[-1], len(self.phases)
        phase, answered = self.phases[index], self.correct[start:]

        def share(window):
            return Fraction(sum(answered[-window:]), window) if len(answered) >= window else -1

        if (self.repeat or index < count - 1) and (
            self.dealt - start == phase.trials
            or (phase.streak and share(phase.streak) == 1)
            or (phase.accuracy is not None and share(phase.window) >= Fraction(str(phase.accuracy)))
        ):
            self.starts.append(((index + 1) % count, self.dealt))
        return self.starts[-1][0]

    def last_error(self, before):
        return max((trial + 1 for trial, right in enumerate(self.correct[:before]) if not right), default=0)

    def assert_matches(self, clock):
        assert clock.trials == len(self.correct)
        assert clock.visits == [(index, start, self.last_error(start)) for index, start in self.starts]
        final = next((start for index, start in self.starts if index == len(self.phases) - 1), 10**9)
        streaks = (at for at in range(final, len(self.correct) - 149) if all(self.correct[at : at + 150]))
        assert clock.trials_to_criterion == next(map(self.last_error, streaks), None)


def target_on_display(env):
    stream = env.sync()
    return int(stream.chunk.targets[stream.last_response, stream.position])


def learner(seed):
    """Whether to err on each step: often at first, and then rarely."""
    return np.random.default_rng(seed).random(600) < np.where(np.arange(600) < 80, 0.3, 0.004)


@seeded
@given(paradigms(), seeds, st.sampled_from([3, 17, 1000]))
def test_one_environment_follows_the_rules(paradigm, seed, reset_every):
    task, curriculum = paradigm
    env, guide, model = TaskEnv(*paradigm, log=True), TaskEnv(*paradigm), Model(curriculum)
    log = []
    for step, errs in enumerate(learner(seed)):
        if step % reset_every == 0:
            assert np.array_equal(*(one.reset(seed=None if step else seed)[0] for one in (env, guide)))
        # The guide gives the answers away, so that `env` runs undisturbed, as it does in training.
        action = (max(target_on_display(guide), 0) + int(errs)) % guide.action_space.n
        _, reward, _, _, info = env.step(action)
        assert guide.step(action)[4] == info
        assert info["phase"] == model.phase()
        assert task.contexts[info["context"]] in (curriculum.phases[info["phase"]].contexts or task.contexts)
        if info["target"] != -1:
            model.dealt += 1
            model.correct.append(reward == 1)
            log.append([info["phase"], info["context"], info["target"], action])
    model.phase()
    model.assert_matches(env.clock)
    assert np.hstack(env.clock.log).T.tolist() == log


@seeded
@given(paradigms() | paradigms(criteria=False), seeds, st.integers(1, 150))
def test_reading_in_bulk_equals_stepping(play, play_vector, same, paradigm, seed, block):
    env = TaskEnv(*paradigm)
    stream, pieces, actions = Stream(env.paradigm, seed), [], []
    errors = learner(seed)
    while stream.clock.trials < 300:
        pieces.append(steps := stream.take(1 if env.task.reacts else min(block, stream.clock.certain()))[0])
        scored = steps.targets != -1
        responses = steps.targets.clip(0)
        responses[scored] ^= errors[stream.clock.trials :][: scored.sum()]
        responses %= len(env.task.actions)
        stream.answer(steps, responses[scored])
        actions += responses.tolist()
    stepped = play(env, actions, seed)
    assert same(stepped, Steps.join(pieces))
    assert env.clock.visits == stream.clock.visits
    assert env.clock.trials_to_criterion == stream.clock.trials_to_criterion
    envs = TaskVectorEnv(1, task=paradigm[0], curriculum=paradigm[1])
    assert same(stepped, play_vector(envs, np.array(actions[:200])[:, None], seed)[0])


@seeded
@given(paradigms(), seeds, st.integers(1, 5), st.sampled_from([4, 1000]))
def test_environments_on_one_clock_follow_the_rules_together(paradigm, seed, count, reset_every):
    envs, model = [TaskEnv(*paradigm) for _ in range(count)], Model(paradigm[1])
    clock, expected = Clock(envs[0].paradigm, copies=3), {}

    def deal(env):
        expected[env] = model.phase()
        model.dealt += target_on_display(env) != -1

    for copy, env in enumerate(envs):
        env.reset(seed=seed + copy, options={"clock": clock})
        deal(env)
    for step, errs in enumerate(learner(seed)[:350]):
        env = envs[step % count]
        _, reward, _, truncated, info = env.step(
            (max(target_on_display(env), 0) + int(errs)) % env.action_space.n
        )
        assert info["phase"] == expected[env]
        if info["target"] != -1:
            model.correct.append(reward == 1)
        model.phase()
        if truncated or step % reset_every == 0:
            env.reset()
        deal(env)
    model.assert_matches(clock)


@seeded
@given(paradigms(criteria=False), seeds, st.integers(1, 9))
def test_copies_on_one_clock_share_out_exact_blocks(paradigm, seed, count):
    fitted, model = TaskEnv(*paradigm).paradigm, Model(paradigm[1])
    clock = Clock(fitted, copies=3)
    copies = SharedCopies([Stream(fitted, seed + copy, clock=clock) for copy in range(count)])
    for actions in np.random.default_rng(seed).integers(2, size=(60, count)):
        outcome = copies.step(actions)
        for copy in (outcome.targets != -1).nonzero()[0]:
            assert outcome.phases[copy] == model.phase()
            model.dealt += 1
    assert clock.trials == model.dealt


@pytest.mark.parametrize("task", ["SocialHierarchy", "OneTwoAX", "CueOnce"])
@pytest.mark.parametrize("every", [1, 2, 3])
def test_resetting_all_that_share_a_clock_moves_no_trial_to_the_next_block(task, every):
    envs = [TaskEnv(task, "alternating", blocks=12, block_trials=7) for _ in range(3)]
    clock = Clock(envs[0].paradigm, copies=3)
    for seed, env in enumerate(envs[:1] + envs):  # the first joins twice
        env.reset(seed=seed, options={"clock": clock})
    other = Clock(envs[0].paradigm, copies=3)
    copies = SharedCopies([Stream(envs[0].paradigm, seed, clock=other) for seed in range(3)])
    singly, together = [], []
    for step in range(28):
        singly += [env.step(0)[4]["context"] for env in envs]
        together += copies.step([0, 0, 0]).contexts.tolist()
        if step % every == 0:
            copies.restart_episodes(range(3))
            for env in envs:
                env.reset()
    assert singly == together == 6 * ([0] * 7 + [1] * 7)


def test_the_criterion_needs_150_in_a_row_within_the_final_phase():
    def after(errors, trials):
        env = TaskEnv("SocialHierarchy", "blocked", block_trials=200)
        env.reset(seed=0)
        for trial in range(1, trials + 1):
            env.step(target_on_display(env) ^ (trial in errors))
        return env.clock.trials_to_criterion

    assert after({10}, 349) is None
    assert after({10}, 350) == 10
    assert after({10, 350}, 499) is None
    assert after({10, 350, 501}, 700) == 350
