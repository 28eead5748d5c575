"""A hook of MkDocs. It replaces each `<!-- from the code: NAME -->` with what the function NAME returns."""

import inspect
import re
from pathlib import Path

import gymnasium as gym

import agents
import ctrl_envs
from ctrl_envs.curricula import LIBRARY
from ctrl_envs.paradigm import curriculum_defaults
from ctrl_lab.analysis.measures import MEASURES
from ctrl_lab.fitting.options import FitOptions
from ctrl_lab.planning.chart import Chart
from ctrl_lab.planning.environments import EnvFactory
from ctrl_lab.planning.experiment import Experiment
from ctrl_lab.running.options import RunOptions
from ctrl_lab.tuning.options import SearchOptions
from ctrl_lab.tuning.search import CURRICULUM_RANGES

ROOT = Path(__file__).parent.parent


def on_page_markdown(markdown, **_):
    return re.sub(r"<!-- from the code: (\w+) -->", lambda name: globals()[name[1]](), markdown)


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


def readme():
    text = (
        (ROOT / "README.md")
        .read_text("utf-8")
        .replace("(docs/", "(")
        .replace('"docs/', '"')
        .replace("CHANGELOG.md", "changelog.md")
    )
    return re.sub(r"\[([^]]+)\]\((LICENSE|CITATION.cff)\)", r"\1 (`\2`)", text)


def changelog():
    return (ROOT / "CHANGELOG.md").read_text("utf-8")


def ids():
    rows = []
    for id in ctrl_envs.ids():
        task, options = gym.make(id).unwrapped.task, EnvFactory.find(id).defaults
        sizes = len(task.layout.channels), len(task.actions), task.episode_sequences, task.test_sequences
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
            values(own := curriculum_defaults(make)),
            values({k: CURRICULUM_RANGES[k] for k in own}),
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
    return "\n\n".join(f"## {title}\n\n{fields(model)}" for title, model in models.items())
