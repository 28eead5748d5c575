import copy
import os
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import TransformObservation, TransformReward

import agents
import ctrl_envs
from agents.basal_ganglia import BasalGanglia, kernel, recording

SHAPING, DELAYED = "OneTwoAX-shaping-v0", "DelayedResponse-interleaved-v0"
ALTERNATION = "DelayedAlternation-interleaved-v0"


def make(env=DELAYED, seed=0, **settings):
    return agents.make("basal-ganglia", gym.make(env), seed=seed, **settings)


def accuracy(agent, env, trials=200):
    """Through predict, which gets no reward."""
    test, state, rewards = gym.make(env, split="test"), None, []
    (observation, _), start = test.reset(seed=0), True
    while len(rewards) < trials:
        action, state = agent.predict(observation, state, start)
        observation, reward, _, start, info = test.step(action)
        rewards += [reward] * (info["target"] >= 0)
    return np.mean(rewards)


def assert_same(one, other):
    np.testing.assert_equal(one.state_dict(), other.state_dict())


def reached(clock, streak):
    in_last_phase = clock.phase_index == len(clock.paradigm.curriculum.phases) - 1
    return in_last_phase and clock.trials - max(clock.last_error, clock.start) >= streak


def trained(env, streak, count=5):
    """Networks at the paper's criterion, from the worst to the best with frozen weights."""
    networks = [make(env, seed).learn(1) for seed in range(count)]
    for agent in networks:
        while not reached(agent.env.unwrapped.clock, streak):
            assert agent.learn(50).trials < 10_000
    return sorted(networks, key=lambda agent: accuracy(agent, env))


@pytest.fixture(scope="module")
def shaped():
    """The median network."""
    return trained(SHAPING, 150)[2]


def test_it_learns_shaped_one_two_ax(shaped):
    assert accuracy(shaped, SHAPING) >= 0.95


def test_the_second_loop_is_recruited_when_the_letters_come(shaped):
    _, letters, full = shaped.env.unwrapped.clock.visits
    assert letters.start < shaped.recruited_at[1] < full.start


def test_one_loop_holds_the_digit_and_the_other_the_letter(shaped):
    record = copy.deepcopy(shaped).record(150, "prefrontal.cortex", every=400)
    shown, held = record.observations.argmax(axis=1), record.at("prefrontal.cortex", record.responses) > 0.4
    digit, matches = None, []
    for step, stimulus in enumerate(shown):
        digit = stimulus if stimulus < 2 else digit
        if stimulus >= 5 and digit is not None:
            matches.append(
                [np.flatnonzero(loop).tolist() for loop in held[step]] == [[digit], [shown[step - 1]]]
            )
    assert np.mean(matches) >= 0.95


