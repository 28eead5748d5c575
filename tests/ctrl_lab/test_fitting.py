"""Fitting simulated people, from files as users save them."""

import io
import runpy
from itertools import product
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import agents
import ctrl_envs
import ctrl_lab
from ctrl_envs.tasks import Stroop
from ctrl_lab.fitting import behaviour, estimates
from ctrl_lab.fitting.candidates import models
from ctrl_lab.fitting.people import read_data
from ctrl_lab.storage.trial_log import trial_log

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
RECOVERY = runpy.run_path(str(EXPERIMENTS / "recovery.py"))
TREES = "Trees-blocked-v0"
pytestmark = pytest.mark.usefixtures("no_fit_figures")


@pytest.fixture(scope="module")
def data():
    trials, _ = RECOVERY["simulated"]("gated-delta", range(2))
    trials = trials[trials["trial"].between(341, 460)].reset_index(drop=True)
    return trials.assign(response=trials["response"].mask(trials["trial"] % 17 == 0))


def read_people(source, task):
    return read_data(source, task).people


def likelihoods(data):
    return ctrl_lab.likelihoods(data, TREES, "gated-delta", habit=0.1, lapse=0.1)["likelihood"]


SAVED = {
    "semicolons": lambda text: text.replace(",", ";"),
    "hint for Excel": lambda text: "sep=;\n" + text.replace(",", ";"),
    "wide digit": lambda text: text.replace("delta 0", "delta ０", 1),
    "tabs": lambda text: text.replace(",", "\t"),
    "capitals": str.upper,
    "mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n,,,,,,,,\n"),
    "spaces": lambda text: text.replace(",", " , "),
    "NA": lambda text: text.replace(",,", ",NA,"),
    "last comma": lambda text: text.replace("\n", ",\n"),
    "floats": lambda text: text.replace(",3,", ",3.0,"),
    "numbers": lambda text: text.replace("reject", "0").replace("accept", "1"),
    "-1 among names": lambda text: text.replace(",,", ",-1,"),
    "a note of two lines": lambda text: text.replace("\n", ',"slow,\nbut sure"\n'),
    "notes above": lambda text: "Study 2, pilot\n# exported on Monday; do not edit\n\n" + text,
    "six decimals": lambda text: text.replace(",3,", ",3.000000,"),
    "a comma in a header": lambda text: text.replace(",", ";").replace("\n", ";age, in years\n"),
    "a huge cell": lambda text: text.replace("\n", ",x\n").replace(",x\n", f",{'y' * 140_000}\n", 2),
    "JSON": lambda text: text.replace("\n", ',"{\n""a"": [' + "1, " * 30 + '1],\n""b"": 2}"\n'),
    "subject": lambda text: text.replace("participant", "Subject ID"),
    "headers again": lambda text: text + text.splitlines()[0],
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_people_save_it_gives_the_same_result(data, how, tmp_path):
    (tmp_path / "data.csv").write_bytes(SAVED[how](data.to_csv(index=False)).encode())
    pd.testing.assert_series_equal(likelihoods(tmp_path / "data.csv"), likelihoods(data))


def test_the_order_of_a_files_rows_changes_no_likelihood(data, tmp_path):
    data[::-1].to_csv(tmp_path / "data.csv", index=False)
    np.testing.assert_array_equal(likelihoods(tmp_path / "data.csv")[::-1], likelihoods(data))


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("response", "acept", "row 7: unknown response 'acept'"),
        ("response", "2", "row 7: unknown response '2'"),
        ("context", "nort", "row 7: unknown context 'nort'. Did you mean 'north'"),
        ("leafiness", "6", "row 7: the task has no stimulus with leafiness '6'"),
        ("trial", "341", "has trial 341 twice"),
        ("trial", "x", "row 7: trial must be a whole number"),
        ("participant", "", "row 7: the participant is empty"),
        ("participant", "n/a", "row 7: the participant is empty"),
        ("group", "other", "row 7: .* is in two groups"),
        ("feedback", "", "row 7: unknown feedback"),
    ],
)
def test_a_bad_cell_is_named_with_its_row(data, column, value, message, tmp_path):
    bad = data.astype(object)
    bad.loc[5, column] = value
    bad.to_csv(tmp_path / "data.csv", index=False)
    with pytest.raises(ValueError, match=message):
        likelihoods(tmp_path / "data.csv")


