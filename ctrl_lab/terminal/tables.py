"""What a command prints when it has finished."""

from typing import Any

import numpy as np
import pandas as pd

import ctrl_envs
from ctrl_lab.analysis.leaderboard import mastery
from ctrl_lab.analysis.results import Results
from ctrl_lab.papers.findings import no_verdict
from ctrl_lab.report import cells
from ctrl_lab.report.overview import by_family, marked_rows, speed_heading
from ctrl_lab.terminal.printing import console, print_table

MAX_ROWS, MAX_COLUMNS, MAX_WARNINGS = 16, 5, 2  # for one screen


def closing_table(results: Results) -> None:
    claims, board = results.folder / "claims.csv", results.leaderboard
    if "paper" in results.requests and claims.exists():
        _print_claims(pd.read_csv(claims))
    elif len(curricula := _notable_curricula(results)):
        _print_curricula(curricula)
    elif board["env_label"].nunique() == 1:
        _print_leaderboard(board)
    elif len(board):
        _print_overview(board, results.conditions)
    warnings = list(filter(None, [no_verdict(results), *results.warnings]))
    for warning in warnings[:MAX_WARNINGS]:
        console().print(f"Warning: {warning}")
    if len(warnings) > MAX_WARNINGS:
        console().print(f"The report has all {len(warnings)} warnings.")
    console().print(f"Report: {results.folder / 'report.html'}", soft_wrap=True)


def print_fits(fits: Any) -> None:
    rows: list[tuple[str, ...]] = [
        (row.agent, f"{row.held_out_loss:.3f}", cells.span(row.low, row.high), f"{row.best_for:.0%}")
        for row in fits.models.itertuples()
    ]
    headings = ["Agent", "Mean", "Interval", "Best for"]
    if (joint := fits.models.get("held_out_joint_loss")) is not None:
        headings.append("With its time")
        rows = [(*row, cells.number(loss)) for row, loss in zip(rows, joint, strict=True)]
    console().print(fits.verdict)
    print_table("Nats a held-out choice, lowest first", headings, rows)
    for note in fits.notes:
        console().print(note)
    console().print(f"Report: {fits.folder / 'report.html'}", soft_wrap=True)


def print_comparison(table: pd.DataFrame) -> None:
    for measure, part in table.groupby("measure", sort=False):
        rows = [(row.env, *cells.comparison(row), row.verdict) for row in part.itertuples()]
        names = part["agent"].iloc[0], part["other_agent"].iloc[0]
        headings = ["Environment", *names, cells.contrast(measure), "Interval", "Verdict"]
        print_table(cells.heading(measure), headings, rows)


def _print_claims(claims: pd.DataFrame) -> None:
    """Those that fail, since a paper has more claims than a screen has room for."""
    if claims["holds"].isna().any():
        return
    console().print(f"{claims['holds'].sum()} of {len(claims)} claims hold.")
    if rows := [
        (row.claim, cells.number(row.measured), row.threshold) for row in claims.itertuples() if not row.holds
    ]:
        print_table("Claims that do not hold", ["Claim", "Measured", "Threshold"], rows)


def _notable_curricula(results: Results) -> pd.DataFrame:
    """The overview is enough for the few curricula that have ids of their own."""
    table, records = results.curricula, results.records
    notable = [key for key, one in records.items() if one.has_tuned_options or one.env not in ctrl_envs.ids()]
    chosen = table["condition"].isin(notable) | (table["rank"] > 3)
    return table[table["ranking"].isin(table.loc[chosen, "ranking"])]


def _print_curricula(table: pd.DataFrame) -> None:
    """As many agents' rankings as there is room for. Each takes three more lines than it has rows."""
    rankings = [part for _, part in table.groupby("ranking")]
    shown = max(1, int((np.cumsum([len(part) + 3 for part in rankings]) <= MAX_ROWS + 3).sum()))
    for part in rankings[:shown]:
        rows = [
            (row.env_label, cells.number(trials, "trials_to_mastery"), *cells.against_interleaving(row))
            for row, trials in zip(part.itertuples(), mastery(part), strict=True)
        ]
        headings = ["Curriculum", speed_heading(table), "Over interleaving", "Interval", "Verdict"]
        _print_first(f"Curricula for {part['label'].iloc[0]}, fastest first", headings, rows)
    if shown < len(rankings):
        console().print(f"The report has all {len(rankings)} rankings.")


def _print_leaderboard(board: pd.DataFrame) -> None:
    last = "trials_to_recover" if board["trials_to_recover"].notna().any() else "forgetting"
    rows = [
        (
            row.label + ("*" if marked else ""),
            row.seeds,
            cells.number(trials, "trials_to_mastery"),
            cells.number(row.balanced_accuracy),
            cells.number(getattr(row, last), last),
        )
        for row, trials, marked in zip(board.itertuples(), mastery(board), marked_rows(board), strict=True)
    ]
    headings = ["Agent", "Seeds", speed_heading(board), "Balanced accuracy", cells.heading(last)]
    _print_first(board["env_label"].iloc[0], headings, rows)
    _explain_marks(board)


def _print_overview(board: pd.DataFrame, conditions: pd.DataFrame) -> None:
    """The report's first picture, as text."""
    speeds = mastery(board).mask(board["family"] == "reference", np.inf)
    shown = {
        (row.label, row.env_label): cells.outcome(trials, row.balanced_accuracy) + ("*" if marked else "")
        for row, trials, marked in zip(board.itertuples(), speeds, marked_rows(board), strict=True)
    }
    envs = conditions["env_label"].unique()
    rows = [
        (label, *(shown.get((label, env), "") for env in envs[:MAX_COLUMNS]))
        for label in by_family(conditions)["label"]
    ]
    headings = [env.replace("-v0", "").replace("-", "\n", 1) for env in envs[:MAX_COLUMNS]]
    title = "Final balanced accuracy"
    if np.isfinite(speeds).any():
        title = f"{speed_heading(board)}, or else the final balanced accuracy"
    _print_first(title, ["Agent", *headings], rows)
    if len(envs) > MAX_COLUMNS:
        console().print(f"These are the first {MAX_COLUMNS} of {len(envs)} environments.")
    _explain_marks(board)


def _print_first(title: str, headings: list[str], rows: list[Any]) -> None:
    print_table(title, headings, rows[:MAX_ROWS])
    if len(rows) > MAX_ROWS:
        console().print(f"These are the first {MAX_ROWS} of {len(rows)} rows.")


def _explain_marks(board: pd.DataFrame) -> None:
    if marked_rows(board).any():
        console().print("* Some runs failed, or ended before the last phase.")
