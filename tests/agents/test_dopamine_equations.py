"""Each equation against its closed form in numpy, or against a numerical derivative."""

from functools import reduce

import numpy as np
import pytest
from scipy.special import expit, softmax

from agents.dopamine import equations
from agents.dopamine.network import FAST, SLOW, Parameters, initial_activity, initial_synapses, room_for_terms
from agents.dopamine.settings import DopamineSettings

CHANNELS, ACTIONS = 4, 3
SETTINGS = DopamineSettings(
    **{
        "value_rate": 2,
        "gate_rate": 0.5,
        "fast_bias": 1,
        "gate_decay": 0,
        "gate_cost": 0,
        "novelty_steps": 50,
    },
    **{"patience": 0, "faintest": 1e-9, "weakest": 1e-9},
    **{"without_slow": 0.05, "without_fast": 0.3, "crowding": 3, "value_decay": 0},
)
PARAMETERS = Parameters(**SETTINGS.model_dump())


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def synapses(rng):
    synapses = initial_synapses(SETTINGS, CHANNELS, ACTIONS)
    synapses.weights[:] = rng.normal(size=synapses.weights.shape)
    synapses.gate_weights[:] = rng.normal(size=synapses.gate_weights.shape)
    synapses.age[:] = [150, 150, 50, 0]
    return synapses


@pytest.fixture
def observations(rng):
    return (rng.random((6, CHANNELS)) * (rng.random((6, CHANNELS)) < 0.7)).astype(np.float32)


def run(synapses, observations, parameters=PARAMETERS):
    """The activity and the terms at the response to the last observation, with no weight changed."""
    activity, terms = initial_activity(SETTINGS, CHANNELS, ACTIONS), room_for_terms(SETTINGS, CHANNELS)
    equations.weigh_channels(synapses.age, 50, activity.associability)
    for step, observation in enumerate(observations):
        if step:
            equations.update_slots(parameters, synapses, activity, FAST, True)
        activity.stimulus[:-1] = observation
        equations.evaluate(parameters, synapses, activity, terms, True)
    return activity, terms


def all_terms(stimulus, slots, pairs):
    """In the order of their cells: the pairs, and then the products, with the last slot's channel slowest."""
    return np.append(
        np.tril(pairs), reduce(np.multiply.outer, [*(np.append(1, m) for m in slots[::-1]), stimulus])
    )


def derivative(function, weights):
    """Of `function()` in each entry of `weights`, which make the last axis."""
    slopes = []
    for index in range(len(weights)):
        weights[index] += 1e-6
        above = np.copy(function())
        weights[index] -= 2e-6
        slopes.append((above - function()) / 2e-6)
        weights[index] += 1e-6
    return np.stack(slopes, axis=-1)


def log_odds(preferences, action):
    chance = softmax(preferences)[action]
    return np.log(chance / (1 - chance))


@pytest.mark.parametrize(
    ("observation", "blank"), [([0, 0], 1), ([0, 1], 0), ([0.25, -0.5], 0.5), ([3, 0], 0)]
)
def test_1_memory_fills_in_as_far_as_the_screen_is_blank(observation, blank):
    stimulus, percept = np.array([*observation, 9.0]), np.zeros(2)
    equations.sense(stimulus, np.array([0.5, 0.25, 1.0]), percept)
    assert stimulus.tolist() == [*observation, blank]
    assert percept == pytest.approx(observation + blank * np.array([0.5, 0.25]))


def test_2_gate():
    g, slope = equations.gate(np.array([2.0, -1.0]), 0.5, np.array([0.75, 0.5, 0.25]))
    assert g == pytest.approx(0.75 * expit(1.5))
    assert slope == pytest.approx(0.75 * expit(1.5) * expit(-1.5))
    assert equations.gate(np.array([2.0, -1.0]), 0.5, np.array([0.0, 0.0, 1.0])) == (0, 0)


def test_3_a_slot_approaches_its_source_geometrically_and_drops_what_is_faint():
    slot, source = np.array([1.0, 0.0]), np.array([0.0, 1.0])
    for _ in range(8):
        equations.store(slot, source, 0.75, 1e-5)
    assert slot == pytest.approx([0.25**8, 1 - 0.25**8])
    equations.store(slot, source, 0.75, 1e-5)
    assert slot[0] == 0


def test_3_open_fast_slots_hold_the_last_two_stimuli(synapses):
    activity, _ = run(synapses, np.eye(4), PARAMETERS._replace(fast_bias=20.0))
    assert activity.slots[FAST::2] == pytest.approx(np.eye(4)[[2, 1]], abs=1e-6)