@pytest.mark.parametrize("env", [DELAYED, ALTERNATION, "ConditionalDelayedResponse-interleaved-v0"])
def test_it_learns_the_delay_tasks(env):
    networks = trained(env, 100, 21 if "Conditional" in env else 5)  # its speed varies the most
    assert np.median([agent.trials for agent in networks]) <= (800 if "Conditional" in env else 500)
    assert accuracy(networks[len(networks) // 2], env, 100) >= 0.9


def test_it_learns_with_channels_shuffled_and_eight_loops():
    env = gym.make(DELAYED)
    agent = BasalGanglia(TransformObservation(env, lambda seen: seen[::-1], env.observation_space), loops=8)
    agent.learn(400)
    assert env.unwrapped.clock.trials_to_criterion is not None


def test_spare_loops_are_unheard_until_errors_persist():
    never_right = TransformReward(gym.make("OneTwoAX-interleaved-v0"), lambda _: 0.0)
    agent = BasalGanglia(never_right, loops=8).learn(280)
    silenced = copy.deepcopy(agent)
    silenced.circuit["motor"]["prefrontal_striatum"]["weight"][2:] = 0
    motor = [network.record(5, "motor.striatum").rates["motor.striatum"] for network in (agent, silenced)]
    np.testing.assert_array_equal(*motor)
    due = int(np.ceil(np.log(1 - 0.25) / np.log(1 - 1 / 1000)))
    assert agent.learn(10).recruited_at.tolist() == [0, -1, due, *[-1] * 5]


def test_baseline_dopamine_teaches_nothing():
    agent = make(baseline_dopamine=True)
    record = agent.record(300, ["prefrontal.dopamine", "motor.dopamine"], every=200)
    assert all((rates == 0.5).all() for rates in record.rates.values())
    assert record.rewards[record.scored][-150:].mean() < 0.65


@pytest.mark.parametrize("pathway", ["direct", "subthalamic", "thalamus_cortex", "prefrontal_motor"])
def test_a_lesion_destroys_the_task(shaped, pathway):
    agent = copy.deepcopy(shaped)
    agent.lesion(pathway)
    assert agent.settings.lesions == (pathway,)
    assert accuracy(agent, SHAPING) < 0.93


def test_lesions_of_the_external_pallidum_and_of_recruitment(shaped):
    agent = copy.deepcopy(shaped)
    agent.lesion("external_pallidum")
    assert agent.record(10, "prefrontal.thalamus").rates["prefrontal.thalamus"].mean() < 0.05
    assert (
        make(SHAPING, shaped.seed, lesions="recruitment").learn(shaped.recruited_at[1] + 50).recruited_at[1]
        == -1
    )


@pytest.mark.parametrize(
    ("env", "settings", "onsets", "responses", "outcome"),
    [
        (DELAYED, {}, [0, 400, 1000, 1400], [400, 600, 1400, 1600], (600, 1000)),
        (ALTERNATION, {}, [0, 400, 1200, 1600], [400, 1200, 1600, 2400], (1200, 1600)),
        (SHAPING, {"pause": 400}, [0, 400, 1600, 2000], [400, 800, 2000, 2400], (800, 1200)),
        ("OneTwoAX-interleaved-v0", {"pause": 400}, [0, 800], [400, 1200], (400, 800)),
    ],
)
def test_steps_follow_the_tasks_timing(env, settings, onsets, responses, outcome):
    env = TransformReward(gym.make(env), lambda _: 1.0)
    record = BasalGanglia(env, **settings).record(2, "motor.dopamine", every=100)
    assert (record.onsets.tolist(), record.responses.tolist()) == (onsets, responses)
    bursts = record.times[record.rates["motor.dopamine"][:, 0] > 0.75]
    assert bursts[:4].tolist() == list(range(outcome[0] + 100, outcome[1] + 1, 100))
    assert outcome[1] + 100 not in bursts


def test_layer_sizes_follow_the_spaces():
    agent = make("SocialHierarchy-interleaved-v0", loops=3)
    shapes = {name: agent.state_dict()[name]["rate"].shape for name in agent.layers}
    assert shapes["input"] == (34,)
    assert shapes["prefrontal.subthalamic"] == (3, 34)
    assert shapes["prefrontal.striatum"] == (3, 25)
    assert shapes["motor.pallidum"] == (2,)
    assert len(shapes) == 13


@pytest.mark.parametrize("env", [SHAPING, ALTERNATION])
def test_recording_predicting_and_copying_leave_training_as_it_is(env):
    agent = make(env, reward_decay=0.001).learn(7)
    agent.record(5, every=7)
    agent.predict(np.eye(8), deterministic=False)
    assert_same(copy.deepcopy(agent).learn(8), make(env, reward_decay=0.001).learn(20))


def test_input_weights_cannot_run_away_where_memories_fuse():
    def largest(**settings):
        agent = make("SocialHierarchy-interleaved-v0", **settings).learn(400)
        return agent.state_dict()["prefrontal.input_cortex"]["weight"].max()

    assert largest() <= 100 < largest(bound_input=False)


def test_no_weight_decays_into_the_denormal_numbers():
    """On some processors they made this network four times as slow."""
    for name, fields in make("SocialHierarchy-interleaved-v0").learn(150).state_dict().items():
        if isinstance(fields, dict) and "weight" in fields:
            weights = fields["weight"]
            assert abs(weights[weights != 0]).min(initial=1) > np.finfo(np.float32).smallest_normal, name


def test_seeds_differ():
    weights = [make(seed=seed).state_dict()["motor.input_striatum"]["weight"] for seed in (0, 1)]
    assert not np.allclose(*weights)


def test_rows_of_predict_are_independent(shaped):
    episodes = np.eye(8, dtype=np.float32)[[[0, 2, 5, 3, 6], [1, 2, 5, 3, 6]]]
    assert shaped.predict(episodes)[0].tolist() == [[0, 0, 1, 0, 0], [0, 0, 0, 0, 1]]


def test_a_new_process_goes_on_from_files_of_two_sizes_without_compiling(tmp_path):
    saved = {tmp_path / str(loops): make(ALTERNATION, loops=loops).learn(9) for loops in (2, 8)}
    for path, agent in saved.items():
        agent.lesion("subthalamic")
        agent.save(path)
    script = """if True:
        import sys, agents
        from numba.core import event
        with event.install_recorder("numba:compile") as compiles:
            for path in sys.argv[1:]:
                agents.load(path).learn(6).save(path)
        assert not compiles.buffer
    """
    subprocess.run([sys.executable, "-c", script, *saved], check=True)
    for path, agent in saved.items():
        assert_same(agents.load(path), agent.learn(6))


def test_an_edited_source_is_what_runs_next(tmp_path):
    package = shutil.copytree(Path(agents.__file__).parent, tmp_path / "agents") / "basal_ganglia"
    script = f"""if True:
        import agents, gymnasium
        agent = agents.make("basal-ganglia", gymnasium.make("ctrl_envs:{DELAYED}"))
        print(agent.record(1, "input").rates["input"].max())
    """

    def edit(file, old, new):
        source = (package / file).read_text(encoding="utf-8")
        assert source.count(old) == 1
        (package / file).write_text(source.replace(old, new), encoding="utf-8")

    def highest_input_rate():
        env = os.environ | {"PYTHONPATH": str(Path(ctrl_envs.__file__).parents[1])}
        return float(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=env))

    # Only the input layer is left in the kernel, which then compiles in a fraction of the time.
    dynamics = (package / "dynamics.py").read_text(encoding="utf-8")
    body = dynamics[dynamics.index("    inputs = layer(") : dynamics.index("\n\n@inlined\ndef reaches_motor")]
    edit("dynamics.py", body, "    fire(circuit.input)\n    return\n")
    assert highest_input_rate() == pytest.approx(1)
    rate = "(0.0 if potential < 0 else np.tanh(potential) ** 1.5 * np.exp(-0.25))"
    edit("equations.py", "else positive(potential)", f"else {rate}")
    assert highest_input_rate() == pytest.approx(np.tanh(1) ** 1.5 * np.exp(-0.25), rel=1e-5)
    edit("dynamics.py", "    fire(circuit.input)\n", "")
    assert highest_input_rate() == 0


def follows(agent, states):
    try:
        for state in states:
            np.testing.assert_equal(agent.learn(10).state_dict(), state)
    except AssertionError:
        return False
    return True


@pytest.fixture(scope="module")
def unchanged():
    """The state every 10 trials, until the second loop has been recruited."""
    agent, states = make(SHAPING), []
    while agent.recruited_at[1] < 0 and agent.trials < 1000:
        states.append(agent.learn(10).state_dict())
    assert follows(make(SHAPING), states)
    return states


SIZES = ("loops", "prefrontal_striatum_size", "motor_striatum_size")
TESTED_APART = (*SIZES, "lesions", "bound_input")


@pytest.mark.parametrize(
    "name", [name for name in BasalGanglia.Settings.model_fields if name not in TESTED_APART]
)
def test_each_setting_changes_the_simulation_without_a_new_kernel(name, unchanged):
    default = BasalGanglia.Settings.model_fields[name].default
    value = not default if isinstance(default, bool) else 0.6 * default or 1
    if name == "recruitment_threshold":
        value = 0.45  # the dip that recruits is so deep that it passes nearby thresholds too
    agent, kernels = make(SHAPING, **{name: value}), kernel.compiled.cache_info().currsize
    assert not follows(agent, unchanged)
    assert kernel.compiled.cache_info().currsize == kernels


def test_a_seed_gives_the_network_that_it_always_gave():
    state = make("SocialHierarchy-interleaved-v0", seed=3, loops=3).state_dict()
    assert state["motor.striatum_pallidum"]["weight"][-1, -1] == pytest.approx(-0.0716553, abs=1e-6)
    assert state["motor.dopamine"]["random"][0] == 1707174858


def test_the_hooks_work_on_an_outside_environment_with_striata_of_any_size():
    env = gym.make("CartPole-v1")
    agent = BasalGanglia(env, loops=1, prefrontal_striatum_size=1, motor_striatum_size=7)
    assert agent.timing == ctrl_envs.Timing()
    before, (observation, _) = agent.state_dict(), env.reset(seed=0)
    for _ in range(5):
        observation, reward, *_ = env.step(agent.choose(observation))
        agent.reinforce(reward, True)
    after = agent.state_dict()
    assert after["prefrontal.cortex_striatum"]["weight"].shape == (1, 4, 1)
    assert after["motor.input_striatum"]["weight"].shape == (4, 7)
    assert not np.allclose(*(state["motor.input_striatum"]["weight"] for state in (before, after)))
    assert env.action_space.contains(agent.predict(observation)[0])


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: make(loops=0), "loops"),
        (lambda: make(striatum_tau=0.5), "striatum_tau=0.5.*≥ 1"),
        (lambda: make(initial_weight_low=0.2), "initial_weight_high"),
        (lambda: make(lesions=["cerebellum"]), "subthalamic"),
        (lambda: make().lesion("cerebellum"), "subthalamic"),
        (lambda: make().record(1, "cerebellum"), "prefrontal.cortex"),
        (lambda: make().record(1, every=0), "every"),
        (lambda: BasalGanglia(TransformReward(gym.make(DELAYED), lambda _: -1.0)).learn(1), "from 0 to 1"),
        (lambda: BasalGanglia(gym.make("SocialHierarchy-blocked-v0", grid_size=12), loops=64), "synapses"),
    ],
)
def test_bad_input_is_named(act, message):
    with pytest.raises(ValueError, match=message):
        act()


def test_a_recording_cannot_fill_the_memory(monkeypatch):
    monkeypatch.setattr(recording, "MOST_RECORDED", 10**5)
    with pytest.raises(ValueError, match="raise `every`"):
        make().record(10**6, every=1)


@pytest.mark.parametrize("projection", ["prefrontal.thalamus_cortex", "motor.striatum_pallidum"])
def test_a_diverged_network_is_never_scored(projection):
    agent = make().learn(1)
    state = agent.state_dict()
    state[projection]["weight"][..., 0, 0] = np.nan
    agent.load_state_dict(state)
    for use in (lambda: agent.predict(np.eye(8)[0]), lambda: agent.learn(1)):
        with pytest.raises(FloatingPointError, match="diverged"):
            use()
