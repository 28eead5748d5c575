import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import agents
import ctrl_lab
from ctrl_lab.papers import schroll2012
from ctrl_lab.papers.schroll2012 import design
from ctrl_lab.papers.schroll2012.observers import last_error, learning_curve, read_memory

SYMBOLS = "12ABCXYZ"


@pytest.mark.parametrize(
    ("responses", "expected"),
    [("111", 0), ("0110111", 4), ("01110111", 1), ("011011", None), ("11", None), ("", None)],
)
def test_last_error_before_three_in_a_row(responses, expected):
    assert last_error(np.array([response == "1" for response in responses], bool), 3) == expected


def test_pressing_one_button_is_chance_on_a_learning_curve():
    targets = np.tile([0] * 9 + [1], 25)
    assert learning_curve(targets, targets == 0) == [0.5, 0.5]


def test_memory_is_scored_against_what_was_shown():
    def lit(symbols):
        return [symbol in symbols for symbol in SYMBOLS]

    shown = "X 1 A X B Y 2 A".split()  # noqa: SIM905
    held = ["2/C", "1/1", "1/A", "1/A", "1/AB", "1/", "12/2", "2/A"]
    rates = np.array([[lit(loop) for loop in step.split("/")] for step in held], float)
    reading = read_memory(np.array([lit(step) for step in shown]), rates)
    assert reading["digit"] == pytest.approx(6 / 7)  # the first step has no digit to hold
    assert reading["letter"] == pytest.approx(3 / 5)
    assert reading["perseveration"] == pytest.approx(2 / 7)


@pytest.fixture
def short(monkeypatch):
    monkeypatch.setattr(design, "UNSHAPED_LIMIT", 200)
    monkeypatch.setattr(design, "BASELINE_LIMIT", 200)
    monkeypatch.setattr(schroll2012, "FEWEST_SEEDS", 1)


@pytest.mark.usefixtures("short")
def test_the_replication_of_one_network(tmp_path):
    results = ctrl_lab.reproduce("schroll2012", out=tmp_path, seeds=1, first_seed=1, jobs=1)
    claims = pd.read_csv(tmp_path / "claims.csv").set_index("claim")
    assert claims.loc["1-2-AX is learned with shaping", "holds"]
    assert claims.loc["Nothing is learned with dopamine held at baseline", "holds"]
    assert claims.loc["The second loop is recruited when the letters come", "holds"]
    assert claims.loc["The second loop holds the last of A, B and C", "measured"] >= 0.95
    assert claims.loc["A subthalamic lesion causes perseveration", "measured"] >= 0.25
    speeds = claims[claims.index.str.contains("as long as published")]
    ratios = speeds["measured"] / [stage.median for stage in design.STAGES]
    assert speeds["holds"].tolist() == ratios.between(1 / 1.3, 1.3).tolist()
    assert not claims.index.str.contains("dopamine agent").any()
    assert (
        len(list(tmp_path.glob("figures/schroll-*.png")))
        == len(list(tmp_path.glob("figures/schroll-*.pdf")))
        == 8
    )

    # The same network, trained by hand and scored by the environment's own clock.
    env = gym.make("OneTwoAX-shaping-v0")
    agents.make("basal-ganglia", env, seed=1).learn(
        results.summary.query("role == 'shaping'")["trials"].item()
    )
    clock = env.unwrapped.clock
    _, second, third = clock.visits
    expected = [second.last_error, third.last_error - second.start, clock.trials_to_criterion - third.start]
    assert pd.read_csv(tmp_path / "medians.csv")["median"][3:6].tolist() == expected
    assert design.last_errors(results, "transfer", 1).tolist() == [expected[1]]


@pytest.mark.usefixtures("short")
def test_networks_that_fail_are_counted_and_drawn(tmp_path, monkeypatch):
    monkeypatch.setattr(design, "LIMIT", 100)
    ctrl_lab.reproduce("schroll2012", out=tmp_path, seeds=2, jobs=1)
    medians, claims = (pd.read_csv(tmp_path / name) for name in ("medians.csv", "claims.csv"))
    assert (medians["networks"] == 2).all()
    assert (medians["learned"] == 0).all()
    assert not claims.loc[
        claims["claim"].str.contains("as long as|holds the last of|with shaping"), "holds"
    ].any()
