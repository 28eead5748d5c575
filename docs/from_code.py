"""Writes the pages of docs/reference from the code. `make reference` runs it."""

import ast
import inspect
import pkgutil
from itertools import zip_longest
from pathlib import Path

import gymnasium as gym

import agents
import ctrl_envs
from ctrl_envs.curricula import LIBRARY
from ctrl_envs.paradigm import curriculum_defaults
from ctrl_lab import cli
from ctrl_lab.analysis.measures import MEASURES
from ctrl_lab.fitting.options import FitOptions
from ctrl_lab.planning.chart import Chart
from ctrl_lab.planning.environments import EnvFactory
from ctrl_lab.planning.experiment import Experiment
from ctrl_lab.running.options import RunOptions
from ctrl_lab.tuning.options import SearchOptions
from ctrl_lab.tuning.search import usual_ranges

FOLDER = Path(__file__).with_name("reference")
NOTICE = "<!-- Written by docs/from_code.py. Edit the code, and run: make reference -->"
API = {
    "Environments": "ctrl_envs: TaskEnv register batches Phase Curriculum",
    "Tasks": "ctrl_envs: Task Layout Sequences Timing",
    "Agents": "agents: make load Agent base.Decision Supervised TorchAgent learn_together restore",
    "Experiments": "ctrl_lab: run tune benchmark reproduce evaluate",
    "Results": "ctrl_lab: load Results measure storage.records.RunRecord",
    "Fits": "ctrl_lab: export fit fitting.report.Fits likelihoods simulate",
    "Representations": "ctrl_lab: stimuli distance_matrix flat_map plot_geometry",
}
INTERNAL = {
    "step",
    "on_display",
    "sync",
    "follow",
    "is_at",
    "np_random",
    "enqueue",
    "fitted",
    "divided",
    "rules",
}


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join(f"| {' | '.join(' '.join(str(cell).split()) for cell in line)} |\n" for line in lines)


def values(options):
    return ", ".join(f"`{name}={value}`" for name, value in options.items())


def fields(model):
    rows = [
        (
            f"`{name}`",
            "" if one.is_required() or one.default in (None, "", [], {}) else one.default,
            one.description or "",
        )
        for name, one in model.model_fields.items()
    ]
    return table(["Name", "Default", "Meaning"], rows)


def ids():
    rows = []
    for id in ctrl_envs.ids():
        task, options = gym.make(id).unwrapped.task, EnvFactory.find(id).defaults
        sizes = (
            len(task.layout.channels),
            ", ".join(task.actions),
            task.episode_sequences,
            task.test_sequences,
        )
        rows.append(
            (
                f"`{id}`",
                ", ".join(task.contexts),
                *sizes,
                values({k: v for k, v in options.items() if k != "test_order"}),
            )
        )
    return table(
        [
            "Id",
            "Contexts",
            "Channels",
            "Actions",
            "Sequences an episode",
            "Test sequences a context",
            "Options",
        ],
        rows,
    )


def curricula():
    rows = [
        (
            f"`{name}`",
            inspect.getdoc(make),
            values(curriculum_defaults(make)),
            values(usual_ranges(make)),
        )
        for name, make in LIBRARY.items()
    ]
    return table(["Name", "What comes when", "Options", "`tune` searches"], rows)


def settings():
    parts = []
    for name, entry in agents.AGENTS.items():
        kind = agents.find(name)
        parts += [f"## `{name}`", f"{entry.summary}. It is given: {', '.join([kind.feedback, *kind.given])}."]
        parts += [
            f"`{command}` uses {values(own)}."
            for command, own in (("tune", kind.search), ("fit", kind.fitted))
            if own
        ]
        parts += [fields(kind.Settings)] if kind.Settings.model_fields else []
    return "\n\n".join(parts)


def measures():
    return table(["Column", "Meaning"], [(f"`{name}`", one.description) for name, one in MEASURES.items()])


def commands():
    models = {
        "What to run": Experiment,
        "How to run it": RunOptions,
        "A figure in an experiment file": Chart,
        "What `tune` adds": SearchOptions,
        "`fit`": FitOptions,
    }
    rows = [(f"`{name}`", inspect.getdoc(one).splitlines()[0]) for name, one in cli.COMMANDS.items()]
    tables = [f"## {title}\n\n{fields(model)}" for title, model in models.items()]
    return "\n\n".join([table(["Command", "Does"], rows), *tables])


def call(node):
    """A function's name and arguments, without their annotations."""
    node.args.args = [one for one in node.args.args if one.arg not in ("self", "cls")]
    for one in ast.walk(node.args):
        if isinstance(one, ast.arg):
            one.annotation = None
    is_property = any("property" in ast.unparse(one) for one in node.decorator_list)
    return node.name if is_property else f"{node.name}({ast.unparse(node.args)})"


def members(node):
    """The public methods and attributes of a class that have docstrings."""
    for one, following in zip_longest(node.body, node.body[1:]):
        if isinstance(one, ast.FunctionDef) and one.name[0] != "_" and one.name not in INTERNAL:
            if text := ast.get_docstring(one):
                yield f"`{call(one)}`", text
        elif isinstance(one, ast.Assign | ast.AnnAssign) and isinstance(following, ast.Expr):
            name = ast.unparse(one.targets[0] if isinstance(one, ast.Assign) else one.target)
            yield f"`{name}`", following.value.value


def api():
    parts = []
    for title, listed in API.items():
        package, names = listed.split(": ")
        parts.append(f"## {title}")
        for name in names.split():
            found = pkgutil.resolve_name(":".join(f"{package}.{name}".rsplit(".", 1)))
            module = ast.parse(inspect.getsource(inspect.getmodule(found)))
            [node] = [one for one in module.body if getattr(one, "name", None) == found.__name__]
            is_class = isinstance(node, ast.ClassDef)
            text, _, arguments = (ast.get_docstring(node) or "").partition("\n\nArgs:\n")
            parts += [f"### `{package}.{name}`", *([] if is_class else [f"`{call(node)}`"]), text]
            if arguments:
                parts.append(
                    "\n".join(
                        "- `{}`:{}".format(*line.strip().split(":", 1)) if line[4] != " " else line
                        for line in arguments.splitlines()
                    )
                )
            if is_class and (rows := list(members(node))):
                parts.append(table(["Member", "Meaning"], rows))
    return "\n\n".join(parts)


def pages():
    parts = {
        "ids.md": [
            "# Ids, curricula and measures",
            "## Ids",
            "Pass an option to `gym.make` or to `--set`. [Tasks](../tasks.md) describes each task.",
            ids(),
            "## The library of curricula",
            "Each of these fits any task, except that `shaping` needs a task with easier variants.",
            curricula(),
            "## Measures",
            "Each is a column of summary.csv, and is empty for a run in which it is undefined.",
            measures(),
        ],
        "settings.md": [
            "# Agents and their settings",
            "`ctrl-train list NAME` prints these too.",
            settings(),
        ],
        "commands.md": [
            "# Commands and their options",
            "An option has one name in Python, in an experiment file and on the command line, where "
            "`first_seed` is written `--first-seed`. `ctrl-train COMMAND --help` prints the flags.",
            commands(),
        ],
        "api.md": ["# Python reference", api()],
    }
    return {name: "\n\n".join([NOTICE, *map(str.strip, own)]) + "\n" for name, own in parts.items()}


if __name__ == "__main__":
    for name, text in pages().items():
        (FOLDER / name).write_text(text, "utf-8")
