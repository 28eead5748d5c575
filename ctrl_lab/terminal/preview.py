"""Looking at a curriculum before anything is trained."""

from dataclasses import replace
from typing import Any

import numpy as np

import ctrl_envs
from ctrl_envs import UNSCORED, Steps, Task
from ctrl_envs.batches import always_right
from ctrl_envs.checks import matching, whole_number
from ctrl_envs.curricula import LIBRARY
from ctrl_envs.paradigm import Paradigm
from ctrl_envs.stream import Stream
from ctrl_lab.planning.environments import EnvFactory
from ctrl_lab.terminal.printing import console, print_table

COLUMNS, MAX_LISTED, MAX_SAMPLED, SAMPLE_STEPS, MAX_TRIALS = 60, 30, 4, 8, 1_000_000
SHADES = " ▁▂▃▄▅▆▇█"


def find_paradigm(name: str, env: str | None, options: dict[str, Any]) -> tuple[str, Paradigm]:
    """A curriculum without an environment is shown on the first task that it fits."""
    if not (env or matching(name, LIBRARY) or name.lower().endswith((".toml", ".py"))):
        factories = [EnvFactory.find(name)]
    else:
        ids = [env] if env else [id for id in ctrl_envs.ids() if "-interleaved-" in id]
        factories = [EnvFactory.find(id, name) for id in ids]
    errors = []
    for factory in factories:
        try:
            return factory.name, replace(factory, given=options).paradigm
        except ValueError as error:
            errors.append(error)
    likeliest = max(errors, key=lambda error: "Did you mean" in str(error))
    if len(errors) == 1:
        raise likeliest
    raise ValueError(f"{likeliest} No other task fits; choose one with --env.")


def show(title: str, paradigm: Paradigm, seed: Any, trials: Any) -> None:
    task, phases, seed = paradigm.task, paradigm.curriculum.phases, seed or 0
    print_table(title, ["Phase", "Shows"], enumerate(phases[:MAX_LISTED], 1))
    out = console()
    if len(phases) > MAX_LISTED:
        out.print(f"... and {len(phases) - MAX_LISTED:,} more phases.")
    out.print("Then the phases repeat.\n" if paradigm.curriculum.repeat else "The last phase then goes on.\n")
    trials = whole_number(trials or _length(paradigm), "trials", 1, MAX_TRIALS)
    out.print(
        f"Share of each context over {trials:,} trials, for a learner that is always right:", style="bold"
    )
    out.print(_timeline(Stream(paradigm, seed), trials))
    for index in dict.fromkeys([*range(len(phases))[: MAX_SAMPLED - 1], len(phases) - 1]):
        alone = Paradigm(task, ctrl_envs.Curriculum([phases[index]]))
        steps = always_right(Stream(alone, seed), SAMPLE_STEPS)
        print_table(
            f"Sample steps of phase {index + 1}", ["Context", "Shown", "Correct"], _described(task, steps)
        )


def _timeline(stream: Stream, trials: int) -> str:
    contexts, columns = stream.task.contexts, min(COLUMNS, trials)
    shares, marks, last_phase = np.zeros((len(contexts), columns)), "", -1
    for column, count in enumerate(np.diff(np.linspace(0, trials, columns + 1).astype(int))):
        steps = always_right(stream, count)
        shares[:, column] = (
            np.bincount(steps.contexts[steps.targets != UNSCORED], minlength=len(contexts)) / count
        )
        phase = int(steps.phases[len(steps.phases) // 2])
        if phase != last_phase and len(marks) <= column:
            marks, last_phase = marks.ljust(column) + f"|{phase + 1}", phase
    bars = ["".join(SHADES[round(8 * share)] for share in row) for row in shares]
    lines = [("phase", marks), *zip(contexts, bars, strict=True), ("trial", f"0{trials:>{columns - 1},}")]
    width = max(len(name) for name, _ in lines)
    return "".join(f"{name:>{width}} {line}\n" for name, line in lines)


def _described(task: Task, steps: Steps) -> list[tuple[str, str, str]]:
    return [
        (
            task.contexts[context],
            task.describe(seen),
            "(not scored)" if target == UNSCORED else task.actions[target],
        )
        for seen, target, context in zip(*steps[:3], strict=True)
    ]


def _length(paradigm: Paradigm) -> int:
    """Enough trials to show every phase: twice, if they repeat."""
    phases, repeat = paradigm.curriculum.phases, paradigm.curriculum.repeat
    total = sum(phase.shortest or 0 for phase in phases)
    open_end = 0 if phases[-1].shortest else max(200, total // 3)
    return min(MAX_TRIALS, (2 * total if repeat else total) + open_end)
