"""Names that tell a folder's conditions apart. Conditions are ranked together only under one `env_label`."""

import json
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from itertools import groupby
from typing import Any

import pandas as pd

from agents.registry import AGENTS
from ctrl_lab.analysis.measures import CONDITION_COLUMNS, MEASURES, OTHER_COLUMNS
from ctrl_lab.storage.records import ENV, ConditionRecord

Records = Mapping[str, ConditionRecord]
Facts = dict[str, dict[str, Any]]  # for each condition


def column_of(name: str, settings: Container[str]) -> str:
    """The column of a setting or of `env.NAME`, clear of the tables' own and of those settings."""
    if (bare := name.removeprefix(ENV)) != name and bare in settings:
        return f"env_{bare}"
    return f"setting_{bare}" if bare in MEASURES or bare in OTHER_COLUMNS else bare


def setting_names(records: Iterable[ConditionRecord]) -> set[str]:
    return {*record.settings for record in records}


def label_table(records: Records) -> pd.DataFrame:
    """One row a condition, with a column for each setting that was given or that differs within an agent."""
    versions, asked = _code_versions(records), {key: c.before_search for key, c in records.items()}
    ranking = {
        key: c.options
        | {"test_order": c.test_order, "budget": c.trials, "probes": c.probes}
        | {"stop_at_criterion": c.stop_at_criterion, "code_version": versions[key]}
        for key, c in asked.items()
    }
    envs = {key: f"{c.env} (tuned)" if c.has_tuned_options else c.env for key, c in records.items()}
    hidden = {
        key: [c.task, c.has_tuned_options or c.phases, c.repeat, c.wrappers] for key, c in records.items()
    }
    changed = {
        key: {n.removeprefix(ENV) for n in c.off_default if n.startswith(ENV)} for key, c in asked.items()
    }
    differing = _differing(envs, ranking)
    env_labels = _labels(envs, ranking, hidden, {key: differing[envs[key]] | changed[key] for key in records})
    labels, settings = _agent_labels(records, env_labels), setting_names(records.values())
    by_agent = _differing(
        {k: c.agent for k, c in records.items()}, {k: c.settings for k, c in records.items()}
    )
    by_env = _differing({k: c.env for k, c in records.items()}, {k: c.options for k, c in records.items()})
    shown = {*c.given for c in records.values()}.union(*by_agent.values())
    shown |= {ENV + name for names in by_env.values() for name in names}
    rows = {}
    for key, c in sorted(records.items(), key=lambda item: _order(item[1])):
        fixed = c.env, c.agent, key, env_labels[key], labels[key], c.family, schedule(c), c.trials, c.role
        values = {column_of(name, settings): _scalar(v) for name, v in c.values.items() if name in shown}
        rows[key] = dict(zip(CONDITION_COLUMNS, fixed, strict=True)) | values
    table = pd.DataFrame(rows.values(), index=list(rows)) if rows else pd.DataFrame(columns=CONDITION_COLUMNS)
    # What is left differs in its role, or in code that one command gave under one name.
    turns = (table.groupby(["env_label", "label"]).cumcount() + 1).map("(version {})".format).astype(str)
    twins = table.duplicated(["env_label", "label"], keep=False)
    table.loc[twins, "label"] += " " + table["role"].where(table["role"] != "", turns)[twins]
    return table


def _agent_labels(records: Records, env_labels: dict[str, str]) -> dict[str, str]:
    """A user's name stands for all the settings that its conditions share in one environment."""
    asked = {key: c.before_search for key, c in records.items() if not c.name}
    searches = {key: _search(c) for key, c in records.items() if c.settings}
    marks = {} if len(set(searches.values())) == 1 else searches
    if len(set(marks.values()) - {""}) == 1:
        marks = {key: mark and " (tuned)" for key, mark in marks.items()}
    names = {key: c.agent.removeprefix("__main__:") + marks.get(key, "") for key, c in asked.items()}
    settings = {key: c.before_search.settings for key, c in records.items()}
    differing = _differing(names, settings)
    shown = {
        key: differing[names[key]].intersection(c.given).union(c.off_default) for key, c in asked.items()
    }
    labels = _labels(names, settings, settings, shown)
    groups = {key: f"{c.name} in {env_labels[key]}" for key, c in records.items() if c.name}
    differing = _differing(groups, settings)
    return labels | {key: _with(records[key].name, settings[key], differing[g]) for key, g in groups.items()}


