"""Records of earlier formats, rewritten as today's when they are read."""

import zipfile
import zlib
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from ctrl_envs.task import DISTANCE
from ctrl_lab.storage.records import ENV, RUNNER, ConditionRecord


def condition(data: dict[str, Any]) -> dict[str, Any]:
    if data["format_version"] == 1:
        paradigm = data["protocol"]
        digests = [data["code"], *(part.get("code") for part in (paradigm["task"], *paradigm["phases"]))]
        # It recorded no modules. Every later run depends on the runner, so this sets its runs apart.
        code = {RUNNER: "format 1", ":code": " ".join(dict.fromkeys(filter(None, digests)))}
        notes, order = data["notes"], {"test_order": "training"}  # the only one that there was
        data = data | paradigm | notes | order | {"sources": code, "requested": data["created"]}
        data |= {"options": notes["options"] | order, "off_default": [*notes["given"], *order]}
    if data["format_version"] <= 2:  # options and settings were listed alike
        options, settings = data["options"], data["settings"]
        for field in ("given", "tuned"):
            names = data.get(field, [])
            data[field] = [*(n for n in names if n in settings), *(ENV + n for n in names if n in options)]
        data["off_default"] = [
            ENV + n if n in options else n.removeprefix("agent.") for n in data["off_default"]
        ]
    return data


def run(data: dict[str, Any], record: ConditionRecord) -> dict[str, Any]:
    if data["format_version"] == 1:  # its only types were distances, and it tested at fixed ends alone
        counts = np.reshape(data["counts"]["in-order"], (-1, len(record.contexts), len(record.actions), 2))
        by_distance, tested = enumerate(data["by_distance"] or []), data["probe_trials"]
        ends = takewhile(tested.__contains__, (start for _, start, _ in data["visits"][1:]))
        data["by_type"] = {f"{DISTANCE}{distance}": own for distance, own in by_distance if any(own)}
        data["after_phases"] = [counts[tested.index(end)] for end in ends]
    if data["format_version"] <= 2:
        data["type_counts"] = None
    return data


def checksum(data: dict[str, Any], path: Path, kind: str) -> int | None:
    """Of a run's trial log or saved agent. Format 1 kept none, so a file that looks whole is trusted."""
    if data["format_version"] > 1:
        return data["files"].get(kind)
    content = path.read_bytes()
    whole = content.count(b"\n") > data["trials"] if path.suffix == ".csv" else zipfile.is_zipfile(path)
    return zlib.crc32(content) if whole else None
