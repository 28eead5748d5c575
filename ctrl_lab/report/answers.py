"""What the table of comparisons supports, as a few sentences."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from ctrl_lab.analysis.comparisons import SPEED
from ctrl_lab.report import cells


class Question(NamedTuple):
    title: str
    first: str
    second: str
    """What the two sides are called."""
    note: str


QUESTIONS = {
    "reward": Question(
        "RL against supervised",
        "Reward",
        "Targets",
        "Each RL agent is set against the supervised agent with the same kind of network.",
    ),
    "gating": Question(
        "Gated against plain",
        "Gating",
        "No gating",
        "Each gated agent is set against its twin without gates. Where stimuli come one at a time, as in "
        "1-2-AX, the gated agent also has a built-in memory that its twin lacks.",
    ),
    "blocking advantage": Question(
        "Blocked against interleaved",
        "Blocking",
        "Interleaving",
        "Each agent is set against itself under the other curriculum.",
    ),
}
EFFECTS = {
    SPEED: {"higher": "took more trials to mastery", "lower": "took fewer trials to mastery"},
    "forgetting": {"higher": "raised forgetting", "lower": "lowered forgetting"},
    "balanced_accuracy": {"higher": "raised the final accuracy", "lower": "lowered the final accuracy"},
    "area_under_curve": {"higher": "raised the learning curve", "lower": "lowered the learning curve"},
}


def answers(comparisons: pd.DataFrame) -> Iterator[tuple[str, list[str]]]:
    """For each question that the folder has pairs for, its title and its sentences."""
    for kind, question in QUESTIONS.items():
        if (rows := comparisons[comparisons["comparison"] == kind]).empty:
            continue
        clear = rows[rows["verdict"].isin(["higher", "lower"])].groupby(["measure", "verdict"], sort=False)
        counts = rows["measure"].value_counts()
        sentences = [
            f"{question.first} {EFFECTS[measure][verdict]} in {len(own)} of {counts[measure]} comparisons. "
            + _example(own)
            for (measure, verdict), own in sorted(clear, key=lambda group: -len(group[1]))
        ]
        lacking = rows.loc[rows["verdict"].str.startswith("no verdict"), "verdict"]
        if len(lacking):
            needs = lacking.iloc[0].replace(": needs", ", which needs")
            sentences.append(f"{len(lacking)} of {len(rows)} comparisons have {needs}.")
        yield question.title, sentences or [f"None of {len(rows)} comparisons shows a clear difference."]


def _example(clear: pd.DataFrame) -> str:
    """The middle one, as the largest would flatter the finding. A bound is used only if all are bounds."""
    exact = clear[(clear["measure"] != SPEED) | (clear["unmastered"] + clear["other_unmastered"] == 0)]
    rows = (exact if len(exact) else clear).sort_values("difference", key=abs)
    row: Any = list(rows.itertuples())[(len(rows) - 1) // 2]
    first, second, contrast, span = cells.comparison(row)
    who = row.agent if row.agent == row.other_agent else f"{row.agent} against {row.other_agent}"
    where = row.env.replace("-v0", "") if row.env == row.other_env else row.env.partition("-")[0]
    opening = "For example," if len(clear) > 1 else "That is"
    size = f"a {cells.contrast(row.measure).lower()} of {contrast} ({span})"
    return f"{opening} {who} on {where}: {first} against {second}, {size}."
