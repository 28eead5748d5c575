"""Grouping runs into jobs."""

import math
from collections.abc import Hashable, Sequence
from functools import cache
from itertools import batched

from ctrl_lab.planning.conditions import Condition, Run
lazy from agents.supervised.stack import stack_key, stack_size

STACK_TEST_VALUES = 50_000_000  # each run of a stack keeps its test observations in memory


def make_jobs(runs: Sequence[Run], workers: int) -> list[list[Run]]:
    """Runs that can train together share a job, as many as train fastest."""

    @cache
    def stacking(condition: Condition) -> tuple[Hashable, int]:
        agent = condition.stacks and condition.agent(condition.env.make(), **condition.settings)
        if not agent or stack_key(agent) is None:
            return condition.key, 1
        key = stack_key(agent), tuple(condition.probe_trials), condition.stride
        task = condition.env.paradigm.task
        fitting = max(1, STACK_TEST_VALUES // (task.test_sequences * len(task.contexts) * agent.channels))
        return key, min(fitting, stack_size(agent))

    groups: dict[tuple[Hashable, int], list[Run]] = {}
    for run in runs:
        groups.setdefault(stacking(run.condition), []).append(run)
    jobs: list[list[Run]] = []
    for (_, size), group in groups.items():
        size = min(size, math.ceil(len(runs) / workers))
        jobs += map(list, batched(group, size, strict=False))
    return jobs