@pytest.mark.parametrize("slot", range(4))
def test_4_traces_are_the_derivative_of_memory_in_the_gate_weights(synapses, observations, slot):
    expected = derivative(lambda: run(synapses, observations)[0].slots[slot], synapses.gate_weights[slot])
    assert run(synapses, observations)[0].traces[slot] == pytest.approx(expected, abs=1e-7)


def test_4_a_new_channel_takes_over_the_trace_of_the_faintest():
    traces, traced = np.ones((2, 4)), np.array([0, 1])
    equations.place_traces(traces, traced, np.array([0.6, 0.1, 0, 0]), np.array([0, 0, 0, 1.0]))
    assert (traced.tolist(), traces[:, 0].tolist()) == ([0, 3], [1, 0])


def test_5_the_strongest_channels_are_attended():
    attended = np.zeros(3, int)
    assert equations.attend(np.array([0.1, 0, -0.9, 0.3, 0.2]), attended) == 3
    assert attended.tolist() == [2, 3, 4]


@pytest.mark.parametrize("cells", [None, 101])
def test_5_and_6_preferences_sum_over_all_terms_whose_cells_may_be_shared(synapses, observations, cells):
    synapses = synapses._replace(weights=synapses.weights[:cells])
    activity, _ = run(synapses, observations)
    h = all_terms(activity.stimulus, activity.slots, np.outer(activity.percept, activity.percept))
    assert activity.preferences == pytest.approx(
        h @ synapses.weights[np.arange(len(h)) % len(synapses.weights)]
    )


def test_5_where_terms_are_too_many_the_strongest_count(synapses, observations):
    _, every = run(synapses, observations)
    _, some = run(synapses, observations, PARAMETERS._replace(terms=50))
    every, some = (np.sort(t.activity[: t.used[0]][t.parent[: t.used[0]] >= 0])[::-1] for t in (every, some))
    assert 10 < len(some) <= 50
    assert some.tolist() == every[: len(some)].tolist()


def test_6_actions_are_drawn_from_the_softmax():
    preferences = np.array([0.2, 0.5, -0.1])
    drawn = [equations.draw(preferences, 0.4, uniform) for uniform in np.arange(2000) / 2000]
    assert np.bincount(drawn) / 2000 == pytest.approx(softmax(preferences / 0.4), abs=1e-3)
    assert equations.draw(preferences, 0.0, 0.0) == equations.draw(preferences * 1e4, 0.4, 0.99) == 1


@pytest.mark.parametrize("chosen", range(3))
def test_7_the_margin_is_the_log_odds_of_the_choice_and_credit_its_derivative(chosen):
    preferences, credit = np.array([2.0, 0.5, -1.0]), np.zeros(3)
    assert equations.margin(preferences, chosen, credit) == pytest.approx(log_odds(preferences, chosen))
    assert credit == pytest.approx(derivative(lambda: log_odds(preferences, chosen), preferences))


def test_8_prediction_error():
    assert equations.prediction_error(0.25, 2.0, 0.5) == 0.5
    assert equations.prediction_error(-0.75, 2.0, 0.5) == -0.375


def test_8_a_slight_error_changes_no_weight(synapses, observations):
    state = run(synapses, observations)
    reward, before = softmax(state[0].preferences)[0] + 9e-4, [weights.copy() for weights in synapses[:2]]
    assert equations.learn(PARAMETERS, synapses, *state, 0, reward) == pytest.approx(9e-4)
    assert all(map(np.array_equal, synapses[:2], before, strict=True))


@pytest.mark.parametrize("reward", [0.0, 1.0])
def test_9_and_10_gates_climb_the_log_likelihood_of_the_reward(synapses, observations, reward):
    def likelihood():
        expected = softmax(run(synapses, observations)[0].preferences)[1]
        return np.log(expected if reward else 1 - expected)

    synapses.weights[:] *= 0.1
    gradient = np.array([derivative(likelihood, weights) for weights in synapses.gate_weights])
    before = synapses.gate_weights.copy()
    equations.learn(PARAMETERS, synapses, *run(synapses, observations), 1, reward)
    change, expected = synapses.gate_weights - before, PARAMETERS.gate_rate * gradient
    own = [0, 2, 3]  # the first fast slot gets no feedback on what it has handed on
    assert change[own] == pytest.approx(expected[own], abs=1e-7)
    assert abs(expected[own]).max(axis=1).min() > 1e-4


