"""winners.toml and search.csv. A search replaces only what an earlier one said on the same question."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import tomli_w

from agents.registry import name_of
from ctrl_envs.checks import located
from ctrl_envs.files import read_toml
from ctrl_lab.analysis.labels import column_of
from ctrl_lab.planning.experiment import Experiment, listed
from ctrl_lab.planning.modules import digest
from ctrl_lab.storage.folder import Folder, write_bytes, write_csv
from ctrl_lab.tuning.study import Study, winner


def as_toml(winners: list[Experiment]) -> str:
    return tomli_w.dumps({"grid": [one.model_dump(exclude_defaults=True) | _agents(one) for one in winners]})


def _agents(winner: Experiment) -> dict[str, list[str]]:
    return {"agent": [name_of(one) if isinstance(one, type) else one for one in winner.agent]}


def record_winners(winners: list[Experiment], folder: Folder) -> None:
    path, replaced = folder.path / "winners.toml", set(map(_question, winners))
    with folder.lock(), located(path):
        common = read_toml(path) if path.exists() else {}
        grids = listed(common.pop("grid", []))
        earlier = [Experiment.checked(common | grid) for grid in grids]
        write_bytes(
            path, as_toml([*(one for one in earlier if _question(one) not in replaced), *winners]).encode()
        )


def record_search(studies: list[Study], out: Path) -> None:
    path, table = out / "search.csv", pd.DataFrame([row for study in studies for row in _rows(study)])
    with Folder(out).lock(), located(path):
        earlier = pd.read_csv(path, dtype={"search": str}) if path.exists() else table
        if "search" not in earlier:
            raise ValueError("it has no column search. Move it away, and run the command again.")
        kept = earlier[~earlier["search"].isin(table["search"])]
        write_csv(pd.concat([kept, table]) if len(kept) else table, path)


def _question(winner: Experiment) -> str:
    """A digest of all that a search was asked."""
    asked = winner.model_dump(exclude={"seeds", "first_seed", "search_runs"}) | _agents(winner)
    asked["set"] = {name: value for name, value in winner.set.items() if name not in winner.tuned}
    return digest(json.dumps(asked, sort_keys=True).encode())


def _rows(study: Study) -> Iterator[dict[str, Any]]:
    best = study.best
    search = _question(winner(study.cell, best.values))
    for candidate in study.candidates.values():
        record = candidate.condition.record
        values = {column_of(name, record.settings): record.values[name] for name in record.given}
        values = {name: str(v) if isinstance(v, list | dict) else v for name, v in values.items()}
        for seed, scores in candidate.scores.items():
            outcome = dict(zip((study.measure, "area_under_curve"), scores or (None, None), strict=True))
            about = {"env": record.env, "agent": record.agent, "seed": seed, "chosen": candidate is best}
            yield about | {"failed": scores is None} | outcome | values | {"search": search}
