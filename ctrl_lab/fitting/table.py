"""People's trials as a clean table. What could be read in two ways is refused."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from ctrl_envs import UNSCORED, Task
from ctrl_envs.checks import located, matching, one_of, whole_number
from ctrl_lab.fitting.cells import (
    MISSED,
    action_reader,
    action_spelling,
    as_text,
    label_reader,
    read_column,
    read_reward,
    read_seconds,
    yes_or_no_reader,
)

FEW_TRIALS = 20  # a pattern in no more than these may be chance
LONGEST_MEDIAN = 60  # seconds
COLUMNS = (
    *("trial", "target", "response", "context", "shown", "participant", "group", "block", "phase", "episode"),
    *("feedback", "endorsed", "reward", "rt", "held_out"),
)
OTHER_NAMES = {
    "participant": (
        "subject",
        "subject_id",
        "subjectid",
        "subj",
        "subj_idx",
        "participant_id",
        "participantid",
    ),
    "rt": ("reaction_time", "response_time"),
}
DEFAULTS = {"participant": "1", "group": "all", "feedback": "1", "phase": "0", "episode": "1"}


def known_columns(raw: pd.DataFrame, features: Sequence[str]) -> dict[str, Any]:
    """For each of our names, the user's."""
    found: dict[str, Any] = {}
    for ours in dict.fromkeys([*COLUMNS, *features]):
        theirs = [name for name in raw.columns if matching(name, [ours])]
        theirs = theirs or [name for name in raw.columns if matching(name, OTHER_NAMES.get(ours, ()))]
        if len(theirs) > 1:
            raise ValueError(f"there are two columns for {ours!r}: {theirs[0]!r} and {theirs[1]!r}.")
        if theirs:
            found[ours] = theirs[0]
    for name in ("trial", "target", "response", *([] if "shown" in found else features)):
        if name not in found:
            raise _no_column(name, raw)
    return found


def _no_column(name: str, raw: pd.DataFrame) -> ValueError:
    return ValueError(f"there is no column {name!r}. The columns are {', '.join(map(str, raw.columns))}.")


def read_table(raw: pd.DataFrame, task: Task, features: Sequence[str], no_key: Any = None) -> pd.DataFrame:
    """Contexts and actions become indices. The rows are in order of participant and trial.

    Its attribute `attrs["actions"]` has the actions as the data spell them.
    """
    table = pd.DataFrame(
        {ours: as_text(raw[theirs]) for ours, theirs in known_columns(raw, features).items()}
    )
    if (table := table[(table != "").any(axis=1)]).empty:
        raise ValueError("the table has no trials.")
    if "block" in table and "phase" not in table:
        table = table.assign(phase=table["block"])
    table = table.assign(**{name: value for name, value in DEFAULTS.items() if name not in table})
    table = table.assign(block=table.get("block", table["phase"]))
    labels = {name: label_reader(name) for name in ("participant", "group", "block", "phase", "episode")}
    table = _in_order(_read(table, labels | {"trial": lambda text: whole_number(text, "trial", 0)}))
    if "shown" not in table:
        table = _with_derived_columns(table, task, features)
    if "context" not in table and len(task.contexts) > 1:
        raise _no_column("context", raw)
    table = table.assign(context=table.get("context", task.contexts[0]))
    spelling = action_spelling(task, table)
    readers: dict[str, Callable[[str], Any]] = {
        "context": lambda text: list(task.contexts).index(one_of(text, task.contexts, "context")),
        **{name: yes_or_no_reader(name) for name in ("feedback", "held_out")},
        **{name: action_reader(name, task, spelling) for name in ("target", "response", "endorsed")},
        "reward": read_reward,
        "rt": read_seconds,
    }
    table = _with_withheld(_read(table, readers), task, no_key)
    table = _with_times(_with_endorsed(table, task), no_key)
    _check_feedback(table)
    firsts = table.groupby("participant")["group"].transform("first")
    if row := next(table[table["group"] != firsts].itertuples(), None):
        raise ValueError(f"row {row.Index}: participant {row.participant} is in two groups.")
    table.attrs["actions"] = spelling
    return table


def is_judged(table: pd.DataFrame) -> pd.Series:
    """Which trials have both a target and a response, and so are right or wrong."""
    return (table["target"] != UNSCORED) & (table["response"] != MISSED)


def _read(table: pd.DataFrame, readers: dict[str, Callable[[str], Any]]) -> pd.DataFrame:
    return table.assign(
        **{name: read_column(table[name], read) for name, read in readers.items() if name in table}
    )


