"""Names, and what the report says and draws."""

import re
from itertools import combinations, product
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.text import Text

import agents
import ctrl_lab
from ctrl_lab.cli import BENCHMARK, main
from ctrl_lab.drawing import style
from ctrl_lab.papers.findings import Findings
from ctrl_lab.planning.chart import Chart
from ctrl_lab.report import cells, charts, curves
from ctrl_lab.report.page import _plots
from ctrl_lab.report.styles import label_styles
from ctrl_lab.terminal.tables import closing_table

IDS = ["SocialHierarchy-blocked-v0", "SocialHierarchy-interleaved-v0"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    keys = {"trials": 2048, "probes": 8, "set": {"block_trials": 1024, "learning_rate": 0.01}, "jobs": 1}
    folder = tmp_path_factory.mktemp("report")
    return ctrl_lab.run(env=IDS, agent=["mlp", "pfc", "ppo-pfc"], seeds=6, out=folder, **keys)


def test_early_tests_skip_what_one_vector_step_passes(results):
    trials = results.curves.groupby("agent")["trial"].unique()
    assert trials["pfc"][:8].tolist() == [0, 8, 10, 12, 14, 16, 20, 24]
    assert trials["ppo-pfc"][:4].tolist() == [0, 32, 64, 96]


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
    findings = re.findall("<li>(.*?)</li>", opening)
    assert 3 <= len(findings) <= 5
    verdicts = results.comparisons.query("measure == 'area_under_curve'")["verdict"].tolist()
    assert verdicts.count("lower") > verdicts.count("higher") == 0
    [blocking] = (one for one in findings if one.startswith("Blocked training clearly lowered the accuracy"))
    blocked, interleaved = re.findall(r"averaged (\d\.\d\d)", blocking)
    assert blocked < interleaved
    assert {blocked, interleaved} <= {f"{area:.2f}" for area in results.leaderboard["area_under_curve"]}
    medians = {f"{trials:,.0f}" for trials in results.leaderboard["trials_to_mastery"]}
    assert set() < set(re.findall(r"a median of ([\d,]+) trials", opening)) <= medians
    assert not list(results.folder.glob("*.p[nd][gf]"))


def test_the_two_averages_of_trials_have_two_names(results, capsys):
    main(["compare", str(results.folder), "pfc", "mlp"])
    assert "Trials to mastery, geometric mean" in capsys.readouterr().out


def test_built_in_memory_is_marked_where_it_is_used_and_xdg_counts_as_gated(tmp_path, no_figures):
    envs = ["Trees-blocked-v0", "OneTwoAX-interleaved-v0", "SocialHierarchy-cueonce-v0"]
    results = ctrl_lab.run(env=envs, agent=["mlp", "pfc", "xdg"], seeds=1, trials=8, jobs=1, out=tmp_path)
    marked = results.leaderboard.query("given.str.contains('built-in memory')")
    assert set(zip(marked["agent"], marked["env"], strict=True)) == set(product(["pfc", "xdg"], envs[1:]))
    assert set(results.comparisons.query("comparison == 'gating'")["agent"]) == {"pfc", "xdg"}


def test_a_warning_comes_only_if_no_agent_gets_through_the_curriculum(tmp_path, no_figures):
    keys = {"env": "OneTwoAX-shaping-v0", "seeds": 1, "trials": 2048, "probes": 0, "jobs": 1, "out": tmp_path}
    [warning] = ctrl_lab.run(agent=["mlp", "random"], **keys).warnings
    assert warning.startswith("mlp on OneTwoAX-shaping-v0: 1 of 1 runs ended in phase")
    assert not ctrl_lab.run(agent="dopamine", **keys).warnings


def test_the_summary_of_the_default_comparison_fits_one_screen(tmp_path, no_figures, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    closing_table(ctrl_lab.run(BENCHMARK, seeds=1, trials=8, probes=1, jobs=1))
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 100
    assert any(line.startswith("recurrent-ppo") for line in lines)


class Mine(agents.find("majority")):
    class Settings(agents.Settings):
        style: str = "a"


def test_the_settings_of_a_users_agent_can_be_told_apart(tmp_path, no_figures):
    keys = {"env": IDS[1], "seeds": 1, "trials": 8, "probes": 1, "jobs": 1, "out": tmp_path}
    results = ctrl_lab.run(agent=Mine, name="_pilot", set={"style": list("abcd")}, **keys)
    labels, styles = results.conditions["label"].tolist(), label_styles(results.conditions)
    colours = [np.array(to_rgb(one["color"])) for one in styles.values()]
    assert min(np.linalg.norm(one - other) for one, other in combinations(colours, 2)) > 0.35
    [axes] = charts.plot("mine", Chart(x="agent", y="test_accuracy"), results).figure.axes
    assert sorted(tick.get_text() for tick in axes.get_yticklabels()) == labels
    [legend] = next(curves.plots(results, styles)).figure.legends
    assert [text.get_text() for text in legend.texts] == labels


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
    assert (sweep.folder / "figures" / "sweep-1-learning-rate.pdf").exists()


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
    row = SimpleNamespace(**keys, other_unmastered=7, difference=-2, low=-3, high=-1)
    assert cells.comparison(row) == ["256", "over 1,024", "under 0.25×", "0.12× to 0.5×"]
