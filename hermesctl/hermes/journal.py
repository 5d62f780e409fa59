"""The record of changes to Hermes: one file each, written before Hermes's files are.

Files, not the database: undo has to hold old keys, and has to work when the database does not.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec

from hermesctl.hermes.folders import Shelf
from hermesctl.state.files import write_atomically
from hermesctl.state.settings import Settings

FileName = Literal["config", "env", "crons"]
Place = FileName | Literal["folders"]
KEPT = 500


class Edit(msgspec.Struct, frozen=True):
    """One key's change. A cron's path is its id and a field. UNSET means absent.

    A folder's path is its name within the home, and its values are names on the shelf.
    """

    file: Place
    path: tuple[str, ...]
    before: Any = msgspec.UNSET
    after: Any = msgspec.UNSET

    def reversed(self) -> "Edit":
        return Edit(self.file, self.path, self.after, self.before)


class Change(msgspec.Struct, kw_only=True):
    format: int = 1
    number: int
    at: float
    home: str
    who: str
    source: str  # telegram, discord, terminal
    summary: str
    edits: list[Edit]
    undoes: int | None = None
    # Each file's text before and after, so that undo can restore it byte for byte.
    texts: dict[FileName, tuple[str, str]] = {}


class Journal:
    def __init__(self, settings: Settings) -> None:
        self._folder = settings.folder("changes")
        self.lock_path = self._folder / "lock"
        self._open_path = self._folder / "open"
        self.shelf = Shelf(self._folder / "folders")

    def next_number(self) -> int:
        return max(self._numbers(), default=0) + 1

    def open(self, change: Change) -> None:
        write_atomically(self._open_path, msgspec.msgpack.encode(change))

    def unfinished(self) -> Change | None:
        return _read(self._open_path)

    def abandon(self) -> None:
        self._open_path.unlink(missing_ok=True)

    def close(self, change: Change) -> None:
        self._open_path.replace(self._path(change.number))
        self._path(change.number - KEPT).unlink(missing_ok=True)

    def history(self, home: Path) -> Iterator[tuple[Change, bool]]:
        """A home's changes, newest first, each with whether it was undone."""
        undone = set()
        for number in sorted(self._numbers(), reverse=True):
            change = _read(self._path(number))
            if change and change.home == str(home):
                if number not in undone:  # undoing an undo makes its change stand again
                    undone.add(change.undoes)
                yield change, number in undone

    def latest(self, home: Path, count: int) -> list[tuple[Change, bool]]:
        return list(itertools.islice(self.history(home), count))

    def sweep(self) -> None:
        """Drop the old folders that no change can bring back."""
        if not (stale := self.shelf.stale()):
            return
        changes = filter(None, (_read(self._path(number)) for number in self._numbers()))
        edits = [edit for change in changes for edit in change.edits if edit.file == "folders"]
        needed = {name for edit in edits for name in (edit.before, edit.after)}
        for path in stale:
            path.touch() if path.name in needed else path.unlink()

    def _numbers(self) -> list[int]:
        return [int(path.name) for path in self._folder.iterdir() if path.name.isdecimal()]

    def _path(self, number: int) -> Path:
        return self._folder / f"{number:06}"


def _read(path: Path) -> Change | None:
    try:
        return msgspec.msgpack.decode(path.read_bytes(), type=Change)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
