"""What a command prints when it has finished."""

from typing import Any

import pandas as pd

import ctrl_envs
from ctrl_lab.analysis.measures import MEASURES
from ctrl_lab.analysis.results import Results
from ctrl_lab.papers.findings import no_verdict
from ctrl_lab.report import cells
from ctrl_lab.terminal.printing import console, print_table

MAX_ROWS = 60


def closing_table(results: Results) -> None:
    claims = results.folder / "claims.csv"
    if "paper" in results.requests and claims.exists():
        rows = [
            (
                row.claim,
                cells.number(row.measured),
                row.threshold,
                {True: "yes", False: "NO"}.get(row.holds, "no verdict"),
            )
            for row in pd.read_csv(claims).itertuples()
        ]
        print_table("Claims", ["Claim", "Measured", "Threshold", "Holds"], rows)
    else:
        _print_leaderboard(results.leaderboard)
        _print_curricula(results)
    for warning in filter(None, [no_verdict(results), *results.warnings[:MAX_ROWS]]):
        console().print(f"Warning: {warning}", soft_wrap=True)
    console().print(f"Report: {(results.folder / 'report.html').resolve()}", soft_wrap=True)


def print_fits(fits: Any) -> None:
    rows = [
        (row.agent, f"{row.held_out_loss:.3f}", cells.span(row.low, row.high), f"{row.best_for:.0%}")
        for row in fits.models.itertuples()
    ]
    print_table("Nats a held-out choice, lowest first", ["Agent", "Mean", "Interval", "Best for"], rows)
    console().print(f"Report: {(fits.folder / 'report.html').resolve()}", soft_wrap=True)


def print_comparison(table: pd.DataFrame) -> None:
    for measure, part in table.groupby("measure", sort=False):
        rows = [(row.env, *cells.comparison(row), row.verdict) for row in part.itertuples()]
        names = part["agent"].iloc[0], part["other_agent"].iloc[0]
        headings = ["Environment", *names, cells.contrast(measure), "Interval", "Verdict"]
        print_table(cells.heading(measure), headings, rows)


def _print_curricula(results: Results) -> None:
    """The leaderboards are enough for the few curricula that have ids of their own."""
    table, records = results.curricula, results.records
    notable = [key for key, one in records.items() if one.has_tuned_options or one.env not in ctrl_envs.ids()]
    chosen = table["condition"].isin(notable) | (table["rank"] > 3)
    table = table[table["ranking"].isin(table.loc[chosen, "ranking"])].head(MAX_ROWS)
    for _, part in table.groupby("ranking"):
        rows = [
            (
                row.env_label,
                cells.number(row.trials_to_mastery, "trials_to_mastery"),
                *cells.against_interleaving(row),
            )
            for row in part.itertuples()
        ]
        headings = ["Curriculum", "Trials to mastery", "Over interleaving", "Interval", "Verdict"]
        print_table(f"Curricula for {part['label'].iloc[0]}, fastest first", headings, rows)


def _print_leaderboard(board: Any) -> None:
    measures = ["balanced_accuracy", "trials_to_mastery", "forgetting", "seconds"]
    for env, conditions in board.head(MAX_ROWS).groupby("env_label", sort=False):
        rows = [
            (
                row["label"] + (f"\n  ({row['note']})" if row["note"] else ""),
                row["given"],
                f"{row['seeds']}" + (f" ({row['failed']} failed)" if row["failed"] else ""),
                *(cells.number(row[name], name) for name in measures),
            )
            for row in conditions.to_dict("records")
        ]
        print_table(env, ["Agent", "Given", "Seeds", *(MEASURES[name].label for name in measures)], rows)
    if len(board) > MAX_ROWS:
        console().print(f"These are {MAX_ROWS} of {len(board)} conditions. leaderboard.csv has them all.")
