"""Whole folders, such as skills and plugins, as values that a change set can swap and restore.

A folder is named by the digest of its content, and kept under that name in our own home.
"""

import hashlib
import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from hermesctl.state.errors import Refusal
from hermesctl.state.files import write_atomically

_LITTER = ("__pycache__", ".DS_Store")
_PREVIEW_SECONDS = 7 * 86400


class Entry(NamedTuple):
    data: bytes
    executable: bool = False
    is_link: bool = False  # to `data`


Tree = dict[str, Entry]  # by relative path


def digest(tree: Tree) -> str:
    return hashlib.sha256(msgspec.msgpack.encode(sorted(tree.items()))).hexdigest()[:16]


def read(path: Path, name: str = "") -> Tree:
    """What is there, following no link. Empty if nothing is."""
    if path.is_symlink():
        return {name: Entry(os.fsencode(path.readlink()), is_link=True)}
    if path.is_file():
        return {name: Entry(path.read_bytes(), bool(path.stat().st_mode & 0o100))}
    tree: Tree = {}
    for child in path.iterdir() if path.is_dir() else ():
        if child.name not in _LITTER:
            tree |= read(child, str(Path(name, child.name)))
    return tree


class Shelf:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, tree: Tree) -> str:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        path = self._folder / digest(tree)
        path.touch() if path.exists() else write_atomically(path, msgspec.msgpack.encode(tree))
        return path.name

    def get(self, name: str) -> Tree:
        with suppress(FileNotFoundError):
            if re.fullmatch("[0-9a-f]+", name):
                return msgspec.msgpack.decode((self._folder / name).read_bytes(), type=Tree)
        raise Refusal("Those files are no longer kept. Run the command again.")

    def stale(self) -> list[Path]:
        oldest = time.time() - _PREVIEW_SECONDS
        return [path for path in self._folder.glob("*") if path.stat().st_mtime < oldest]


class Swap:
    """New content for the folder `name` of a Hermes home. Writers must share a lock.

    It is staged where Hermes looks for neither skills nor plugins.
    """

    def __init__(self, home: Path, name: str) -> None:
        self._path = home / name
        self._stage = home / f".hermesctl-{name.replace('/', '-')}"
        self._new, self._old = self._stage / "new", self._stage / "old"

    def stage(self, tree: Tree) -> None:
        self._stage.mkdir(mode=0o700)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        for name, entry in tree.items():
            path = self._new / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if entry.is_link:
                path.symlink_to(os.fsdecode(entry.data))
            else:
                write_atomically(path, entry.data)
                path.chmod(0o755 if entry.executable else 0o644)

    def commit(self) -> None:
        for source, target in ((self._path, self._old), (self._new, self._path)):
            if os.path.lexists(source):
                shutil.move(source, target)

    def revert(self) -> None:
        for source, target in ((self._path, self._stage / "dropped"), (self._old, self._path)):
            if os.path.lexists(source):
                shutil.move(source, target)

    def clear(self) -> None:
        """Remove the stage. A swap that stopped between its two moves gets the old folder back."""
        if self._new.exists() and self._old.exists() and not self._path.exists():
            self.revert()
        shutil.rmtree(self._stage, ignore_errors=True)