def test_11_errors_draw_the_gates_of_the_stimulus_back(synapses):
    state = run(synapses, [[1, 0.5, 0, -3]])
    expected = synapses.gate_weights * (
        1 - 0.3 * softmax(state[0].preferences)[0] ** 2 * np.array([1, 0.5, 0, 1])
    )
    equations.learn(
        PARAMETERS._replace(gate_rate=0.0, gate_decay=0.3, slightest=0.0), synapses, *state, 0, 0.0
    )
    assert synapses.gate_weights == pytest.approx(expected)


def test_12_the_first_slow_gate_alone_pays_for_admitting_what_it_lacks():
    synapses, activity = initial_synapses(SETTINGS, 3, 2), initial_activity(SETTINGS, 3, 2)
    activity.stimulus[:2], activity.slots[:] = 1, [1, 0.25, 0.5]
    for speed in (SLOW, FAST):
        equations.update_slots(PARAMETERS._replace(gate_cost=0.2), synapses, activity, speed, True)
    assert synapses.gate_weights[0] == pytest.approx([0, -0.5 * 0.2 * expit(1) * expit(-1) * 0.75, 0])
    assert not synapses.gate_weights[1:].any()


def test_13_value_weights(synapses, observations):
    observations[-1, :2] = 1
    activity, terms = run(synapses, observations)
    x, y, gain = activity.stimulus, activity.percept, np.array([1, 1, 2, 4])  # by equation 14
    crowding = (x @ x) ** 3
    slots = activity.slots * gain / np.array([0.05, 0.3 * crowding, 0.3 * crowding, 0.7 * crowding])[:, None]
    pairs = np.tril(np.outer(gain * y, gain * y), -1) + 0.1 * np.diag(gain * y * y)
    plasticity = all_terms(0.05 * 0.3 * x * [*gain, 1], slots, pairs)
    normaliser = plasticity @ all_terms(x, activity.slots, np.outer(y, y))
    error, credit = 1 - softmax(activity.preferences)[2], [*-softmax(activity.preferences[:2]), 1]
    expected = synapses.weights + PARAMETERS.value_rate * error / normaliser * np.outer(plasticity, credit)

    assert equations.learn(PARAMETERS, synapses, activity, terms, 2, 1.0) == pytest.approx(error)
    assert synapses.weights == pytest.approx(expected, abs=1e-6)
    assert synapses.frustration == pytest.approx(error**2)


@pytest.mark.parametrize(("gate_rate", "weight"), [(1.0, 5), (0.0, 0)])
def test_14_a_long_absence_makes_a_channel_new(gate_rate, weight):
    parameters = PARAMETERS._replace(novelty_steps=3, gate_rate=gate_rate)
    synapses, stimuli = initial_synapses(SETTINGS, 2, 2), np.eye(3)
    for channel in (0, 1, 1):
        equations.habituate(parameters, synapses, stimuli[channel])
    assert synapses.age.tolist() == [3, 2]
    assert not synapses.gate_weights.any()
    equations.habituate(parameters, synapses, stimuli[1])
    assert synapses.age.tolist() == [0, 3]
    assert synapses.gate_weights.ravel().tolist() == [weight, *[0] * 7]


@pytest.mark.parametrize(("frustration", "slots"), [(0, 2), (9.9, 2), (10, 4), (20, 5), (1e9, 5)])
def test_5_errors_recruit_two_slots_at_a_time(synapses, frustration, slots):
    synapses.frustration[0] = frustration
    assert equations.slots_in_use(PARAMETERS._replace(slots=5, patience=10.0), synapses) == slots


def test_11_errors_draw_the_active_weights_back(synapses):
    activity, terms = run(synapses, [[0, 1, 0, 0.5]])
    h = all_terms(activity.stimulus, activity.slots, np.outer(activity.percept, activity.percept))
    expected = synapses.weights * (1 - 0.3 * softmax(activity.preferences)[0] ** 2 * h[:, None])
    parameters = PARAMETERS._replace(value_rate=0.0, value_decay=0.3, slightest=0.0)
    equations.learn(parameters, synapses, activity, terms, 0, 0.0)
    assert synapses.weights == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("reward", [0, 1])
def test_15_a_doubted_error_is_what_bayes_infers_from_feedback_that_lies(reward):
    lies, belief = 0.2, 0.9
    if_right, if_wrong = (1 - lies, lies) if reward else (lies, 1 - lies)
    posterior = belief * if_right / (belief * if_right + (1 - belief) * if_wrong)
    parameters = PARAMETERS._replace(most_doubt=2 * lies / (1 - 2 * lies), tolerance=7.0)
    surprise = reward - belief
    assert surprise * equations.credence(parameters, 7.0, surprise) == pytest.approx(posterior - belief)
    assert equations.credence(parameters, 0.0, -1.0) == 1
