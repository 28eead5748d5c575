"""The command line. The commands' modules load on first use, so that help and lists come quickly."""

import importlib
import io
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import tyro
from tyro.conf import Positional, arg

from ctrl_lab.fitting.options import FitOptions
from ctrl_lab.planning.experiment import Experiment
from ctrl_lab.running.options import RunOptions
from ctrl_lab.terminal.flags import Words, flags_of, given, joined, single_values
from ctrl_lab.tuning.options import SearchOptions
lazy import ctrl_lab
lazy from ctrl_lab import commands
lazy from ctrl_lab.fitting.commands import DataWarning
lazy from ctrl_lab.report.page import write_report
lazy from ctrl_lab.terminal import play, preview
lazy from ctrl_lab.terminal.catalogue import catalogue as print_catalogue
lazy from ctrl_lab.terminal.tables import closing_table, print_comparison, print_fits

BENCHMARK = Path(__file__).with_name("benchmark.toml")
ExperimentFlags: Any = flags_of(Experiment, "tuned", "search_runs")
SearchFlags: Any = flags_of(SearchOptions)
FitFlags: Any = flags_of(FitOptions)
OptionFlags: Any = flags_of(RunOptions, "isolate")
Number = Annotated[str | None, arg(metavar="N", help_behavior_hint="")]
Folder = Annotated[str, arg(metavar="DIR")]
Name = Annotated[Positional[str], arg(metavar="ID|CURRICULUM")]
Measures = Annotated[Words, arg(metavar="MODULE...", help="Modules that define measures of your own.")]


def run(
    experiment: ExperimentFlags,
    options: OptionFlags,
    file: Annotated[Positional[str | None], arg(metavar="EXPERIMENT.toml")] = None,
    out: Folder = "results",
    measures: Measures = (),
) -> None:
    """Train a grid of environments, agents, seeds and settings.

    Args:
        file: An experiment file. Flags override its keys.
        out: The results folder.
    """
    _import(measures)
    _train("run", file, out=out, **given(experiment), **given(options))


def tune(
    experiment: ExperimentFlags,
    search: SearchFlags,
    options: OptionFlags,
    file: Annotated[Positional[str | None], arg(metavar="EXPERIMENT.toml")] = None,
    out: Folder = "results",
    measures: Measures = (),
) -> None:
    """Search the settings of agents and curricula, and run the winners on fresh seeds.

    Here --set takes choices to search, or a range such as learning_rate=0.001..0.1. Unless they are given,
    the winners get 10 seeds from 1000.

    Args:
        file: An experiment file. Flags override its keys.
        out: The results folder.
    """
    _import(measures)
    _train("tune", file, out=out, **given(experiment), **given(search), **given(options))


def benchmark(
    options: OptionFlags,
    agent: Annotated[Words, arg(metavar="MODULE:CLASS...")] = (),
    env: Annotated[Words, arg(metavar="ID...")] = (),
    seeds: Number = None,
    first_seed: Number = None,
    out: Folder = "results/benchmark",
) -> None:
    """Run the whole battery, with every agent at the settings from an equal search.

    Args:
        agent: Agents to add. Each first gets the same search.
        env: The ids of the battery to run. By default, all.
        seeds: Runs for each condition. By default, 9.
        first_seed: The first run's seed. By default, 1000.
        out: The results folder.
    """
    keys = {name: value for name, value in (("seeds", seeds), ("first_seed", first_seed)) if value}
    _train("benchmark", out=out, agent=joined(agent), env=joined(env), **keys, **given(options))


def fit(
    data: Annotated[Positional[str], arg(metavar="DATA.csv")], options: FitFlags, out: Folder = "results/fit"
) -> None:
    """Fit agents to people's choices and times, and compare them on held-out trials.

    Args:
        data: A table with a row for each trial.
        out: The folder for the fits and their report.
    """
    warnings.simplefilter("ignore", DataWarning)  # the closing table has them
    print_fits(ctrl_lab.fit(data, out=out, **given(options)))