def _search(record: ConditionRecord) -> str:
    """How an agent's settings were chosen. Labels say so wherever a folder's agents differ in that."""
    if not record.settings.keys() & record.tuned:
        return ""
    return f" (tuned in {record.search_runs} runs)" if record.search_runs else " (tuned)"


def same_code(first: Mapping[str, str], second: Mapping[str, str]) -> bool:
    """Whether two conditions' sources agree in every module that both have."""
    return all(first[name] == second[name] for name in first.keys() & second.keys() if ":" not in name)


def _code_versions(records: Records) -> dict[str, int]:
    """From 1, oldest first. A condition that fits several versions goes with the newest."""
    versions: list[dict[str, str]] = []
    ages = {}
    for key, record in sorted(records.items(), key=lambda item: -item[1].requested):
        fitting = (age for age, version in enumerate(versions) if same_code(version, record.sources))
        if (age := next(fitting, len(versions))) == len(versions):
            versions.append({})
        versions[age] |= record.sources
        ages[key] = age
    return {key: len(versions) - age for key, age in ages.items()}


def phases_in_budget(record: ConditionRecord) -> int:
    """How many of the curriculum's phases a run can enter, at best."""
    return sum(start < record.trials for start in record.curriculum.earliest_starts)


def schedule(record: ConditionRecord) -> str:
    """`blocked` (one block for each context, all within the budget), `interleaved` or `other`."""
    phases, first = record.curriculum.phases, record.curriculum.phases[0]
    if any(phase.reverse or phase.validity < 1 for phase in phases):  # these differ in more than order
        return "other"
    blocks = [names for names, _ in groupby(tuple(phase.weights) for phase in phases)]
    one_each = sorted(blocks) == sorted((name,) for name in record.contexts) and not record.repeat
    if one_each and len({tuple(p.weights) for p in phases[: phases_in_budget(record)]}) == len(blocks) > 1:
        return "blocked"
    plain = len(phases) == 1 and record.phases[0].options.keys() <= {"contexts", "variant", "trials"}
    equal = len(first.weights) == len(record.contexts) and len(set(first.weights.values())) == 1
    return "interleaved" if plain and equal else "other"


def _differing(names: dict[str, str], facts: Facts) -> dict[str, set[str]]:
    """For each name, the facts on which its conditions differ."""
    values: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for key, name in names.items():
        for fact, value in facts[key].items():
            values[name][fact].add(repr(value))
    return {name: {fact for fact, seen in values[name].items() if len(seen) > 1} for name in names.values()}


def _labels(
    names: dict[str, str], facts: Facts, hidden: Mapping[str, Any], shown: dict[str, set[str]]
) -> dict[str, str]:
    """Each name with the facts that are to be shown. A version tells `hidden` ones apart."""
    labels, versions = {}, defaultdict[str, dict[str, int]](dict)
    for key, name in names.items():
        label = _with(name, facts[key], shown[key])
        labels[key] = label, versions[label].setdefault(repr(hidden[key]), len(versions[label]) + 1)
    return {
        key: f"{label} (version {n})" if len(versions[label]) > 1 else label
        for key, (label, n) in labels.items()
    }


def _with(name: str, facts: dict[str, Any], shown: set[str]) -> str:
    return " ".join([name, *(f"{fact}={_short(value)}" for fact, value in facts.items() if fact in shown)])


def _order(record: ConditionRecord) -> tuple[Any, ...]:
    facts = [*record.options.values(), *record.settings.values(), record.trials]
    numbers = [value for value in facts if isinstance(value, int | float)]
    return record.env, [*AGENTS, record.agent].index(record.agent), record.agent, numbers, repr(facts)


def _short(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(_scalar(value))


def _scalar(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