def test_other_faults_of_a_file_are_named(data, tmp_path):
    for name, message in ("data.csv", "no row names the columns"), ("data.xlsx", "not an .xlsx file"):
        (tmp_path / name).write_text("a,b\n1,2")
        with pytest.raises(ValueError, match=message):
            likelihoods(tmp_path / name)
    with pytest.raises(ValueError, match="no column 'leafiness'"):
        likelihoods(data.drop(columns="leafiness"))


@pytest.mark.parametrize(
    "id", [id for id in ctrl_envs.ids() if id.endswith(("interleaved-v0", "cueonce-v0"))]
)
def test_a_trial_log_holds_every_step_of_its_run(id, tmp_path):
    env, seen, starts = gym.make(id, curriculum="alternating", block_trials=90, log=True), [], [True]
    observation, rng = env.reset(seed=1)[0], np.random.default_rng(0)
    while env.stepped_trials < 500:
        seen.append(observation)
        observation, _, _, ended, _ = env.step(rng.integers(env.action_space.n))
        starts.append(ended)
    (tmp_path / "log.csv").write_bytes(trial_log(env.clock))
    [person] = read_people(tmp_path / "log.csv", env.task)
    np.testing.assert_array_equal(person.steps.observations, seen)
    assert person.steps.episode_starts.tolist() == starts[:-1]
    assert person.choices.tolist() == np.hstack(env.clock.log)[3].tolist()


@pytest.mark.parametrize(
    ("agent", "id"),
    [("lstm", "CardSorting-interleaved-v0"), ("pfc", TREES), ("dopamine", "NBack-interleaved-v0")],
)
def test_a_run_predicts_its_own_log(agent, id, tmp_path):
    settings = {
        "pfc": {"maintenance": 0.9, "batch_size": 2},
        "lstm": {"truncation": 32, "learning_rate": 0.01},
    }.get(agent, {})
    greedy = {"temperature": 0} if agent == "dopamine" else {}
    keys = {"seeds": 1, "trials": 300, "probes": 0, "jobs": 1, "log_trials": True, "out": tmp_path}
    results = ctrl_lab.run(env=id, agent=agent, set=settings | greedy, **keys)
    log = results.trials(results.conditions.index[0], 0)
    chances = ctrl_lab.likelihoods(log, id, agent, seeds=[0], **settings)["likelihood"]
    assert chances.min() >= 1 / len(gym.make(id).task.actions) - 1e-6


@pytest.mark.parametrize("task", ["DelayedResponse", "AXCPT", "NBack"])
def test_features_that_leave_steps_out_are_refused(task):
    table = pd.DataFrame({"trial": [1], "context": "default", "stimulus": "A", "target": 0, "response": 0})
    with pytest.raises(ValueError, match="Add the column shown"):
        ctrl_lab.likelihoods(table, f"{task}-interleaved-v0", "lstm")


def test_codings_that_could_be_misread_are_refused(data, tmp_path):
    signed = data.replace({"reject": -1, "accept": 1})
    with pytest.raises(ValueError, match="unknown target '-1'"):
        likelihoods(signed)
    with pytest.raises(ValueError, match="feedback is 1 just where the response is right"):
        likelihoods(data.assign(feedback=data["target"] == data["response"]))

    noted = data.assign(note=np.where(data.index == 200, "NOTE", "")).to_csv(index=False)
    (tmp_path / "quote.csv").write_text(noted.replace("NOTE", '"late'))
    with pytest.raises(ValueError, match="row 202 opens a quotation mark"):
        likelihoods(tmp_path / "quote.csv")

    lines = data[[*data.columns.drop(["target", "response"]), "target", "response"]].to_csv().splitlines()
    lines[3] = lines[3].rpartition(",")[0]
    (tmp_path / "short.csv").write_text("\n".join(lines))
    with pytest.raises(ValueError, match="row 4 has"):
        likelihoods(tmp_path / "short.csv")


