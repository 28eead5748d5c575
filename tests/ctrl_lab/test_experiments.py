"""Grids from flags and files."""

import subprocess
import sys
from pathlib import Path

import pytest

import ctrl_lab
from ctrl_lab import commands
from ctrl_lab.cli import BENCHMARK, main
from ctrl_lab.planning.experiment import read_experiments
from ctrl_lab.planning.grid import cells, plan
from ctrl_lab.report.charts import check_columns
from ctrl_lab.terminal.flags import parse_settings

CLEAN = """# Résumé
env = ["SocialHierarchy-blocked-v0"]
agent = ["mlp", "pfc"]
curriculum = ["blocked", "my curricula/été.toml"]
first_seed = 7
seeds = 2

[set]
maintenance = [0, 0.9]
mlp.hidden_size = 16
"""


def planned(folder, content):
    (folder / "my curricula").mkdir(exist_ok=True)
    (folder / "my curricula" / "été.toml").write_text("[[phase]]\nrun_length = 4\n")
    (folder / "experiment.toml").write_bytes(content)
    return plan(read_experiments(folder / "experiment.toml")[0])


def test_a_setting_goes_to_those_that_have_it(tmp_path):
    runs = planned(tmp_path, CLEAN.encode())
    settings = [{"hidden_size": 16}, {"maintenance": 0}, {"maintenance": 0.9}]
    assert [(run.condition.env.name, run.condition.settings, run.seed) for run in runs] == [
        (env, own, seed)
        for env in ("SocialHierarchy-blocked", "SocialHierarchy-été")
        for own in settings
        for seed in (7, 8)
    ]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("first_seed", "First-Seed").replace("pfc", "PFC").replace("[set]", "[Set]").encode(),
        CLEAN.replace("Social", "social").replace("maint", "Maint").replace("mlp.", "MLP.").encode(),
        CLEAN.replace('"my curricula/été.toml"', r"'my curricula\été.toml'").encode(),
        CLEAN.replace("seeds = 2", 'seeds = "2"').replace("0.9", '"0.9"').encode(),
    ],
)
def test_files_as_people_save_them_read_like_clean_ones(tmp_path, content):
    keys = [
        [(run.condition.key, run.seed) for run in planned(tmp_path, c)] for c in (content, CLEAN.encode())
    ]
    assert keys[0] == keys[1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds", "seads", "experiment.toml.*Did you mean 'seeds'"),
        ("seeds = 2", "seeds = 2.000", "seeds.*whole number"),
        ("seeds = 2", "seeds = true", "seeds.*number"),
        ("[0, 0.9]", "true", "maintenance=True"),
        ("size = 16", "size = 2.000", "hidden_size.*whole number"),
        ("seeds = 2", "seeds = 190000", "over 200,000 runs"),
        ("maintenance", "maintainance", "Did you mean 'maintenance'"),
        ("mlp.hidden_size", "mlp.strength", "unknown setting 'mlp.strength'"),
        ("[0, 0.9]", "[]", "empty list"),
        ("[0, 0.9]", "[0, 9]", "maintenance=9"),
        ("[0, 0.9]", "0,9", "not TOML"),
        ('"pfc"', '"pfcc"', "Did you mean 'pfc'"),
        ('"pfc"', '"nowhere:Agent"', "cannot import"),
        ('["mlp", "pfc"]', "[]", "agent"),
        ("-blocked-", "-bloked-", "Did you mean 'SocialHierarchy-blocked-v0'"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=message):
        planned(tmp_path, CLEAN.replace(old, new).encode())


def test_a_mistake_stops_the_command_before_any_file_is_made(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(
            [
                "run",
                "--env",
                "Trees-blocked-v0",
                "--agent",
                "pfc",
                "--set",
                "strength=2",
                "--out",
                str(tmp_path / "out"),
            ]
        )
    assert "strength=2" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_flag_overrides_one_agents_setting_and_a_grids_own_setting_needs_a_taker(tmp_path):
    file = tmp_path / "experiment.toml"
    file.write_text('env = "Trees-blocked-v0"\nagent = "pfc"\nset.pfc.maintenance = 0.9')
    assert plan(read_experiments(file, {"set": {"maintenance": 0.5}})[0])[0].condition.settings == {
        "maintenance": 0.5
    }
    file.write_text('env = "Trees-blocked-v0"\ngrid = [{agent = "pfc"}, {agent = "mlp", set.strength = 0.5}]')
    with pytest.raises(ValueError, match="unknown setting 'strength'"):
        plan(read_experiments(file)[0])


def test_settings_on_the_command_line():
    pairs = ["a=1,2", "a = 3", "b=[0.5, 1e-3]", "c=True", "d=none,both", "e=[[1,2]]"]
    assert parse_settings(pairs) == {
        "a": [1, 2, 3],
        "b": [0.5, 0.001],
        "c": [True],
        "d": ["none", "both"],
        "e": [[1, 2]],
    }
    for pair in ("block_trials=8,192", "strength=0,05", "strength"):
        with pytest.raises(ValueError, match="--set"):
            parse_settings([pair])


@pytest.mark.parametrize(
    "file",
    [BENCHMARK, *sorted((Path(__file__).parents[2] / "experiments").glob("*.toml"))],
    ids=lambda p: p.name,
)
def test_the_shipped_experiments_are_valid(file):
    experiments, chart = read_experiments(file)
    if "ctrl-train tune" in file.read_text("utf-8"):  # its ranges are no values to plan with
        assert len(cells(experiments)) > 1
        return
    runs = plan(experiments)
    assert runs
    assert chart is None or check_columns(chart, runs) == chart


@pytest.mark.parametrize("keys", ['x = "maintenance"\ncolour = "context"', 'x = "label"\npanel = "env"'])
def test_an_experiments_figure_is_drawn_and_drawn_again(tmp_path, keys):
    file = tmp_path / "mine.toml"
    file.write_text(f'env = "Trees-blocked-v0"\nagent = "pfc"\nset.maintenance = [0, 1]\n[figure]\n{keys}')
    ctrl_lab.run(file, out=tmp_path / "out", trials=40, probes=0, jobs=1)
    figure = tmp_path / "out" / "figures" / "figure-mine.png"
    first = figure.read_bytes()
    figure.unlink()
    main(["report", str(tmp_path / "out")])
    assert figure.read_bytes() == first


def test_list_names_everything_without_loading_the_heavy_libraries():
    script = "import sys, ctrl_lab.cli; ctrl_lab.cli.main(['list'])\n"
    script += "print({'torch', 'pandas', 'numba'} & {*sys.modules})"
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert printed.endswith("set()\n")
    assert all(
        name in printed for name in ("OneTwoAX-shaping-v0", "rehearsal", "basal-ganglia", "russin2022")
    )


def test_show_finds_the_task_of_a_file_and_draws_its_blocks(tmp_path, capsys):
    (tmp_path / "two.toml").write_text(
        "[[phase]]\ncontexts = [2]\ntrials = 300\n[[phase]]\ncontexts = [1]\ntrials = 600"
    )
    main(["show", str(tmp_path / "two.toml")])
    printed = capsys.readouterr().out
    assert "OneTwoAX-two" in printed
    assert f"1 {' ' * 20}{'█' * 40}\n    2 {'█' * 20}{' ' * 40}\n" in printed


def test_play_scores_the_answers(run_script):
    train = Path(__file__).parents[2] / "train.py"
    printed = run_script(
        train, "play", "DelayedAlternation-interleaved-v0", typed="left\nRIGHT\nwhat\n0\n0\n"
    )
    feedback = [
        line.split(">")[-1].split()[0] for line in printed.splitlines() if ">  " in line and len(line) > 6
    ]
    assert feedback[1:] == ["correct", "Valid", "correct", "wrong:"]


def test_the_default_command_runs_every_condition(tmp_path, monkeypatch, capsys, no_figures):
    """With one seed and a short budget."""
    run, small = commands.run, {"seeds": 1, "trials": 64, "probes": 1, "jobs": 1, "isolate": False}
    monkeypatch.setattr(commands, "run", lambda file, **keys: run(file, **keys | small))
    monkeypatch.chdir(tmp_path)
    main([])
    assert len(ctrl_lab.load("results").summary) == 45
    assert capsys.readouterr().out.endswith("report.html\n")


def test_the_manuals_example_sets_the_rollout_of_trpo_alone():
    page = (Path(__file__).parents[2] / "docs" / "add-an-agent.md").read_text("utf-8")
    pairs = page.partition("sb3_contrib:TRPO --set ")[2].partition(" --")[0].split()
    names = ["stable_baselines3:DQN", "sb3_contrib:TRPO"]
    runs = plan(
        [ctrl_lab.Experiment(env="Trees-blocked-v0", agent=names, seeds=1, set=parse_settings(pairs))]
    )
    assert [run.condition.record.settings["n_steps"] for run in runs] == [1, 64]
