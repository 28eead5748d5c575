"""train.py for tests that read no figure, since figures take much of a small command's time."""

from ctrl_lab.cli import main
from ctrl_lab.report import page

page._plots = lambda *_: []
main()
