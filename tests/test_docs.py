"""Each page's code runs as printed, in order, in an empty folder.

A block whose first line is a comment with a file name is saved under that name. Other `python` and `bash`
blocks are run. `sh` blocks are long commands, and are only checked against the command line's parser.
"""

import functools
import os
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

from ctrl_lab import cli

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return [(language, code) for language, code in found if language in languages]


def pages_with(*languages):
    return pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, *languages)], ids=lambda p: p.stem)


@pages_with("python", "bash")
def test_the_code_runs(page, tmp_path, run_script):
    script = ["import subprocess"]
    for language, code in blocks(page, "python", "bash", "toml"):
        if name := re.match(r"# (\S+\.(py|toml))\n", code):
            (tmp_path / name[1]).write_text(code, "utf-8")
        elif language == "python":
            script.append(code)
        elif language == "bash":
            script.append(f"subprocess.run(['bash', '-ec', {code!r}], check=True)")
    (tmp_path / "page.py").write_text("\n".join(script), "utf-8")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    run_script("page.py", PATH=path, LOKY_MAX_CPU_COUNT="1")  # tests run side by side


def test_long_commands_parse_and_name_files_that_exist(monkeypatch):
    text = "".join(code for page in PAGES for _, code in blocks(page, "sh")).replace("\\\n", " ")
    commands = re.findall(r"^(?:ctrl-train|python train\.py) (.*)", text, re.MULTILINE)
    assert commands
    asked = []
    monkeypatch.setattr(cli, "_train", lambda command, what=None, **_: asked.append((command, what)))
    monkeypatch.setitem(cli.COMMANDS, "compare", functools.wraps(cli.compare)(lambda *_, **__: None))
    monkeypatch.setitem(cli.COMMANDS, "fit", functools.wraps(cli.fit)(lambda *_, **__: None))
    monkeypatch.setitem(cli.COMMANDS, "export", functools.wraps(cli.export)(lambda *_, **__: None))
    for command in commands:
        cli.main(shlex.split(command, comments=True))
    assert len(asked) > 3
    assert all((ROOT / file).exists() for command, file in asked if command in ("run", "tune") and file)


@pytest.mark.parametrize("copies", [1, 8])
def test_the_first_example_trains_through_both_blocks(copies, capsys):
    code, names = blocks(ROOT / "README.md", "python")[1][1], {}
    assert "copies = 1 " in code
    exec(code.replace("copies = 1 ", f"copies = {copies} "), names)
    scores = names["ctrl_lab"].evaluate(names["model"], "SocialHierarchy-blocked-v0").by_context["accuracy"]
    assert scores["competence"] > 0.9 > scores["popularity"]  # the second block has overwritten the first
    assert [visit.start for visit in names["envs"].clock.visits] == [0, 8192]
    assert "popularity" in capsys.readouterr().out


def test_the_reference_is_up_to_date():
    pages = runpy.run_path(str(ROOT / "docs" / "from_code.py"))["pages"]()
    written = {page.name: page.read_text("utf-8") for page in (ROOT / "docs" / "reference").iterdir()}
    assert written == pages, "Run: make reference"
