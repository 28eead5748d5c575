"""A folder's main findings, in sentences whose numbers are those of the leaderboard and the first picture."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctrl_lab.analysis.comparisons import SPEEDS
from ctrl_lab.analysis.leaderboard import mastery
from ctrl_lab.analysis.measures import MASTERY, MASTERY_OF_EACH
from ctrl_lab.analysis.results import Results
from ctrl_lab.report import cells

MOST_FINDINGS, MOST_NAMES = 5, 4


class Question(NamedTuple):
    title: str
    first: str
    second: str
    """What the two sides are called."""
    note: str
    subject: str
    """How a finding begins."""


QUESTIONS = {
    "gating": Question(
        "Gated against plain",
        "Gating",
        "No gating",
        "Each gated agent is set against its twin without gates. Where stimuli come one at a time, as in "
        "1-2-AX, the gated agent also has a built-in memory that its twin lacks.",
        "Gates",
    ),
    "blocking advantage": Question(
        "Blocked against interleaved",
        "Blocking",
        "Interleaving",
        "Each agent is set against itself under the other curriculum.",
        "Blocked training",
    ),
    "reward": Question(
        "RL against supervised",
        "Reward",
        "Targets",
        "Each RL agent is set against the supervised agent with the same kind of network.",
        "Reward in place of targets",
    ),
}
EFFECTS = {
    "forgetting": {"higher": "raised forgetting", "lower": "lowered forgetting"},
    **{speed: {"higher": "delayed mastery", "lower": "brought mastery sooner"} for speed in SPEEDS},
    "area_under_curve": {
        "higher": "raised the accuracy during training",
        "lower": "lowered the accuracy during training",
    },
    "balanced_accuracy": {"higher": "raised the final accuracy", "lower": "lowered the final accuracy"},
}


def answers(results: Results) -> list[str]:
    """Who learned, then the clear differences, then where learning failed, then what showed no difference."""
    board = results.leaderboard.query("seeds > 0").set_index("condition").rename_axis(None)
    if (board["family"] == "reference").all():
        return []
    possible = [results.records[key].ideal_accuracy >= MASTERY for key in board.index]
    shares_id = board.groupby("env")["env_label"].transform("nunique") > 1
    places = board["env_label"].where(shares_id, board["env"]).str.replace("-v0", "")
    board = board.assign(trials=mastery(board)[possible], place=places)
    learners = board[board["family"] != "reference"]
    effects, open_questions = [], []
    for kind, question in QUESTIONS.items():
        rows = results.comparisons[results.comparisons["comparison"] == kind]
        if rows["verdict"].isin(["higher", "lower"]).any():
            effects.append(_effect(question, rows, board))
        elif count := (rows["verdict"] == "no clear difference").sum():
            open_questions.append(f"{question.subject} made no clear difference in {_all(count, count)}.")
    findings = [
        _who_learned(learners),
        *(sentence for _, sentence in sorted(effects, key=lambda effect: -effect[0])),
        *_too_few_seeds(results.comparisons),
        *_who_fell_short(learners, results.types),
        *open_questions,
    ]
    return findings[:MOST_FINDINGS]


def _who_learned(learners: pd.DataFrame) -> str:
    mastered = learners[np.isfinite(learners["trials"])]
    if mastered.empty:
        best: Any = learners.loc[learners["balanced_accuracy"].idxmax()]
        opening = "No agent reached mastery. " if learners["trials"].notna().any() else ""
        score = f"{best.balanced_accuracy:.2f}"
        return f"{opening}The highest final accuracy was {score}, for {best.label} on {best.place}."
    if learners["place"].nunique() == 1:
        first, *others = mastered.itertuples()
        rest = [f"{row.label} in {cells.trials(row.trials)}" for row in others]
        return f"{_listed([f'{first.label} mastered {first.place} in {_median(first)}', *rest])}."
    counts = mastered["label"].value_counts(sort=False)
    leaders, total = counts.index[counts == counts.max()], learners["place"].nunique()
    if counts.max() < total:
        return f"{_listed(list(leaders))} mastered the most environments: {counts.max()} of {total}."
    return f"{_listed(list(leaders))} mastered {'both' if total == 2 else f'all {total}'} environments."


def _effect(question: Question, rows: pd.DataFrame, board: pd.DataFrame) -> tuple[float, str]:
    """The most consistent effect, with the share of its comparisons that show it."""

    def showing(measure: str, verdict: str) -> pd.DataFrame:
        return rows[(rows["measure"] == measure) & (rows["verdict"] == verdict)]

    totals = rows["measure"].value_counts()
    shares = {
        (measure, verdict): len(showing(measure, verdict)) / totals.get(measure, 1)
        for measure in EFFECTS
        for verdict in EFFECTS[measure]
    }
    measure, verdict = max(shares, key=shares.__getitem__)
    clear = showing(measure, verdict).sort_values("difference", key=abs)
    sentence = (
        f"{question.subject} clearly {EFFECTS[measure][verdict]} in {_all(len(clear), totals[measure])}"
    )
    if opposite := len(showing(measure, "lower" if verdict == "higher" else "higher")):
        sentence += f", and did the opposite in {opposite}"
    middle = clear.iloc[(len(clear) - 1) // 2]  # the largest would flatter the finding
    example = _example(measure, board.loc[middle["condition"]], board.loc[middle["other_condition"]])
    opening = "For example" if len(clear) > 1 else "That is"
    return shares[measure, verdict], f"{sentence}. {opening}, {example}."


def _example(measure: str, first: Any, second: Any) -> str:
    if measure == "forgetting":
        one = f"lost {cells.share(first.forgetting)} of its accuracy on earlier contexts"
        other = f"lost {cells.share(second.forgetting)}"
    elif measure == "balanced_accuracy":
        one, other = (f"ended at an accuracy of {row.balanced_accuracy:.2f}" for row in (first, second))
    elif measure == "area_under_curve":
        one, other = (f"averaged {row.area_under_curve:.2f}" for row in (first, second))
    else:
        one, other = _outcome(first), _outcome(second)
    if first.place == second.place:
        return f"on {first.place}, {first.label} {one}, while {second.label} {other}"
    return f"{first.label} {one} on {first.place}, while on {second.place} it {other}"


def _outcome(row: Any) -> str:
    if np.isfinite(row.trials):
        return f"needed {_median(row)}"
    return f"fell short of mastery at an accuracy of {row.balanced_accuracy:.2f}"


def _too_few_seeds(comparisons: pd.DataFrame) -> Iterator[str]:
    if len(lacking := comparisons.loc[comparisons["verdict"].str.startswith("no verdict"), "verdict"]):
        needs = lacking.iloc[0].removeprefix("no verdict: ")
        yield f"There is no verdict in {_all(len(lacking), len(comparisons))}, because a verdict {needs}."


def _who_fell_short(learners: pd.DataFrame, types: pd.DataFrame) -> Iterator[str]:
    short = learners[np.isinf(learners["trials"])]
    never = [label for label, own in learners.groupby("label", sort=False) if np.isinf(own["trials"]).all()]
    if never and len(short) < len(learners):
        where = "" if learners["place"].nunique() == 1 else " in any environment"
        yield f"{_listed(never)} did not reach mastery{where}."
    means = types[types["condition"].isin(short.index)].groupby(["condition", "type"])["accuracy"].mean()
    if len(failing := means[means < MASTERY_OF_EACH]):
        best = short.loc[failing.index.unique("condition"), "balanced_accuracy"].idxmax()
        row: Any = short.loc[best]
        yield (
            f"On {row.place}, {row.label} fell short of mastery with an overall accuracy of "
            f"{row.balanced_accuracy:.2f}. It scored {failing[best].min():.2f} on trials of the type "
            f"“{failing[best].idxmin()}”."
        )


def _median(row: Any) -> str:
    return f"{'a median of ' if row.seeds > 1 else ''}{cells.trials(row.trials)} trials"


def _all(count: int, total: int) -> str:
    if count < total:
        return f"{count} of {total} comparisons"
    return {1: "the one comparison", 2: "both comparisons"}.get(total, f"all {total} comparisons")


def _listed(names: Sequence[str]) -> str:
    if len(names) > MOST_NAMES:
        names = [*names[: MOST_NAMES - 1], f"{len(names) - MOST_NAMES + 1} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
