"""Writing a folder's tables, figures and report.html from its stored runs."""

import base64
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from agents.atomic import replacing
from ctrl_lab import papers
from ctrl_lab.analysis.leaderboard import mastery
from ctrl_lab.analysis.measures import MEASURES
from ctrl_lab.analysis.results import Results
from ctrl_lab.analysis.stats import interval
from ctrl_lab.drawing import Plot, style
from ctrl_lab.papers.findings import Findings, no_verdict, seeds_of
from ctrl_lab.planning.chart import Chart
from ctrl_lab.report import cells, charts, curves, overview, sweeps
from ctrl_lab.report.answers import QUESTIONS, answers
from ctrl_lab.report.styles import label_styles
from ctrl_lab.storage.folder import Folder, write_bytes, write_csv

TABLES = (
    "summary",
    "curves",
    "contexts",
    "matrix",
    "types",
    "distances",
    "phases",
    "leaderboard",
    "comparisons",
    "curricula",
    "failures",
)
MAX_ROWS, FIGURES = 300, "figures"
REDRAWN = ("curves-[0-9]*-*.p[nd][gf]", "sweep-[0-9]*-*.p[nd][gf]")  # their numbers change as runs are added
REPEATED = ["family", "schedule", "budget", "role"]  # left out of the longest file; summary.csv has them


def write_report(path: str | PathLike) -> Results:
    folder = Folder(path)
    folder.requests()  # refuses what is no results folder, before the lock leaves a file in it
    with folder.lock(), style():
        results = Results(folder)
        for name in TABLES:
            table = getattr(results, name)
            write_csv(
                table.drop(columns=REPEATED) if name == "curves" else table, folder.path / f"{name}.csv"
            )
        write_csv(results.older.summary, folder.path / "older.csv")
        title, findings, warning = _findings(results)
        claims = pd.DataFrame([claim.row(not warning) for claim in findings.claims])
        claims["seeds"] = seeds_of(results) if findings.claims else 0
        for name, table in ({"claims": claims, **findings.tables} if findings.claims else {}).items():
            write_csv(table, folder.path / f"{name}.csv")
        if warning and not findings.claims:
            (folder.path / "claims.csv").unlink(missing_ok=True)
        for stale in (path for pattern in REDRAWN for path in (folder.path / FIGURES).glob(pattern)):
            stale.unlink()
        page = template("report.html").render(
            title=title,
            warning=warning,
            results=results,
            findings=findings,
            claims=claims,
            answers=answers(results),
            figures=[save_plot(plot, folder.path) for plot in _plots(results, findings)],
            versions=_versions(results),
            limit=MAX_ROWS,
        )
        write_bytes(folder.path / "report.html", page.encode())
    return results


def _findings(results: Results) -> tuple[str, Findings, str]:
    """A paper's claims are tested only when each of its runs has finished."""
    if "paper" not in results.requests:
        return "Benchmark report", Findings([], []), ""
    paper = papers.find(results.requests["paper"])
    return paper.TITLE, paper.analyse(results) if seeds_of(results) else Findings([], []), no_verdict(results)


def _plots(results: Results, findings: Findings) -> list[Plot]:
    if results.summary.empty:
        return []
    asked = {
        name.removeprefix("chart:"): chart for name, chart in results.requests.items() if name != "paper"
    }
    own = [charts.plot(name, Chart.checked(chart), results) for name, chart in asked.items()]
    if findings.plots:
        return [*own, *findings.plots]
    styles = label_styles(results.conditions)
    own += sweeps.plots(results)
    first = [overview.plot(results, styles)] if overview.fits(results) or not own else []
    return [*first, *own, *curves.plots(results, styles)]


def save_plot(plot: Plot, folder: Path) -> dict[str, Any]:
    (folder := folder / FIGURES).mkdir(exist_ok=True)
    for kind in ("png", "pdf"):
        with replacing(folder / f"{plot.name}.{kind}") as partial:
            plot.figure.savefig(partial, format=kind)
        plot.figure.set_layout_engine("none")  # the layout is settled, and finding it again is slow
    image = base64.b64encode((folder / f"{plot.name}.png").read_bytes()).decode()
    return {
        "name": plot.name,
        "title": plot.title,
        "caption": plot.caption,
        "image": image,
        "inches": plot.figure.get_figwidth(),
    }


def _versions(results: Results) -> list[str]:
    used = {pair for _, run in results.runs for pair in run.versions.items()}
    return [f"{package} {version}" for package, version in sorted(used)]


@cache
def template(name: str) -> jinja2.Template:
    loader = jinja2.PackageLoader("ctrl_lab.report", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.globals.update(
        interval=interval,
        cells=cells,
        MEASURES=MEASURES,
        QUESTIONS=QUESTIONS,
        mastery=mastery,
        speed_heading=overview.speed_heading,
    )
    return environment.get_template(name)
