"""Rows as text."""

import math
import os
import platform
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from benchmarks.rows import Row

HEADINGS = ("Path", "Ours", "Beside", "Its figure", "Ratio", "Target", "Verdict")
VECTORS = {"avx512f": "AVX-512", "avx2": "AVX2", "asimd": "NEON"}
SCALES = {"s": 1.0, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}


def line(row: Row) -> str:
    path, ours, against, theirs, ratio, target, verdict = _cells(row)
    parts = f"{path}: {ours}", theirs and f"{against}: {theirs}", ratio, target and f"target {target}"
    return f"{verdict:8}{'; '.join(filter(None, parts))}"


def markdown(rows: Sequence[Row]) -> str:
    lines = [HEADINGS, ("---",) * len(HEADINGS), *map(_cells, rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def hardware() -> str:
    about = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", about.read_text()) if about.exists() else None
    flags = about.read_text().split() if about.exists() else []
    vectors = next((name for flag, name in VECTORS.items() if flag in flags), "unknown vector instructions")
    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "torch", "gymnasium"))
    return (
        f"{model[1] if model else platform.machine()} with {vectors}, "
        f"{os.cpu_count()} cores, {platform.system()}, "
        f"Python {platform.python_version()}, {packages}. Times are CPU time on one thread, unless marked."
    )


def _cells(row: Row) -> tuple[str, ...]:
    target = f"≥ {row.faster:g}×" if row.faster else f"≤ {row.within:g}×" if row.within else ""
    ours, theirs = (_figure(cost, row.unit) for cost in (row.ours, row.theirs))
    return row.path, ours, row.against, theirs, _ratio(row), target, row.verdict


def _ratio(row: Row) -> str:
    if not row.speedup > 0:
        return ""
    if row.faster or (row.speedup > 1 and not row.within):
        return f"{_number(row.speedup)}× as fast"
    return f"{_number(1 / row.speedup)}× as {'much' if row.unit == 'bytes' else 'long'}"


def _figure(cost: float | None, unit: str) -> str:
    if cost is None:
        return ""
    if not math.isfinite(cost):
        return "never" if cost > 0 else "not measured"
    if unit == "bytes":
        return f"{_number(cost / 1e6)} MB"
    name = next((name for name, scale in SCALES.items() if cost >= scale), "ns")
    return f"{_number(cost / SCALES[name])} {name} {unit}".strip()


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
