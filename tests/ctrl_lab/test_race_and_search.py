"""The race of diffusions and the search, against integrals, simulations and other optimisers."""

import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import cumulative_trapezoid
from scipy.optimize import minimize

import ctrl_lab
from ctrl_lab.fitting import race
from ctrl_lab.fitting.candidates import models
from ctrl_lab.fitting.estimates import choice_nats
from ctrl_lab.fitting.optimise import best_estimate
from ctrl_lab.fitting.people import read_data
from ctrl_lab.tuning.space import Choices, Range

RECOVERY = runpy.run_path(str(Path(__file__).parents[2] / "experiments" / "race_recovery.py"))
TIMES = np.geomspace(1e-4, 300, 20_000)
RACES = [race.Race(), race.Race(0.3, 9, 4, 1.5, 0.05, 0.25), race.Race(2, 1, 0.6, 0, 0.4, 0)]


def distribution(own, chances):
    """For each action, the probability of choosing it by each of `TIMES`."""
    rows = np.tile(chances, (len(TIMES), 1))
    densities = [
        np.exp(race.log_density(own, rows, np.full(len(TIMES), a), TIMES)) for a in range(len(chances))
    ]
    return cumulative_trapezoid(densities, TIMES, initial=0)


@pytest.mark.parametrize("chances", [[1, 0], [0.6, 0.3, 0.1], [0.2] * 5])
@pytest.mark.parametrize("own", RACES)
def test_the_density_integrates_to_one_and_matches_the_simulation(own, chances):
    expected = distribution(own, chances)
    assert expected[:, -1].sum() == pytest.approx(1, abs=1e-3)
    choices, times = race.run(own, np.tile(chances, (40_000, 1)), np.random.default_rng(0))
    found = [np.sort(times[choices == action]).searchsorted(TIMES) / 40_000 for action in range(len(chances))]
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_the_density_is_that_of_diffusions_whose_threshold_conflict_raises():
    chances, rng, step = np.array([0.75, 0.25]), np.random.default_rng(0), 0.0005
    threshold = 0.8 * (1 + 0.5 * -(chances @ np.log2(chances)))
    paths = rng.normal((1 + 3 * chances[:, None]) * step, step**0.5, (1500, 2, 2500)).cumsum(axis=-1)
    arrivals = np.where(paths.max(axis=-1) > threshold, (paths > threshold).argmax(axis=-1) * step, np.inf)
    found = [
        np.mean((arrivals.argmin(axis=1) == 0) & (arrivals[:, 0] + 0.2 < time)) for time in (0.4, 0.6, 1.2)
    ]
    expected = distribution(race.Race(1, 3, 0.8, 0.5, 0.2, 0), chances)[
        0, TIMES.searchsorted([0.4, 0.6, 1.2])
    ]
    assert found == pytest.approx(expected, abs=0.04)


@pytest.mark.usefixtures("no_fit_figures")
def test_the_settings_of_the_race_are_recovered_within_their_intervals(tmp_path):
    trials, truth = RECOVERY["simulated"](range(48), RECOVERY["RACE"])
    known = {
        "learning_rate": 0.1,
        "error_weight": 1,
        "reliance": 0.9,
        "capacity": 3,
        "decay": 0.1,
        "lapse": 0,
    }
    fits = ctrl_lab.fit(
        trials, env=RECOVERY["ENV"], agent="rlwm", set=known, simulations=1, jobs=1, out=tmp_path
    )
    found = RECOVERY["recovery"](fits.fits, truth)
    assert found["correlation"].min() >= 0.8
    assert found["covered"].mean() >= 0.85
    assert fits.verdict.endswith("with their times, the instructed baseline is beaten by rlwm.")


def test_a_simulated_race_teaches_the_agent_its_own_choices():
    env, settings = (
        RECOVERY["ENV"],
        {"race_drift": 0.01, "race_gain": 10, "race_stray": 0, "race_threshold": 3},
    )
    table = ctrl_lab.simulate(ctrl_lab.export(env, 300, 0), env, "rlwm", **settings)
    assert ctrl_lab.likelihoods(table, env, "rlwm", **settings)["likelihood"].min() > 0.1


def test_the_search_finds_a_known_mode_with_its_interval_and_the_best_of_discrete_choices():
    heads, space = (
        np.arange(400) < 100,
        {"p": Range(0.0, 1.0, False), "n": Range(1, 7, True), "c": Choices(["a", "b"])},
    )

    def nats(candidates):
        return np.array(
            [
                -np.log(np.where(heads, v["p"], 1 - v["p"])) + abs(v["n"] - 5) + (v["c"] == "a")
                for v in candidates
            ]
        )

    values, intervals = best_estimate(space, nats)
    assert values == {"p": pytest.approx(101 / 402, abs=0.003), "n": 5, "c": "b"}
    assert intervals == {"p": pytest.approx((0.210, 0.295), abs=0.005)}  # of Beta(102, 302)


@pytest.mark.parametrize("seed", range(3))
def test_no_other_optimiser_finds_a_better_fit_of_six_settings(seed):
    env, rng = RECOVERY["ENV"], np.random.default_rng(seed)
    table = ctrl_lab.simulate(
        ctrl_lab.export(env, 400, seed), env, "rlwm", seed, learning_rate=0.03, lapse=0.1
    )
    [model] = models(env, ["rlwm"], {})
    nats, space = partial(choice_nats, model, [0], read_data(table, model.task).people[0]), model.space

    def loss(places):
        values = {name: one.exactly_at(at) for (name, one), at in zip(space.items(), places, strict=True)}
        return nats([values]).sum() - np.log(4 * places * (1 - places)).sum()

    rival = min(
        minimize(loss, rng.uniform(0.2, 0.8, 6), bounds=[(0.001, 0.999)] * 6, tol=1e-5).fun for _ in range(3)
    )
    values = best_estimate(space, nats).values
    assert loss(np.array([one.place_of(values[name]) for name, one in space.items()])) < rival + 0.2


@pytest.mark.usefixtures("no_fit_figures")
def test_another_seed_gives_the_same_fit_of_an_agent_without_randomness(tmp_path):
    table = ctrl_lab.simulate(ctrl_lab.export(RECOVERY["ENV"], 200, 0), RECOVERY["ENV"], "rlwm", lapse=0.1)
    keys = {"env": RECOVERY["ENV"], "agent": "rlwm", "jobs": 1, "out": tmp_path}
    pd.testing.assert_frame_equal(*(ctrl_lab.fit(table, seed=seed, **keys).fits for seed in (0, 5)))


def test_an_interval_covers_a_flat_likelihood_however_rough():
    phases = np.random.default_rng(0).uniform(0, 7, 200)
    _, intervals = best_estimate(
        {"x": Range(0.0, 1.0, False)},
        lambda all: np.array([0.02 * np.sin(3000 * v["x"] + phases) for v in all]),
    )
    assert np.ptp(intervals["x"]) > 0.5
