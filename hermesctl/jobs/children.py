"""A job's programs. Each runs under a keeper, outlives hermesctl, and is found again by name."""

import asyncio
import fcntl
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Literal

import psutil

from hermesctl.jobs import processes
from hermesctl.state.files import is_locked, read_text, tail
from hermesctl.state.waiting import at_most

MARK = "HERMESCTL_JOB"  # in the environment of everything that a job starts
LONGEST_LINE = 16 << 20
Stream = Literal["stdout", "stderr"]
# An exit code, or why the keeper ended it. "lost": the keeper itself died, as in a reboot.
Ending = int | Literal["stopped", "timeout", "overflow", "lost"]
_KEEPER = Path(__file__).with_name("keeper.py")
_CHUNK = 64 << 10
_POLL_SECONDS = 0.1


class Pacer:
    """Lets one reader at a time work through a backlog, with rests, so that commands stay quick."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()

    async def rest(self) -> None:
        async with self._turn:
            await asyncio.sleep(0.001)


class Child:
    def __init__(self, folder: Path, pacer: Pacer) -> None:
        self.folder, self._pacer = folder, pacer
        self._ended = asyncio.Event()  # only for one that this process started

    @property
    def was_started(self) -> bool:
        return self.is_running or (self.folder / "pid").exists()

    @property
    def is_running(self) -> bool:
        return is_locked(self.folder / "lock")

    @property
    def ending(self) -> Ending:
        text = read_text(self.folder / "exit") or "lost"
        return text if text.isalpha() else int(text)  # type: ignore[return-value]

    @property
    def seconds(self) -> float | None:
        """How long it ran."""
        with suppress(OSError):
            return (self.folder / "exit").stat().st_mtime - (self.folder / "pid").stat().st_mtime
        return None

    @property
    def complaint(self) -> str:
        """The end of what the program said."""
        said = tail(self.folder / "stderr", 8) or tail(self.folder / "stdout", 8)
        return "\n".join(said).strip()[-800:]

    def start(
        self, argv: processes.Argv, env: Mapping[str, str], cwd: Path, stdin: str, timeout: float
    ) -> None:
        (self.folder / "stdin").write_text(stdin, errors="replace")
        keeper: processes.Argv = [sys.executable, "-I", "-S", _KEEPER, self.folder, str(timeout)]
        with (
            (self.folder / "lock").open("wb") as lock,
            (self.folder / "stdin").open("rb") as given,
            (self.folder / "stdout").open("ab") as out,
            (self.folder / "stderr").open("ab") as err,
        ):
            fcntl.flock(lock, fcntl.LOCK_EX)  # inherited, so no moment is left to start it twice
            with processes.starting(argv):
                process = subprocess.Popen(
                    [*keeper, *argv],
                    env={**env, "PWD": str(cwd), MARK: str(self.folder)},
                    cwd=cwd,
                    stdin=given,
                    stdout=out,
                    stderr=err,
                    pass_fds=[lock.fileno()],
                    start_new_session=True,
                )
        loop = asyncio.get_running_loop()

        def wait() -> None:
            process.wait()
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self._ended.set)

        threading.Thread(target=wait, daemon=True).start()

    async def batches(self) -> AsyncIterator[tuple[Stream, list[bytes]]]:
        """All its lines from the first, until it ends. An empty batch means nothing new."""
        with (
            (self.folder / "stdout").open("rb", buffering=0) as out,
            (self.folder / "stderr").open("rb", buffering=0) as err,
        ):
            streams: dict[Stream, _Lines] = {"stdout": _Lines(out), "stderr": _Lines(err)}
            while True:
                was_running = self.is_running
                for name, stream in streams.items():
                    if lines := stream.read(is_last=not was_running):
                        yield name, lines
                if any(stream.is_behind for stream in streams.values()):
                    await self._pacer.rest()
                elif not was_running:
                    return
                else:
                    yield "stdout", []
                    await self._pause(_POLL_SECONDS)

    async def lines(self) -> AsyncIterator[str]:
        """Both streams as text."""
        async for _, batch in self.batches():
            for line in batch:
                yield line.decode(errors="replace")

    async def wait(self) -> Ending:
        while self.is_running:
            await self._pause(_POLL_SECONDS)
        return self.ending

    async def end(self) -> None:
        """End it, and everything that it started."""
        deadline, asked = time.monotonic() + 15, False
        while self.is_running and time.monotonic() < deadline:
            if not asked and (pid := read_text(self.folder / "pid")):
                asked = True
                with suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGTERM)
            await self._pause(0.02)
        # Only on Linux does a keeper inherit orphans, and it may itself have been killed.
        if self.was_started and (self.ending == "lost" or sys.platform != "linux"):
            await processes.end(await asyncio.to_thread(self._marked), grace=1)

    def _marked(self) -> list[psutil.Process]:
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get(MARK) == str(self.folder):
                    found += [process, *process.children(recursive=True)]
        return found

    async def _pause(self, seconds: float) -> None:
        if await at_most(seconds, self._ended.wait()):
            self._ended.clear()


def is_part_of_a_job(pid: int) -> bool:
    """Whether a keeper is above it, which holds whatever it did to its own environment."""
    with suppress(psutil.Error, ValueError):
        while (pid := psutil.Process(pid).ppid()) > 1:
            # Its folder may be that of an earlier install.
            if "".join(psutil.Process(pid).cmdline()[3:4]).endswith("hermesctl/jobs/keeper.py"):
                return True
    return False


class _Lines:
    """The whole lines of a growing file. One over `LONGEST_LINE` is cut short."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._partial = file, bytearray()
        self.is_behind = False

    def read(self, is_last: bool) -> list[bytes]:
        chunk = self._file.read(_CHUNK)
        self.is_behind = len(chunk) == _CHUNK
        *lines, rest = chunk.split(b"\n")
        if lines:
            lines[0], self._partial = bytes(self._partial) + lines[0], bytearray()
        self._partial += rest[: LONGEST_LINE - len(self._partial)]
        if is_last and self._partial and not self.is_behind:
            lines.append(bytes(self._partial))
            self._partial.clear()
        return lines