@pytest.mark.parametrize("shown", [{}, {"shown": "word + word red + ink red"}])
@pytest.mark.parametrize("first", [0, 1])
def test_actions_that_are_named_by_digits_stay_apart(shown, first):
    class Keys(Stroop):
        actions = ("1", "2", "3", "4")

    keys = first + np.arange(4)
    table = {"trial": range(4), "context": "word", "word": "red", "ink": "red", "target": first}
    [person] = read_people(pd.DataFrame(table | shown | {"response": keys}), Keys())
    assert person.choices.tolist() == [0, 1, 2, 3]


def test_results_line_up_with_the_rows_of_the_data(data):
    shuffled = data.sample(frac=1, random_state=0)
    pd.testing.assert_series_equal(likelihoods(shuffled), likelihoods(data)[shuffled.index])
    simulated = ctrl_lab.simulate(shuffled, TREES, "gated-delta")
    assert simulated["trial"].equals(shuffled["trial"])
    assert simulated["response"].isna().equals(shuffled["response"].isna())
    assert ctrl_lab.simulate(data.assign(response=None), TREES, "gated-delta")["response"].notna().all()


def test_a_task_that_reacts_is_not_simulated_on_given_trials():
    table = pd.DataFrame({"trial": [1], "context": "colour", "shown": "red", "target": 0, "response": 0})
    with pytest.raises(ValueError, match="follow from the responses"):
        ctrl_lab.simulate(table, "CardSorting-blocked-v0", "lstm")


def test_a_missed_trial_without_feedback_is_no_test(data):
    training, task = data[data["feedback"] == 1], gym.make(TREES).task
    people = read_people(training.assign(feedback=training["response"].notna()), task)
    assert behaviour.trial_table(people, {}, task)["test"].tolist() == ([False] * 40 + [True] * 20) * 2


def test_what_a_subclass_changes_is_fitted_or_refused(data):
    class Flat(agents.find("pfc")):
        per_run = ()

        def lead(self, steps, nudges):
            return 0 * super().lead(steps, nudges)

    class Lefty(agents.find("pfc")):
        def policy(self, observations, memory, deterministic):
            return np.zeros(len(observations), int), memory

    class Biased(agents.find("pfc")):
        def preferences(self, steps, memory):
            return np.tile(np.log([0.2, 0.8]), (*steps.shape[:2], 1)), memory

    assert set(ctrl_lab.likelihoods(data, TREES, Flat)["likelihood"].dropna()) == {0.5}
    assert set(ctrl_lab.likelihoods(data, TREES, Biased)["likelihood"].dropna().round(6)) == {0.2, 0.8}
    with pytest.raises(ValueError, match="its own predict or policy"):
        ctrl_lab.likelihoods(data, TREES, Lefty)
    with pytest.raises(ValueError, match="without an agent's name"):
        ctrl_lab.likelihoods(data, TREES, "dopamine", **{"dopamine.temperature": 2})


def test_no_feedback_teaches_nothing_and_no_later_trial_counts(data):
    changed = data.assign(target=data["target"].where(data["feedback"] == 1, "accept"))
    pd.testing.assert_series_equal(likelihoods(changed), likelihoods(data))
    early = data[data["trial"] < 380]
    assert likelihoods(early).tolist()[:16] == likelihoods(data).tolist()[:16]
    assert likelihoods(data).isna().tolist() == data["response"].isna().tolist()