def export(
    env: Annotated[Positional[str], arg(metavar="ID")],
    trials: Annotated[str, arg(metavar="N")],
    out: Annotated[str, arg(metavar="FILE.csv")],
    seed: Number = "0",
    curriculum: Annotated[str | None, arg(metavar="NAME|FILE", help_behavior_hint="")] = None,
    set: Annotated[Words, arg(metavar="KEY=VALUE...")] = (),
) -> None:
    """Write the trials of a curriculum as a table, to run on people and then fit.

    Args:
        trials: How many trials to write.
        out: The file, which must be new.
        seed: Fixes the trials. By default, 0.
        curriculum: A curriculum in place of the id's own.
        set: Options of the task or curriculum.
    """
    numbers: Any = trials, seed
    table = ctrl_lab.export(env, *numbers, out=out, curriculum=curriculum, **single_values(joined(set)))
    print(f"Wrote {len(table):,} trials to {out}.")


def compare(folder: Positional[Folder], first: Positional[str], second: Positional[str]) -> None:
    """Compare any two agents of a results folder, named as on its leaderboard."""
    print_comparison(ctrl_lab.load(folder).compare(first, second))


def reproduce(
    paper: Positional[str],
    options: OptionFlags,
    seeds: Number = None,
    first_seed: Number = "1000",
    out: Annotated[str | None, arg(metavar="DIR")] = None,
) -> None:
    """Run a paper's simulations, draw its figures and test its claims.

    Args:
        paper: russin2022 or schroll2012.
        seeds: Runs for each condition. By default, as many as in the paper.
        first_seed: The first run's seed. By default, 1000.
        out: The results folder. By default, results/PAPER.
    """
    _train("reproduce", paper, out=out, seeds=seeds, first_seed=first_seed, **given(options))


def report(folder: Positional[Folder], measures: Measures = ()) -> None:
    """Write a results folder's tables and report again."""
    _import(measures)
    closing_table(write_report(folder))


def catalogue(agent: Positional[str | None] = None) -> None:
    """List the environments, curricula, agents and papers, or one agent's settings."""
    print_catalogue(agent)


def _viewer(name: str, summary: str) -> Callable[..., None]:
    def view(
        what: Name,
        env: Annotated[str | None, arg(metavar="ID", help="For a curriculum: whose task to use.")] = None,
        seed: Annotated[Number, arg(help="Fixes the trials.")] = None,
        trials: Annotated[Number, arg(help="How many trials to cover.")] = None,
        set: Annotated[Words, arg(metavar="KEY=VALUE...", help="Options of the task or curriculum.")] = (),
    ) -> None:
        title, paradigm = preview.find_paradigm(what, env, single_values(joined(set)))
        if name == "play":
            play.play(title, paradigm, seed, trials)
        else:
            preview.show(title, paradigm, seed, trials)

    view.__doc__ = summary
    return view


COMMANDS: dict[str, Callable[..., None]] = {
    "run": run,
    "tune": tune,
    "benchmark": benchmark,
    "compare": compare,
    "fit": fit,
    "export": export,
    "reproduce": reproduce,
    "report": report,
    "list": catalogue,
    "show": _viewer("show", "Draw a curriculum's timeline and sample trials."),
    "play": _viewer("play", "Try a task yourself."),
}


def _import(modules: Words) -> None:
    for module in joined(modules):
        try:
            importlib.import_module(module.removesuffix(".py"))
        except ImportError as error:
            raise ValueError(f"cannot import the measures in {module!r}: {error}") from error


def _train(command: str, *what: str | None, **keys: Any) -> None:
    warnings.simplefilter("ignore", commands.ResultsWarning)  # the closing table has them
    try:
        closing_table(getattr(commands, command)(*what, isolate=True, **keys))
    except commands.RunsFailed as failure:
        closing_table(failure.results)
        sys.exit(f"error: {failure}")


def main(argv: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a console may lack λ
    sys.path.append(str(Path.cwd()))  # where users' own modules lie
    try:
        tyro.extras.subcommand_cli_from_dict(
            COMMANDS,
            args=(sys.argv[1:] if argv is None else argv) or ["run", str(BENCHMARK)],
            description="Train and compare agents. With no command, it runs the default comparison.",
            config=(tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff),
        )
    except (ValueError, OSError, MemoryError) as error:
        print(f"error: {str(error) or 'out of memory'}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        print("\nStopped. Finished runs are stored, and the same command goes on from them.", file=sys.stderr)
        sys.exit(130)