def _in_order(table: pd.DataFrame) -> pd.DataFrame:
    """Where trial numbers start again, blocks go by their numbers.

    If they have names, or if phases or episodes divide them further, they go in the order of the rows.
    """
    keys = [table["participant"].factorize()[0], table["trial"]]
    if table.duplicated(["participant", "trial"]).any():
        parts = table.groupby(["participant", "phase", "block", "episode"], sort=False)
        numbers = pd.to_numeric(table["block"], errors="coerce")
        numbered = numbers.notna().all() and parts.ngroups == table.groupby(["participant", "block"]).ngroups
        keys.insert(1, numbers if numbered else parts.ngroup())
    order = pd.MultiIndex.from_arrays(keys)
    if row := next(table[order.duplicated()].itertuples(), None):
        raise ValueError(
            f"row {row.Index}: participant {row.participant} has trial {row.trial} twice. "
            "The columns participant and block tell people and blocks apart."
        )
    return table.iloc[order.argsort()]


def _with_derived_columns(table: pd.DataFrame, task: Task, features: Sequence[str]) -> pd.DataFrame:
    parts = []
    for name, own in table.groupby("participant", sort=False):
        with located(f"participant {name}"):
            parts.append(
                pd.DataFrame(task.derived_columns({key: own[key].tolist() for key in own}), own.index)
            )
    if "shown" not in (derived := pd.concat(parts)):
        return table.assign(**derived)
    return table.drop(columns=features).assign(**derived)  # the task may number its stimuli in another way


def _with_withheld(table: pd.DataFrame, task: Task, no_key: Any) -> pd.DataFrame:
    """In a go/no-go task, pressing nothing is an action."""
    empty, actions = table["response"] == MISSED, list(task.actions)
    if no_key is not None:
        numbered = str(no_key) not in actions and str(no_key) in map(str, range(len(actions)))
        action = int(no_key) if numbered else actions.index(one_of(no_key, actions, "action for no_key"))
        silent = empty.groupby(table["participant"]).transform("all")  # no responses at all
        return table.assign(response=table["response"].mask(empty & ~silent, action))
    for action, name in enumerate(actions if (~empty).sum() > FEW_TRIALS else ()):
        asked, pressed = table["target"] == action, table["response"] == action
        if (
            not pressed.any()
            and asked.sum() > FEW_TRIALS
            and empty[asked].mean() > empty[~asked].mean() + 0.25
        ):
            raise ValueError(
                f"nobody ever responds {name}, and many trials that call for it have no response. "
                f"If pressing no key means {name}, say so with --no-key {name}, or no_key={name!r} in Python."
            )
    return table


def _with_endorsed(table: pd.DataFrame, task: Task) -> pd.DataFrame:
    """The action that feedback said was correct. A column `reward` may show that it misled."""
    endorsed = table.get("endorsed", table["target"]).where(table["feedback"], UNSCORED)
    if "reward" in table:
        told = table["reward"].notna() & (table["response"] != MISSED) & table["feedback"]
        misled = told & ((table["response"] == endorsed) != (table["reward"] == 1))
        if "endorsed" in table or len(task.actions) != 2:
            if row := next(table[misled].itertuples(), None):
                raise ValueError(
                    f"row {row.Index}: the reward contradicts the response and its target. If feedback "
                    "misled, give the action that it called correct in a column endorsed."
                )
        else:
            misled &= endorsed != UNSCORED
            endorsed = endorsed.mask(misled, 1 - endorsed)
    return table.assign(endorsed=endorsed)


def _with_times(table: pd.DataFrame, no_key: Any) -> pd.DataFrame:
    """A withheld response has no time, and the other times alone would mislead a race."""
    if "rt" not in table or no_key is not None:
        return table.drop(columns="rt", errors="ignore")
    times = table["rt"].where(table["response"] != MISSED).astype(float)
    if row := next(table[times <= 0].itertuples(), None):
        raise ValueError(
            f"row {row.Index}: a response has an rt of {row.rt:g}. Leave it empty if it is unknown."
        )
    medians = times.groupby(table["participant"]).median()
    if (medians > LONGEST_MEDIAN).any():
        raise ValueError(
            f"rt must be in seconds, and participant {medians.idxmax()} has a median of {medians.max():g}. "
            "Divide milliseconds by 1000."
        )
    return table.assign(rt=times)


def _check_feedback(table: pd.DataFrame) -> None:
    judged = table[is_judged(table)]
    right, given = judged["target"] == judged["response"], judged["feedback"]
    if len(right) > FEW_TRIALS and given[right].mean() > 0.9 and given[~right].mean() < 0.25:
        raise ValueError(
            "the column feedback is 1 just where the response is right. It has to say whether feedback was "
            "given at all, so rename or remove it."
        )
