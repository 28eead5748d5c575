"""Calling the suite as its users do, with its output kept out of the table."""

import io
import subprocess
import sys
from contextlib import redirect_stderr
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ctrl_lab
from benchmarks.peers.install import ROOT
from benchmarks.timing import SEED, seconds

SOCIAL, ONE_TWO_AX = "SocialHierarchy-blocked-v0", "OneTwoAX-interleaved-v0"
TRIALS, PROBES = 16_384, 32  # the defaults on these tasks


def run(out: str | Path, **keys: Any) -> None:
    """`ctrl_lab.run` in this process. By default, `pfc` on SocialHierarchy."""
    with redirect_stderr(io.StringIO()):
        usual: dict[str, Any] = {"env": SOCIAL, "agent": "pfc", "first_seed": SEED, "jobs": 1}
        ctrl_lab.run(out=out, **usual | keys)


def run_seconds(**keys: Any) -> float:
    with TemporaryDirectory() as out:
        return seconds(lambda: run(out, **keys))


def run_command(out: str, **keys: object) -> list[str]:
    """The same through `train.py`, for `python`."""
    flags = {"env": SOCIAL, "agent": "pfc", "first-seed": SEED, "out": out} | keys
    return ["train.py", "run", *(f"--{key}={value}" for key, value in flags.items())]


def python(*arguments: str, env: dict[str, str] | None = None) -> str:
    """What a new interpreter prints."""
    done = subprocess.run([sys.executable, *arguments], cwd=ROOT, env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"python {' '.join(arguments)} failed:\n{done.stderr}")
    return done.stdout
