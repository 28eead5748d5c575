"""The results folder. Its records are JSON, so opening one executes nothing.

folder.json                     the format version, and the figures that the report should add
runs/KEY/condition.json         a condition's full settings; KEY is their digest
runs/KEY/seed-N.json            a finished run, written whole or not at all
runs/KEY/seed-N.failed.txt      why a run failed, until it succeeds
"""

import json
import re
import sys
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from agents.atomic import replacing
from ctrl_lab.storage import migrations
from ctrl_lab.storage.records import ConditionRecord, RunRecord

FORMAT_VERSION = 4
TRIALS_FILE, AGENT_FILE = "trials.csv", "agent.npz"
KEY, SEED = "[0-9a-f]{16}", "seed-(0|[1-9][0-9]*)"


class Damaged(ValueError):
    pass


class Folder:
    def __init__(self, path: str | PathLike) -> None:
        self.path = Path(path).expanduser()
        self._marker = self.path / "folder.json"

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Held while the files that all commands share are rewritten."""
        lock = FileLock(self.path / ".lock")
        try:
            held = lock.acquire(timeout=1)
        except Timeout:
            print(f"Waiting for another command, which is writing to {self.path}.", file=sys.stderr)
            held = lock.acquire()
        with held:
            yield

    def create(self, **requests: Any) -> None:
        """Make this a results folder, or check that it is one. `requests` are kept for the report."""
        self.path.mkdir(parents=True, exist_ok=True)
        with self.lock():
            if self._marker.exists():
                if (held := self.requests()).get("paper") != requests.get("paper"):
                    raise ValueError(
                        f"{self.path} holds {held.get('paper', 'a benchmark')}. Choose another folder."
                    )
                requests = held | requests
            elif foreign := [*self.path.glob("*.csv"), *self.path.glob("report.html")]:
                raise ValueError(
                    f"{self.path} is no results folder and holds {foreign[0].name}. Choose another."
                )
            write_record(self._marker, {"format_version": FORMAT_VERSION, "requests": requests})

    def requests(self) -> dict[str, Any]:
        if not self._marker.is_file():
            raise ValueError(f"{self.path} is no results folder: it has no folder.json.")
        remedy = "Remove it and the tables beside it, and run the command again."
        return read_record(self._marker, remedy)["requests"]

    def file(self, key: str, seed: int, kind: str = "json") -> Path:
        return self.path / "runs" / key / f"seed-{seed}.{kind}"

    def add_condition(self, key: str, record: ConditionRecord, now: float) -> None:
        path = self.path / "runs" / key / "condition.json"
        created = read_record(path)["created"] if is_whole(path) else now
        write_record(path, record.model_dump(by_alias=True) | {"created": created, "requested": now})

    def has(self, key: str, seed: int, files: Sequence[str]) -> bool:
        """Whether the run is stored whole, with those files. A damaged one has to be run again."""
        try:
            return all(
                [read_record(self.file(key, seed)), *(self.read_file(key, seed, kind) for kind in files)]
            )
        except Damaged, FileNotFoundError:
            return False

    def read_file(self, key: str, seed: int, kind: str) -> bytes:
        """A run's trial log or saved agent."""
        record, path = read_record(self.file(key, seed)), self.file(key, seed, kind)
        content = path.read_bytes()
        if zlib.crc32(content) != migrations.checksum(record, path, kind):
            raise Damaged(f"{path} is damaged. Run its command again to replace it.")
        return content

    def add_run(self, key: str, record: dict[str, Any], files: Mapping[str, bytes]) -> None:
        for kind, content in files.items():
            write_bytes(self.file(key, record["seed"], kind), content)
        checksums = {kind: zlib.crc32(content) for kind, content in files.items()}
        write_record(self.file(key, record["seed"]), record | {"files": checksums})
        self.file(key, record["seed"], "failed.txt").unlink(missing_ok=True)

    def add_failure(self, key: str, seed: int, error: str) -> None:
        write_bytes(self.file(key, seed, "failed.txt"), error.encode(errors="replace"))

    def conditions(self) -> dict[str, ConditionRecord]:
        """Those with a finished or a failed run, oldest first."""
        folders = (folder for folder in sorted(self.path.glob("runs/*/")) if re.fullmatch(KEY, folder.name))
        used = [folder for folder in folders if any(folder.glob("seed-*"))]
        found = {
            folder.name: ConditionRecord(**migrations.condition(read_record(folder / "condition.json")))
            for folder in used
        }
        return dict(sorted(found.items(), key=lambda item: item[1].created))

    def runs(self, key: str, condition: ConditionRecord) -> Iterator[RunRecord]:
        for seed in self._seeds(key, "json"):
            if (run := self.run(key, seed, condition)).seed == seed:
                yield run  # a renamed copy must not count twice

    def run(self, key: str, seed: int, condition: ConditionRecord) -> RunRecord:
        return RunRecord.from_json(migrations.run(read_record(self.file(key, seed)), condition), condition)

    def failures(self, key: str) -> Iterator[tuple[int, str]]:
        for seed in self._seeds(key, "failed.txt"):
            if not self.file(key, seed).exists():
                yield seed, self.file(key, seed, "failed.txt").read_text("utf-8", errors="replace")

    def strays(self) -> list[str]:
        """What lies among the runs and is none of them, such as a copy that a file browser has made."""
        own = re.compile(
            rf"runs/{KEY}(/(condition\.json|{SEED}\.(json|failed\.txt|trials\.csv|agent\.npz)))?"
        )
        paths = [*self.path.glob("runs/[!.]*"), *self.path.glob(f"runs/{'?' * 16}/[!.]*")]
        return sorted(
            name for path in paths if not own.fullmatch(name := path.relative_to(self.path).as_posix())
        )

    def _seeds(self, key: str, kind: str) -> list[int]:
        names = (
            path.name.removesuffix(f".{kind}") for path in (self.path / "runs" / key).glob(f"seed-*.{kind}")
        )
        return sorted(int(name[5:]) for name in names if re.fullmatch(SEED, name))


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_csv(table: Any, path: Path) -> None:
    table = table.rename(columns=as_cell)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        if unsafe := {text: as_cell(text) for text in table[name].dropna().unique() if as_cell(text) != text}:
            table[name] = table[name].replace(unsafe)
    with replacing(path) as partial:
        table.to_csv(partial, index=False)


def write_record(path: Path, data: dict[str, Any]) -> None:
    data = {"format_version": FORMAT_VERSION, **data}
    write_bytes(path, json.dumps(data | {"checksum": _checksum(data)}).encode())


def read_record(
    path: Path, remedy: str = "Run its command again to replace it, or remove it."
) -> dict[str, Any]:
    try:
        data = json.loads(path.read_bytes())
        newer, whole = data["format_version"] > FORMAT_VERSION, data.pop("checksum", None) == _checksum(data)
    except ValueError, KeyError, TypeError, FileNotFoundError:
        newer = whole = False
    if newer:
        raise ValueError(
            f"{path} has format {data['format_version']}, which needs a newer release of ctrl-envs."
        )
    if not whole:
        raise Damaged(f"{path} is damaged. {remedy}")
    return data


def is_whole(path: Path) -> bool:
    try:
        return bool(read_record(path))
    except Damaged:
        return False


def _checksum(data: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(data).encode())


def as_cell(value: Any) -> Any:
    """Text that a spreadsheet would take for a formula gets an apostrophe in front."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
