"""Fits to data with the habits and accidents of real experiments."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import agents
import ctrl_envs
import ctrl_lab
from ctrl_envs import Curriculum, Phase
from ctrl_lab.fitting.people import read_data

STROOP, AXCPT, SET_SIZE = (f"{task}-interleaved-v0" for task in ("Stroop", "AXCPT", "SetSize"))
quick = pytest.mark.usefixtures("no_fit_figures")


def study(env=STROOP, people=6, trials=200, lapse=0.2, same_order=False, **keys):
    """People who were told the rule."""
    tables = [
        ctrl_lab.export(env, trials, 0 if same_order else n, **keys).assign(participant=n)
        for n in range(people)
    ]
    return ctrl_lab.simulate(pd.concat(tables, ignore_index=True), env, "instructed", lapse=lapse)


@pytest.fixture(scope="module")
def data():
    return study()


@pytest.fixture
def fit(tmp_path):
    return lambda table, env=STROOP, agent="instructed", **keys: ctrl_lab.fit(
        table, env=env, agent=agent, out=tmp_path / "fit", jobs=1, **keys
    )


def likelihoods(table, env=STROOP, **keys):
    return ctrl_lab.likelihoods(table, env, "q-learning", inverse_temperature=5, **keys)[
        "likelihood"
    ].to_numpy()


def accuracy_after(table, trial):
    late = table[table["trial"] > trial]
    return (late["response"] == late["target"]).groupby(late["participant"]).mean().mean()


@quick
@pytest.mark.parametrize("env", [id for id in ctrl_envs.ids() if not gym.make(id).task.reacts])
@pytest.mark.filterwarnings("ignore:.*depends on performance")
def test_an_exported_file_shows_its_seed_and_is_fitted_once_it_has_responses(env, fit, tmp_path):
    ctrl_lab.export(env, 60, 3, out=tmp_path / "blank.csv")
    assert pd.read_csv(tmp_path / "blank.csv")["response"].isna().all()
    ctrl_lab.simulate(tmp_path / "blank.csv", env, "q-learning").to_csv(tmp_path / "data.csv", index=False)
    [person] = read_data(tmp_path / "data.csv", gym.make(env).task).people
    steps = next(ctrl_envs.batches(env, 60, seed=3))
    for field in "observations", "targets", "episode_starts":
        np.testing.assert_array_equal(getattr(person.steps, field), getattr(steps, field))
    assert fit(tmp_path / "data.csv", env).fits["held_out_choices"].tolist() == [30]


def test_an_export_keeps_each_phases_feedback_and_replaces_no_file(cli, tmp_path):
    (tmp_path / "c.toml").write_text(
        "[[phase]]\ntrials=30\nreverse=true\nvalidity=0.5\n[[phase]]\nfeedback=false"
    )
    command = ["export", STROOP, "--trials", 50, "--seed", 2, "--curriculum", "c.toml", "--out", "study.csv"]
    cli(*command)
    [person] = read_data(tmp_path / "study.csv", gym.make(STROOP).task).people
    told = next(ctrl_envs.batches(STROOP, 50, seed=2, curriculum=tmp_path / "c.toml")).targets
    assert person.steps.targets.tolist() == told.tolist() != person.table["target"].tolist()
    with pytest.raises(ValueError, match="may hold responses"):
        ctrl_lab.export(STROOP, 5, out=tmp_path / "study.csv")
    with pytest.raises(ValueError, match="follow from the responses"):
        ctrl_lab.export("CardSorting-blocked-v0", 5)


@quick
def test_the_baseline_is_constant_accuracy_and_only_practice_brings_an_agent_near_it(data, fit):
    keys = {"agent": "gated-delta", "set": {"habit": 0}}
    naive, practised = fit(data, **keys), fit(data, practice=1000, **keys)
    losses = [one.models.set_index("agent")["held_out_loss"] for one in (naive, practised)]
    assert losses[0]["instructed"] == pytest.approx(-0.85 * np.log(0.85) - 0.15 * np.log(0.05), abs=0.06)
    assert losses[0]["gated-delta"] > max(losses[0]["instructed"], losses[1]["gated-delta"])
    assert naive.verdict == "On choices, no agent beats the instructed baseline."
    assert naive.verdict in (naive.folder / "report.html").read_text().partition("<img")[0]


def test_practice_is_refused_where_the_buttons_are_the_other_way_round():
    table = study(AXCPT, 1)
    swapped = table.assign(target=1 - table["target"], response=1 - table["response"])
    assert len(likelihoods(table, AXCPT, practice=50)) == len(likelihoods(swapped, AXCPT))
    with pytest.raises(ValueError, match="contradict the task's rule"):
        likelihoods(swapped, AXCPT, practice=50)


def test_practice_in_a_stack_is_the_practice_of_each_run(data):
    one, keys = data.query("participant == 0"), {"practice": 100, "learning_rate": 0.01}
    together, *alone = (
        ctrl_lab.likelihoods(one, STROOP, "pfc", seeds, **keys) for seeds in ([0, 1], [0], [1])
    )
    np.testing.assert_allclose(
        together["likelihood"], np.mean([a["likelihood"] for a in alone], 0), atol=1e-3
    )


@quick
def test_people_who_share_an_order_do_not_share_the_noise_of_their_simulations(fit):
    found = fit(study(people=30, lapse=0.4, same_order=True), simulations=1).behaviour.set_index("source")
    low, high = found.loc["instructed", ["switch_cost_low", "switch_cost_high"]]
    assert high - low > 0.04  # independent noise gives about 0.08
    assert abs(low + high) / 2 < 0.06


@quick
def test_people_who_quit_or_never_responded_are_named_and_left_out(data, fit):
    first = data.query("participant == 0")
    others = first[:6].assign(participant="six"), first[:12].assign(participant="twelve")
    with pytest.warns(UserWarning, match=r"six \(6\), twelve \(12\), silent \(0\)"):
        fits = fit(pd.concat([data, *others, first.assign(participant="silent", response=None)]))
    assert fits.behaviour["test_accuracy"][0] == pytest.approx(accuracy_after(data, 133))
    assert len(fits.fits) == 6
    assert "twelve (12)" in (fits.folder / "report.html").read_text()


@quick
def test_practice_without_feedback_is_no_test(data, fit):
    found = fit(data.assign(feedback=data["trial"] > 10)).behaviour["test_accuracy"][0]
    assert found == pytest.approx(accuracy_after(data, 133))


@pytest.mark.parametrize(("env", "curriculum"), [(AXCPT, "interleaved"), (STROOP, "turns")])
def test_the_halves_are_alike_where_trials_alternate(env, curriculum):
    [person] = read_data(study(env, 1, 400, curriculum=curriculum), gym.make(env).task).people
    table = person.table.assign(side=np.where(person.held_out, 1, -1))
    assert table.groupby(["context", "type"])["side"].sum().abs().max() <= 2
    assert abs(table["trial"] @ table["side"]) / 200 < 15


def test_columns_that_say_whether_a_response_was_right_are_not_taken_for_others(data):
    right = (data["response"] == data["target"]).astype(int)
    with pytest.raises(ValueError, match="feedback is 1 just where the response is right"):
        likelihoods(data.assign(feedback=right.mask(data.index == 7, 1 - right)))
    named = np.array(["red", "green", "blue", "yellow"])[data["target"]]
    with pytest.raises(ValueError, match="Does it say whether the response was right"):
        likelihoods(data.assign(target=named, response=right))


def test_go_no_go_has_to_be_declared():
    whole = study(AXCPT, 2)
    keys_only = whole.assign(response=whole["response"].replace(0, np.nan))
    with pytest.raises(ValueError, match="--no-key left"):
        likelihoods(keys_only, AXCPT)
    np.testing.assert_array_equal(likelihoods(keys_only, AXCPT, no_key="left"), likelihoods(whole, AXCPT))


@quick
def test_other_names_of_columns_are_read_and_unused_ones_are_listed(data, fit):
    blocks = data.assign(phase=(data["trial"] - 1) // 50 + 9, trial=(data["trial"] - 1) % 50 + 1, age=30)
    renamed = blocks.rename(columns={"participant": "subject", "phase": "block"})
    shuffled = renamed.sample(frac=1, random_state=0)
    np.testing.assert_array_equal(likelihoods(shuffled), likelihoods(data)[shuffled.index])
    assert read_data(renamed, gym.make(STROOP).task).people[0].steps.phases[-1] == 3
    assert fit(renamed).notes == ["These columns were not used: age."]


def test_phases_that_alternate_within_blocks_keep_the_order_of_the_rows(data):
    part = (data["trial"] - 1) // 25
    nested = data.assign(block=part // 2, phase=part % 2, trial=(data["trial"] - 1) % 25)
    np.testing.assert_array_equal(likelihoods(nested), likelihoods(data))


def test_a_reward_column_is_what_the_agent_learns_from():
    table = study(AXCPT, 1, curriculum=Curriculum([Phase(validity=0.7)]))
    rewarded = table.assign(reward=table["response"] == table["endorsed"]).drop(columns="endorsed")
    np.testing.assert_array_equal(likelihoods(rewarded, AXCPT), likelihoods(table, AXCPT))
    assert not np.allclose(likelihoods(rewarded.drop(columns="reward"), AXCPT), likelihoods(table, AXCPT))
    with pytest.raises(ValueError, match="reward must be 1 or 0, not '50'"):
        likelihoods(rewarded.assign(reward=50), AXCPT)


def test_ids_with_and_without_leading_zeros_are_one_person(data):
    padded = data["participant"].map("{:03}".format).where(data["trial"] <= 100, data["participant"])
    np.testing.assert_array_equal(likelihoods(data.assign(participant=padded)), likelihoods(data))


def test_a_feature_that_contradicts_shown_is_named(data):
    other = "blue" if data["ink"][4] == "red" else "red"
    with pytest.raises(ValueError, match=f"row 4: ink is '{other}', but the column shown says"):
        likelihoods(data.assign(ink=data["ink"].mask(data.index == 4, other)))


@pytest.mark.parametrize("form", ["xlsx", "utf-16", "cp1252", "utf-8-sig"])
def test_files_from_excel_and_e_prime_are_read(form, data, tmp_path):
    table, path = data[:200].assign(participant="Zoë Müller"), tmp_path / f"data.{form}"
    if form == "xlsx":
        table.to_excel(path, index=False, startrow=2)
    else:
        table.to_csv(path, index=False, sep="\t", encoding=form)
    assert read_data(path, gym.make(STROOP).task).people[0].name == "Zoë Müller"
    np.testing.assert_array_equal(likelihoods(path), likelihoods(table))


def test_utf_8_is_never_taken_for_another_encoding(data, tmp_path):
    data[:3].assign(participant="痘喀故堪").to_csv(tmp_path / "data.csv", index=False)
    assert read_data(tmp_path / "data.csv", gym.make(STROOP).task).people[0].name == "痘喀故堪"


def test_too_many_rows_are_refused_before_they_are_parsed(tmp_path, monkeypatch):
    (tmp_path / "data.csv").write_bytes(b"trial,target,response\n" + b"1,0,0\n" * 2_000_001)
    monkeypatch.setattr("csv.reader", None)
    with pytest.raises(ValueError, match="the limit is 2,000,000"):
        likelihoods(tmp_path / "data.csv")


def test_the_figures_show_all_groups_and_end_where_few_people_are_left(fit, monkeypatch):
    table, drawn = study(people=24, trials=120), {}
    table = table.assign(group=table["participant"] % 8).query("trial <= 60 or participant < 8")
    monkeypatch.setattr(
        "ctrl_lab.fitting.report.save_plot",
        lambda plot, _: drawn.update({plot.name: plot.figure}) or plot._asdict() | {"image": "", "inches": 1},
    )
    fit(table)
    assert [axes.get_title("left") for axes in drawn["learning-curves"].axes] == list("01234567")
    assert max(line.get_xdata().max() for line in drawn["learning-curves"].axes[0].lines) <= 60
    assert len(drawn["switch-costs"].axes[0].get_yticks()) == 8
    titles = [axes.get_title() for name in drawn if name.startswith("choice") for axes in drawn[name].axes]
    assert {title[0] for title in titles if title} == set("01234567")


def test_simulate_keeps_the_columns_and_the_coding_of_the_data(data, tmp_path):
    names = np.array(["red", "green", "blue", "yellow"])
    table = data.assign(target=names[data["target"]], response=names[data["response"]], note="ok", code="007")
    table.rename(columns={"response": "Response"}).to_csv(tmp_path / "data.csv", index=False)
    found = ctrl_lab.simulate(tmp_path / "data.csv", STROOP, "instructed").rename(columns=str.lower)
    assert found.to_dict("list") == table.assign(response=table["target"]).to_dict("list")
    assert ctrl_lab.simulate(data, STROOP, "instructed")["response"].tolist() == data["target"].tolist()


def test_two_agents_of_one_name_are_refused_before_any_work(data, fit):
    twins = [type("Twin", (agents.find("q-learning"),), {}) for _ in range(2)]
    with pytest.raises(ValueError, match="Twin"):
        fit(data, agent=twins)


@quick
def test_blocks_of_new_pictures_are_read_from_their_set_size_and_have_no_switch_cost(fit):
    exported = ctrl_lab.simulate(
        ctrl_lab.export(SET_SIZE, 240, 1, sets=100), SET_SIZE, "rlwm", sets=100, lapse=0.1
    )
    blocks = exported["shown"].str.startswith("(new").cumsum()
    plain = exported[["set_size", "stimulus", "target", "response"]].assign(
        block=blocks, trial=exported.groupby(blocks).cumcount() + 1
    )
    own = [
        ctrl_lab.likelihoods(table, SET_SIZE, "rlwm", sets=100)["likelihood"] for table in (plain, exported)
    ]
    np.testing.assert_allclose(*own)
    fits = fit(plain.assign(held_out=blocks % 2 == 0), SET_SIZE, "q-learning")
    assert fits.behaviour["switch_cost"].isna().all()
    assert set(fits.fits["held_out_choices"]) == {(blocks % 2 == 0).sum()}

    regressors, rate = fits.regressors.query("agent == 'q-learning'"), fits.fits.iloc[0]
    values, errors = {}, []
    for row in plain.itertuples():
        key = row.block, row.stimulus, row.response
        errors.append(error := (row.response == row.target) - values.setdefault(key, 1 / 3))
        values[key] += rate["learning_rate"] * error * (rate["error_weight"] if error < 0 else 1)
    np.testing.assert_allclose(regressors["prediction_error"], errors, atol=1e-5)
    chosen = regressors.filter(regex="^p_").to_numpy()[np.arange(240), plain["response"]]
    assert -np.log(chosen[regressors["held_out"] == 1]).mean() == pytest.approx(
        rate["held_out_loss"], abs=1e-4
    )


@quick
def test_effects_are_means_over_people_by_type(fit):
    table = ctrl_lab.simulate(study(), STROOP, "instructed", race_drift=1.5)
    table.loc[::9, ["response", "rt"]] = np.nan
    effects = fit(table).effects.set_index(["source", "type"])
    own = table.dropna().query("word != ink").eval("right = response == target")
    expected = (
        own.groupby("participant")["right"].mean(),
        own.query("right").groupby("participant")["rt"].mean(),
    )
    assert effects.loc[("people", "incongruent"), ["accuracy", "rt"]].tolist() == pytest.approx(
        [e.mean() for e in expected]
    )
    assert effects.loc[("instructed", "incongruent"), "rt"] == pytest.approx(expected[1].mean(), rel=0.06)
    with pytest.raises(ValueError, match="rt must be in seconds"):
        likelihoods(table.assign(rt=1000 * table["rt"]))