def test_a_learner_that_never_learns_is_a_coin(data, tmp_path):
    fits = ctrl_lab.fit(
        data, env=TREES, agent="gated-delta", set={"learning_rate": 0, "habit": 0}, out=tmp_path, jobs=1
    )
    assert fits.fits.query("agent == 'gated-delta'")["held_out_loss"].tolist() == pytest.approx(
        [np.log(2)] * 2
    )
    people = fits.behaviour.query("source == 'people'")["test_accuracy"]
    test = data[(data["feedback"] == 0) & data["target"].notna()]
    assert (
        people.tolist() == (test["target"] == test["response"]).groupby(test["participant"]).mean().tolist()
    )


def test_held_out_choices_do_not_move_the_fit(data, tmp_path):
    data = data.assign(held_out=data["trial"] % 2 == 0)
    flipped = data.assign(response=data["response"].mask(data["held_out"], "reject"))
    keys = {"env": TREES, "agent": "mlp", "initial_weights": 2, "simulations": 1, "jobs": 1, "out": tmp_path}
    first, second = (ctrl_lab.fit(table, **keys).fits for table in (data, flipped))
    assert first[["learning_rate", "lapse", "fitted_loss"]].equals(
        second[["learning_rate", "lapse", "fitted_loss"]]
    )
    assert (first["held_out_loss"] != second["held_out_loss"]).all()


def ideal_lapse_rates(trials):
    """Each person's posterior mean, by summing over a grid of the values that they were drawn from."""
    places = (np.arange(10) + 0.5) / 10
    grid = [
        {"learning_rate": 0.01 * 200**rate, "habit": 0.01 * 100**habit, "lapse": 0.4 * lapse}
        for rate, habit, lapse in product(places, repeat=3)
    ]
    [model], means = models(TREES, ["gated-delta"], {}), {}
    for person in read_data(trials, gym.make(TREES).task).people:
        nats = estimates.choice_nats(model, [0], person, grid).sum(axis=1)
        means[person.name] = np.average([one["lapse"] for one in grid], weights=np.exp(nats.min() - nats))
    return pd.Series(means)


def test_settings_are_recovered_and_a_second_call_fits_nothing(tmp_path, monkeypatch):
    trials, truth = RECOVERY["simulated"]("gated-delta", range(16))
    fits = ctrl_lab.fit(trials, env=TREES, agent="gated-delta", out=tmp_path, jobs=1).fits
    own = fits.query("agent == 'gated-delta'")
    found, own = RECOVERY["correlations"](own, truth), own.set_index("participant")
    assert min(found["learning_rate"], found["habit"]) >= 0.8
    assert truth["lapse"].between(own["lapse_low"], own["lapse_high"]).mean() >= 0.8
    # So few choices say little about a lapse rate. The best possible estimate reaches a correlation of 0.79.
    assert own["lapse"].corr(ideal_lapse_rates(trials)) >= 0.9
    monkeypatch.setattr(estimates, "fit_person", lambda *_: pytest.fail("it was fitted again"))
    assert ctrl_lab.fit(trials, env=TREES, agent="gated-delta", out=tmp_path, jobs=1).fits.equals(fits)


def test_a_shared_fit_finds_a_temperature_and_a_lapse(cli, tmp_path):
    rng, truth = (
        np.random.default_rng(0),
        {"learning_rate": 0.3, "habit": 0, "lapse": 0.1, "temperature": 0.5},
    )
    trials = pd.concat(RECOVERY["design"](rng, n % 2).assign(participant=f"={n}") for n in range(20))
    ctrl_lab.simulate(trials, TREES, "gated-delta", **truth).to_csv(tmp_path / "data.csv")
    fit = ["fit", "data.csv", "--env", TREES, "--agent", "gated-delta", "--shared", "--out"]
    cli(*fit, "out", "--set", "habit=0", "temperature=0.2..10")
    fits = pd.read_csv(tmp_path / "out" / "fits.csv").query("agent == 'gated-delta'")
    assert fits[list(truth)].drop_duplicates().to_dict("records") == [pytest.approx(truth, rel=0.35)]
    assert fits["participant"][0] == "'=0"
    (tmp_path / "report.html").write_text("mine")
    assert "is from no fit" in cli(*fit, ".", status=2)


