"""Mastery, names, and what the report says and draws."""

from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.text import Text

import agents
import ctrl_lab
from ctrl_lab.analysis.measures import trials_to_mastery
from ctrl_lab.drawing import style
from ctrl_lab.papers.findings import Findings
from ctrl_lab.report import cells
from ctrl_lab.report.page import _plots
from ctrl_lab.report.styles import label_styles
from ctrl_lab.storage.records import ConditionRecord

IDS = ["SocialHierarchy-blocked-v0", "SocialHierarchy-interleaved-v0"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    keys = {"trials": 2048, "probes": 8, "set": {"block_trials": 1024, "learning_rate": 0.01}, "jobs": 1}
    folder = tmp_path_factory.mktemp("report")
    return ctrl_lab.run(env=IDS, agent=["mlp", "pfc", "ppo-pfc"], seeds=6, out=folder, **keys)


@pytest.mark.parametrize(
    ("right", "expected"),
    [([50, 96, 94, 95, 100], 30), ([50, 100, 100, 100, 94], np.inf), ([95] * 5, 0), ([0, 0, 0, 0, 99], 40)],
)
def test_mastery_is_the_first_test_from_which_the_score_stays(results, right, expected):
    counts = np.array([[[[100 - n, n], [100 - n, n]]] for n in right])
    condition = ConditionRecord(**results.runs[0][1].condition.model_dump() | {"trials": 40, "probes": 4})
    run = replace(results.runs[0][1], condition=condition, counts=counts, probe_trials=np.arange(0, 50, 10))
    assert trials_to_mastery(run) == expected


def test_early_tests_double_and_skip_what_one_vector_step_passes(results):
    trials = results.curves.groupby("agent")["trial"].unique()
    assert trials["pfc"][:8].tolist() == [0, 8, 16, 32, 64, 128, 256, 512]
    assert trials["ppo-pfc"][:4].tolist() == [0, 32, 64, 128]


def test_without_tests_there_is_no_mastery(tmp_path):
    results = ctrl_lab.run(env=IDS[1], agent="dopamine", seeds=1, trials=999, probes=0, jobs=1, out=tmp_path)
    assert results.summary["balanced_accuracy"][0] > 0.95
    assert np.isnan(results.leaderboard["trials_to_mastery"][0])


@pytest.mark.parametrize("probes", [0, 2])
def test_figures_have_a_heading_and_a_link_only_if_there_are_any(tmp_path, probes):
    keys = {"seeds": 1, "trials": 9, "probes": probes, "jobs": 1, "out": tmp_path}
    ctrl_lab.run(env="OneTwoAX-interleaved-v0", agent=["random", "majority"], **keys)
    assert (tmp_path / "report.html").read_text("utf-8").count(">Figures<") == (2 if probes else 0)


def test_a_ratio_of_speeds_is_that_of_the_geometric_means(results):
    row = results.compare("ppo-pfc", "pfc").query(f"env == '{IDS[1]}' and measure.str.contains('mastery')")
    own = results.summary.query(f"env == '{IDS[1]}'").pivot(
        index="seed", columns="agent", values="trials_to_mastery"
    )
    ratios = own["ppo-pfc"].fillna(2048) / own["pfc"].fillna(2048)
    assert 2 ** row["difference"].item() == pytest.approx(np.prod(ratios) ** (1 / 6))
    assert row["unmastered"].item() == own["ppo-pfc"].isna().sum()
    with pytest.raises(ValueError, match="Did you mean 'pfc'"):
        results.compare("pcf", "mlp")


def test_the_page_opens_with_the_picture_and_the_supported_findings(results):
    page = (results.folder / "report.html").read_text("utf-8")
    opening = page[: page.index("<nav>")]
    assert "<table" not in opening
    assert 'alt="Agents by tasks"' in opening
    verdicts = results.comparisons.query("measure == 'area_under_curve'")["verdict"].tolist()
    assert f"Blocking lowered the learning curve in {verdicts.count('lower')} of 3 comparisons" in opening
    assert "Blocking raised" not in opening
    assert "targets, input layout, cue channels, built-in memory" in page


def test_users_name_their_conditions(tmp_path):
    keys = {"env": IDS[1], "seeds": 1, "trials": 64, "probes": 0, "jobs": 1, "out": tmp_path}
    ctrl_lab.run(agent="pfc", name="<sticky>", set={"maintenance": 0.9, "strength": [0.5, 1]}, **keys)
    results = ctrl_lab.run(agent=["mlp", "pfc"], name="wide", set={"hidden_size": 256}, **keys)
    assert set(results.summary["label"]) == {
        "<sticky> strength=0.5",
        "<sticky> strength=1",
        "mlp wide",
        "pfc wide",
    }
    assert "<sticky>" not in (tmp_path / "report.html").read_text("utf-8")


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    values = {"maintenance": [0, 0.5, 0.9], "learning_rate": [0.001, 0.003, 0.01, 0.03]}
    keys = {"seeds": 2, "trials": 256, "probes": 2, "jobs": 1, "out": tmp_path_factory.mktemp("sweep")}
    return ctrl_lab.run(env=IDS[1], agent="pfc", set=values, **keys)


def test_an_agent_keeps_its_colour_and_a_sweep_is_ordered(results, sweep):
    alone = label_styles(results.conditions.query("agent == 'pfc'"))
    assert alone
    assert alone.items() <= label_styles(results.conditions).items()
    lightness = [sum(to_rgb(one["color"])) for one in label_styles(sweep.conditions).values()]
    assert (np.diff(lightness) < 0).all()
    assert (sweep.folder / "sweep-1-learning-rate.pdf").exists()


@pytest.mark.parametrize("folder", ["results", "sweep"])
def test_no_labels_collide(folder, request):
    with style():
        for plot in _plots(request.getfixturevalue(folder), Findings([], [])):
            drawn, canvas = [], FigureCanvasAgg(plot.figure)
            canvas.draw()
            for axes in plot.figure.axes:
                for axis in (axes.xaxis, axes.yaxis):
                    low, high = sorted(axis.get_view_interval())
                    ticks = [
                        t
                        for t in axis.get_major_ticks()[: len(axis.get_majorticklocs())]
                        if low <= t.get_loc() <= high
                    ]
                    drawn += [axis.label, *(label for t in ticks for label in (t.label1, t.label2))]
                drawn += axes.texts
            drawn += [text for legend in plot.figure.legends for text in legend.findobj(Text)]
            boxes = [(t.get_text(), t.get_window_extent()) for t in drawn if t.get_visible() and t.get_text()]
            assert len(boxes) > 5
            assert not [(a, b) for (a, one), (b, other) in combinations(boxes, 2) if one.overlaps(other)], (
                plot.name
            )


@pytest.mark.parametrize("name", ["lstm", "dopamine"])
def test_episodes_of_a_task_that_reacts_score_the_same_side_by_side(name):
    agent = agents.make(name, gym.make("CardSorting-interleaved-v0")).learn(400)
    test = gym.make("CardSorting-interleaved-v0", split="test")
    together, in_turn = (ctrl_lab.evaluate(agent, env).by_context for env in (test, gym.Wrapper(test)))
    assert together.equals(in_turn)


def test_a_ratio_against_runs_without_mastery_is_shown_as_a_bound():
    keys = {"measure": "log2_trials_to_mastery", "mean": 8, "other_mean": 10, "unmastered": 0}
    row = SimpleNamespace(**keys, other_unmastered=7, difference=-2, low=-2, high=-2)
    assert cells.comparison(row) == ["256", "over 1,024", "under 0.25×", "at the same probes in all seeds"]
