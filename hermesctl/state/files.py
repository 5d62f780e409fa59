"""Reading, atomic writing and locking of files that other programs share."""

import asyncio
import fcntl
import os
import stat
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Generic, TypeVar

from hermesctl.state.errors import Refusal

T = TypeVar("T")
MAX_FILE_BYTES = 32 << 20
_LOCK_POLL_SECONDS = 0.005


def read_text(path: Path, limit: int = MAX_FILE_BYTES, errors: str = "strict") -> str:
    """The file's text with its line ends and BOM as they are. A missing file is empty."""
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size > limit:
                raise Refusal(f"{path} is over the {limit >> 20} MiB limit. Make it smaller.")
            return file.read().decode(errors=errors)
    except FileNotFoundError:
        return ""
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Refusal(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None
    except OSError as error:
        raise Refusal(f"Cannot read {path}: {error.strerror}.") from None


def tail(path: Path, lines: int, limit: int = 1 << 20) -> list[str]:
    """The last lines of a file of any size."""
    try:
        with path.open("rb") as file:
            start = max(0, file.seek(0, os.SEEK_END) - min(limit, 4096 + lines * 1024))
            file.seek(start)
            found = file.read().decode(errors="replace").splitlines()
    except FileNotFoundError:
        return []
    return found[1 if start else 0 :][-lines:]


class StagedFile:
    """New content, safely on disk beside its file, that `commit` swaps in atomically.

    Symlinks are followed, and mode and owner are kept. The staging name is fixed, so that
    crashes leave no litter: writers of one file must share a lock.
    """

    def __init__(self, path: Path, content: str | bytes) -> None:
        self.path = path.resolve()
        self._staged = self.staging_path(path)
        old = self.path.stat() if self.path.exists() else None
        self.discard()
        try:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with os.fdopen(os.open(self._staged, flags, 0o600), "wb") as file:
                if old:
                    os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            self.discard()
            raise

    @staticmethod
    def staging_path(path: Path) -> Path:
        real = path.resolve()
        return real.with_name(f".{real.name}.hermesctl-new")

    def commit(self) -> None:
        self._staged.replace(self.path)
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def discard(self) -> None:
        self._staged.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes) -> None:
    StagedFile(path, content).commit()


def _try_lock(descriptor: int, mode: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_locked(path: Path) -> bool:
    """Whether someone holds the file's `flock`. If nobody does, this takes it for an instant."""
    with suppress(OSError), path.open("rb") as file:
        return not _try_lock(file.fileno(), fcntl.LOCK_SH)
    return False


@contextmanager
def _lock_file(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def locked(path: Path, wait: float, busy: str) -> Iterator[None]:
    """Hold an exclusive `flock`, or refuse with `busy` after `wait` seconds. It blocks."""
    deadline = time.monotonic() + wait
    with _lock_file(path) as descriptor:
        while not _try_lock(descriptor):
            if time.monotonic() >= deadline:
                raise Refusal(busy)
            time.sleep(_LOCK_POLL_SECONDS)
        yield


@asynccontextmanager
async def turn(path: Path) -> AsyncIterator[None]:
    """Wait on the event loop for an exclusive `flock`, across tasks and processes alike."""
    with _lock_file(path) as descriptor:
        while not _try_lock(descriptor):
            await asyncio.sleep(10 * _LOCK_POLL_SECONDS)
        yield


class Cached(Generic[T]):
    """A value derived from files, loaded again only when one of them has changed."""

    # File times are coarse: a file this fresh could change again and keep its stamp.
    _SETTLED_NS = 20_000_000

    def __init__(self, load: Callable[[], T], *paths: Path) -> None:
        self._load = load
        self._paths = [*{*map(os.fsencode, paths)}]  # a Path costs more than its stat
        self._known: tuple[object, T] | None = None

    def __call__(self) -> T:
        stamps = [_stamp(path) for path in self._paths]
        if (known := self._known) and known[0] == stamps:
            return known[1]
        now = time.time_ns()
        value = self._load()
        if all(abs(now - stamp[0]) > self._SETTLED_NS for stamp in stamps):
            self._known = (stamps, value)
        return value


def _stamp(path: bytes) -> tuple[int, ...]:
    try:
        found = os.stat(path)  # noqa: PTH116
    except OSError:
        return (0,)
    return (found.st_ctime_ns, found.st_size, found.st_ino)
