"""Run, reproduce and report experiments. See `python train.py --help`."""

import sys

if sys.version_info < (3, 15):  # noqa: UP036 (an older Python could not even parse the import below)
    sys.exit("ctrl-envs needs Python 3.15 or later.")

from ctrl_lab.cli import main

if __name__ == "__main__":
    main()
