"""A virtual environment for each peer, made once under .peers/."""

import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# NeuroGym asks for a numpy that has no build for Python 3.15, so each of its dependencies is named here.
NEEDS = "gymnasium==0.29.1 numpy==2.6.0 pydantic-settings loguru tqdm tomlkit matplotlib scipy natsort"
INSTALLS = {
    "neurogym": [NEEDS, "--no-deps neurogym==2.3.1"],
    "popgym": ["popgym==1.0.7 gymnasium==1.4.0 numpy==2.6.0"],
    "jax": ["jax==0.12.2 jaxlib==0.12.2 optax==0.2.9 numpy==2.6.0"],
    "annarchy": ["ANNarchy==5.0.4.1 nanobind==2.7.0 numpy==2.6.0"],
}
"""For each peer, the arguments of each call of pip."""
PYTHONS = {"annarchy": "python3.14"}  # it needs h5py, which has no build for 3.15


class PeerFailed(RuntimeError):
    pass


def interpreter(peer: str) -> Path:
    folder = ROOT / ".peers" / peer
    if not _installed(folder):
        raise PeerFailed(f"{peer} failed to install; see {folder / 'install.log'}")
    return folder / "bin" / "python"


@cache  # a failure is not tried again for every row
def _installed(folder: Path) -> bool:
    pins, ready = INSTALLS[folder.name], folder / "ready"
    stamp = " ".join([sys.version, *pins])
    if ready.exists() and ready.read_text() == stamp:
        return True
    print(f"Installing {' '.join(pins)}", file=sys.stderr)
    python = shutil.which(PYTHONS.get(folder.name, sys.executable))
    if not python:
        raise PeerFailed(f"{folder.name} needs {PYTHONS[folder.name]} on the PATH")
    subprocess.run([python, "-m", "venv", "--clear", folder], check=True)
    with (folder / "install.log").open("w") as log:
        for arguments in pins:
            command = [str(folder / "bin" / "python"), "-m", "pip", "install", *arguments.split()]
            if subprocess.run(command, stdout=log, stderr=log).returncode:
                return False
    ready.write_text(stamp)  # last, so that a half-made environment is made again
    return True
