"""Starting and ending other programs. Always an argument list, never a shell."""

import asyncio
import os
import subprocess
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from hermesctl.state.errors import Refusal
from hermesctl.state.waiting import at_most

Argv = Sequence[str | Path]


@dataclass(frozen=True)
class Finished:
    code: int
    stdout: str
    stderr: str

    @property
    def complaint(self) -> str:
        """The end of what the program said about its failure."""
        said = (self.stderr.strip() or self.stdout.strip()).splitlines()
        return "\n".join(said[-5:])[-600:] or f"exit code {self.code}"


def own_module(name: str, *words: str) -> list[str]:
    """Runs one of our modules as a child, which keeps its heavy libraries out of this process."""
    return [sys.executable, "-P", "-m", f"hermesctl.{name}", *words]  # -P: not from its folder


@contextmanager
def starting(argv: Argv) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:  # a NUL in an argument is a ValueError
        raise Refusal(f"Cannot run {argv[0]}: {getattr(error, 'strerror', error)}.") from None


async def run(
    argv: Argv,
    env: Mapping[str, str],
    *,
    timeout: float,
    stdin: str = "",
    cwd: Path | None = None,
    on_line: Callable[[str], Awaitable[None]] | None = None,
) -> Finished:
    """Run a program to its end. On a timeout or cancellation, its descendants end with it.

    With `on_line`, its output is handed over line by line as it comes, and not kept.
    """
    pipe = asyncio.subprocess.PIPE
    with starting(argv):
        child = await asyncio.create_subprocess_exec(
            *argv, env=env, cwd=cwd, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        )
    output = None
    try:
        async with asyncio.timeout(timeout):
            typed = stdin.encode()
            output = await (_follow(child, typed, on_line) if on_line else child.communicate(typed))
    except TimeoutError:
        raise Refusal(f"{Path(argv[0]).name} did not finish in {timeout:g} s.") from None
    finally:
        if output is None:
            await end(_started_in(child.pid), grace=5)
            await at_most(1, child.wait())  # it waits for the pipes, which a daemon may hold
    stdout, stderr = (stream.decode(errors="replace") for stream in output)
    return Finished(await child.wait(), stdout, stderr)


def _started_in(session: int) -> list[psutil.Process]:
    """A session's programs, orphans too, and their descendants."""
    found: set[psutil.Process] = set()
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if os.getsid(pid) == session and (process := psutil.Process(pid)) not in found:
                found |= {process, *process.children(recursive=True)}
    return list(found)


async def _follow(
    child: asyncio.subprocess.Process, typed: bytes, on_line: Callable[[str], Awaitable[None]]
) -> tuple[bytes, bytes]:
    assert child.stdin and child.stdout and child.stderr
    child.stdin.write(typed)
    child.stdin.close()
    complaints = asyncio.create_task(child.stderr.read())
    try:
        async for line in child.stdout:
            await on_line(line.decode(errors="replace"))
        await child.wait()
        return b"", await complaints
    finally:
        complaints.cancel()


def start_detached(
    argv: Argv, env: Mapping[str, str], log: Path, cwd: Path
) -> subprocess.Popen[bytes]:
    """Start a program that outlives us, with its output appended to `log`."""
    with starting(argv), log.open("ab") as output:
        child = subprocess.Popen(
            argv,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    threading.Thread(target=child.wait, daemon=True).start()  # leaves no zombie
    return child


async def end(processes: Sequence[psutil.Process], grace: float) -> None:
    """SIGTERM, then SIGKILL for those still alive after `grace` seconds."""
    for signal, patience in ((psutil.Process.terminate, grace), (psutil.Process.kill, 5)):
        for process in filter(is_alive, processes):
            with suppress(psutil.NoSuchProcess):
                signal(process)
        deadline = time.monotonic() + patience
        while any(map(is_alive, processes)) and time.monotonic() < deadline:
            await asyncio.sleep(0.02)


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
