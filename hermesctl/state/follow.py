"""Following a log of any size through rotation, truncation and our own restarts."""

import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

Position = tuple[int, int]  # the file's inode, and how far it has been read
START: Position = (0, 0)


class Follower:
    def __init__(self, path: Path, position: Position | None, most_bytes: int = 8 << 20) -> None:
        """With no position, what the log holds is skipped. Of a long backlog, the end is read."""
        self._path, self._file, self._most_bytes = path, _open(path), most_bytes
        self._offset, self._seen = 0, (0, -1)
        self.written_at = 0.0
        if position is None:
            self._offset = os.fstat(self._file.fileno()).st_size if self._file else 0
            return
        for candidate in (path, path.with_name(f"{path.name}.1")):
            with suppress(OSError):
                if candidate.stat().st_ino == position[0]:
                    self.close()
                    self._file, self._offset = _open(candidate), position[1]

    @property
    def position(self) -> Position:
        return os.fstat(self._file.fileno()).st_ino if self._file else 0, self._offset

    def has_news(self) -> bool:
        """Whether the log has changed since this was last asked. It costs one `stat`."""
        try:
            found = self._path.stat()
        except OSError:
            return False
        seen, self._seen = self._seen, (found.st_ino, found.st_size)
        return seen != self._seen

    def read(self) -> str:
        """The whole lines written since the last read."""
        text = self._drain()
        with suppress(OSError):
            if self._path.stat().st_ino != self.position[0]:
                self.close()
                self._file, self._offset = _open(self._path), 0
                text += self._drain()
        return text

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def _drain(self) -> str:
        if not self._file:
            return ""
        found = os.fstat(self._file.fileno())
        unread = self._offset if self._offset <= found.st_size else 0
        start = max(unread, found.st_size - self._most_bytes)
        data = os.pread(self._file.fileno(), found.st_size - start, start)
        whole = data.rfind(b"\n") + 1
        self._offset, self.written_at = start + whole, found.st_mtime
        return data[:whole].decode(errors="replace")


def _open(path: Path) -> BinaryIO | None:
    try:
        return path.open("rb", buffering=0)
    except OSError:
        return None
