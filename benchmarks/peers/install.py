"""A virtual environment for each peer, made once under .peers/."""

import subprocess
import sys
import venv
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PINS = {
    "neurogym": ["neurogym==2.3.1", "gymnasium==0.29.1", "numpy==2.2.6"],
    "popgym": ["popgym==1.0.7", "gymnasium==1.4.0", "numpy==2.2.6"],
    "jax": ["jax==0.10.2", "jaxlib==0.10.2", "optax==0.2.9", "numpy==2.4.6"],
    "annarchy": ["ANNarchy==5.0.4.1", "nanobind==2.7.0", "numpy==2.2.6"],
}


class PeerFailed(RuntimeError):
    pass


def interpreter(peer: str) -> Path:
    folder = ROOT / ".peers" / peer
    if not _installed(folder):
        raise PeerFailed(f"{peer} failed to install; see {folder / 'install.log'}")
    return folder / "bin" / "python"


@cache  # a failure is not tried again for every row
def _installed(folder: Path) -> bool:
    pins, ready = PINS[folder.name], folder / "ready"
    stamp = " ".join([sys.version, *pins])
    if ready.exists() and ready.read_text() == stamp:
        return True
    print(f"Installing {' '.join(pins)}", file=sys.stderr)
    venv.create(folder, clear=True, symlinks=True, with_pip=True)
    with (folder / "install.log").open("w") as log:
        pip = subprocess.run(
            [folder / "bin" / "python", "-m", "pip", "install", *pins], stdout=log, stderr=log
        )
    if pip.returncode == 0:
        ready.write_text(stamp)  # last, so that a half-made environment is made again
    return pip.returncode == 0
