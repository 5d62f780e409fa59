"""Tasks, from a YAML file or a JSONL dataset. A bad one is named by line before anything runs."""

import hashlib
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
import yaml

from hermesctl.state import yaml_tree
from hermesctl.state.errors import Refusal
from hermesctl.state.files import read_text
from hermesctl.testbed import checks
from hermesctl.testbed.checks import Check, Evidence

SHIPPED = Path(__file__).with_name("tasks.yaml")
LONGEST_LINE = 64 << 20


class Task(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    prompt: str
    name: str = ""
    files: dict[str, str] = {}
    checks: list[Check] = []

    def __post_init__(self) -> None:
        if not self.prompt.strip():
            raise ValueError("the prompt is empty")
        for path in self.files:
            checks.require_inside(path)
            if clash := self.files.keys() & set(map(str, PurePosixPath(path).parents)):
                raise ValueError(f"{clash.pop()} is both a file and a folder")
        for check in self.checks:
            if check.unchanged and check.unchanged not in self.files:
                raise ValueError(f"`unchanged` names {check.unchanged}, which is not in `files`")

    @contextmanager
    def laid_out(self) -> Iterator[Path]:
        """A throwaway folder with its files. The folder above it is throwaway too."""
        with tempfile.TemporaryDirectory(prefix="task-", ignore_cleanup_errors=True) as scratch:
            (folder := Path(scratch, "work").resolve()).mkdir()
            for name, text in self.files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(text.encode())
            yield folder

    async def judge(self, seen: Evidence) -> tuple[float, list[str]]:
        """The share of checks that hold, and why the others do not."""
        faults = [fault for check in self.checks if (fault := await checks.fault(check, seen))]
        return 1 - len(faults) / max(len(self.checks), 1), faults


def read_tasks(path: Path = SHIPPED) -> list[Task]:
    """Tasks to be scored, so each must have a check."""
    found: dict[str, Task] = {}
    for line, task in numbered(path):
        if not task.checks:
            raise bad_line(path, line, "the task has no `checks`, so it could not fail")
        found[task.name] = task
    return list(found.values())


def numbered(path: Path) -> Iterator[tuple[int, Task]]:
    """Each task with its line. One with no name gets one from its content."""
    seen: Counter[str] = Counter()
    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    for line, task in _from_yaml(path) if is_yaml else _from_dataset(path):
        name = task.name or hashlib.sha256(msgspec.json.encode(task)).hexdigest()[:12]
        seen[name] += 1
        if seen[name] > 1 and task.name:
            raise bad_line(path, line, f"an earlier task is also called {name}")
        name += f"-{seen[name]}" * (seen[name] > 1)
        yield line, msgspec.structs.replace(task, name=name)
    if not seen:
        raise Refusal(f"{path} holds no tasks. Add one, as docs/evals.md shows.")


def json_lines(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """A JSONL file's objects with their line numbers, one in memory at a time."""
    try:
        with path.open("rb") as file:
            for number, line in enumerate(iter(lambda: file.readline(LONGEST_LINE), b""), 1):
                if len(line) == LONGEST_LINE:
                    raise bad_line(path, number, f"it is over {LONGEST_LINE >> 20} MiB")
                if line := line.removeprefix(yaml_tree.BOM.encode()).strip():
                    try:
                        yield number, msgspec.json.decode(line, type=dict[str, Any])
                    except (ValueError, RecursionError) as error:
                        cause = f"each line must be one JSON object. {error}"
                        raise bad_line(path, number, cause) from None
    except OSError as error:
        raise Refusal(f"Cannot read {path}: {error.strerror}.") from None


def bad_line(path: Path, line: int, cause: object) -> Refusal:
    said = str(cause)[:300].replace("`$.", "`").replace("Object contains", "it has an")
    said = said.replace("Object missing", "it lacks the")
    return Refusal(f"{path}, line {line}: {said}. Correct it and try again.")


def _from_dataset(path: Path) -> Iterator[tuple[int, Task]]:
    for line, row in json_lines(path):
        # Datasets carry columns of their own, and null in an empty cell.
        ours = {name: row[name] for name in Task.__struct_fields__ if row.get(name) is not None}
        yield line, _task(path, line, ours)


def _from_yaml(path: Path) -> Iterator[tuple[int, Task]]:
    if not path.is_file():
        raise Refusal(f"There is no file {path}.")
    text = read_text(path, yaml_tree.MAX_YAML_BYTES).removeprefix(yaml_tree.BOM)
    root = yaml_tree.parse(text, path).root
    for mapping in (node for node in (root.walk() if root else ()) if node.is_mapping):
        names = set[str]()
        for key in (key for key in mapping.children[::2] if key.is_scalar):
            if key.event.value in names:  # YAML would drop the first, be it a check or a task
                raise bad_line(path, _line(key), f"`{key.event.value}` is given twice")
            names.add(key.event.value)
    listed = _child(root, "tasks")
    if not (listed and listed.is_sequence):
        raise bad_line(path, 1, "expected `tasks:` and a list under it")
    # Every value is read as text, or `answer: no` and `3.10` would not mean what they say.
    rows = yaml.load(text, Loader=yaml.CBaseLoader)["tasks"]
    for node, row in zip(listed.children, rows, strict=True):
        yield _line(node), _task(path, _line(node), row, _child(node, "checks"))


def _task(path: Path, line: int, row: object, listed: yaml_tree.Node | None = None) -> Task:
    try:
        return msgspec.convert(row, Task, strict=False)
    except msgspec.ValidationError as error:
        if listed and listed.children and (at := re.search(r"\$\.checks\[(\d+)", str(error))):
            line = _line(listed.children[int(at[1])])
        raise bad_line(path, line, error) from None


def _child(node: yaml_tree.Node | None, key: str) -> yaml_tree.Node | None:
    items = node.children if node and node.is_mapping else []
    pairs = zip(items[::2], items[1::2], strict=True)
    return next(
        (value for name, value in pairs if name.is_scalar and name.event.value == key), None
    )


def _line(node: yaml_tree.Node) -> int:
    return int(node.event.start_mark.line) + 1