def test_the_authors_forms_of_the_rule_become_ours():
    convert = runpy.run_path(str(EXPERIMENTS / "flesch2018.py"))["as_our_rule"]
    garden, leaves, branches = np.indices((2, 5, 5)).reshape(3, -1) + np.array([[0], [1], [1]])
    x, y = convert(garden, leaves, branches, np.sign(np.where(garden, leaves - 3, 3 - branches)))
    assert (x.tolist(), y.tolist()) == ((6 - branches).tolist(), leaves.tolist())


class Delta(agents.Agent):
    """A value for each action and channel, with its rule written once."""

    fitted = {"rate": "0.05..2"}  # noqa: RUF012

    class Settings(agents.Settings):
        rate: float = 0.5

    def __init__(self, env, seed=0, **settings):
        super().__init__(env, seed, **settings)
        self.values = np.zeros((self.channels, self.actions))

    def preferences(self, steps, memory):
        return steps @ self.values, memory

    def reinforce(self, reward, scored):
        seen, action = self.decision.observation, self.decision.action
        self.values[:, action] += (
            scored * self.settings.rate * (reward - seen @ self.values[:, action]) * seen
        )


def test_a_reward_learner_with_one_rule_trains_and_is_held_to_a_persons_choices():
    env = gym.make("Trees-interleaved-v0", log=True)
    trained = Delta(env, rate=0.2).learn(60)
    log, values, expected = pd.read_csv(io.BytesIO(trial_log(env.clock))), np.zeros((27, 2)), []
    steps = next(ctrl_envs.batches("Trees-interleaved-v0", 60, seed=0))
    shown = steps.observations[steps.targets >= 0]
    for seen, target, response in zip(shown, log["target"], log["response"], strict=True):
        expected.append(np.exp(seen @ values)[response] / np.exp(seen @ values).sum())
        values[:, response] += 0.2 * ((target == response) - seen @ values[:, response]) * seen
    np.testing.assert_allclose(trained.values, values, atol=1e-6)
    np.testing.assert_allclose(
        ctrl_lab.likelihoods(log, TREES, Delta, rate=0.2)["likelihood"], expected, 1e-5
    )


def test_a_learner_whose_choice_cannot_be_replaced_is_refused_before_any_work(data, tmp_path):
    class Private(Delta):
        def choose(self, observation):
            return 0

    for agent in Private, "ppo":
        with pytest.raises(ValueError, match="cannot be fitted"):
            ctrl_lab.fit(data, env=TREES, agent=["gated-delta", agent], jobs=1, out=tmp_path)
    assert not list(tmp_path.iterdir())


DYING = """
import os, numpy as np, agents
class Dying(agents.find("random")):
    def lead(self, steps, nudges):
        if (steps.targets >= 0).sum() == 30:
            os._exit(1)
        return np.zeros(nudges.shape)
"""


def test_a_worker_that_dies_fails_one_fit_and_the_rest_are_stored(cli, tmp_path):
    (tmp_path / "dying.py").write_text(DYING)
    env = gym.make("Trees-interleaved-v0", log=True)
    agents.make("random", env).learn(70)
    log = pd.read_csv(io.BytesIO(trial_log(env.clock))).assign(participant=["whole"] * 40 + ["doomed"] * 30)
    log.to_csv(tmp_path / "data.csv", index=False)
    said = cli("fit", "data.csv", "--env", TREES, "--agent", "dying:Dying", "--jobs", 2, status=2)
    assert "1 fit(s) of dying:Dying failed, and the rest are stored. WorkerDied" in said
    assert len(list((tmp_path / "results" / "fit" / "fits").iterdir())) == 1
