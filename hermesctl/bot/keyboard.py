"""Questions to the person at the terminal. Most commands ask none, so prompt_toolkit loads late."""

import asyncio
import os
import sys
import termios
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from prompt_toolkit import PromptSession


class Keyboard:
    """Lines from the person at the terminal, or from a pipe. The end of input is EOFError."""

    def __init__(self) -> None:
        self.is_interactive = sys.stdin.isatty() and sys.stdout.isatty()
        self._lines, self._is_reading = asyncio.Queue[bytes](), False

    async def line(self, question: str, session: "PromptSession[str] | None" = None) -> str:
        if self.is_interactive:
            from prompt_toolkit import PromptSession

            return await (session or PromptSession[str]()).prompt_async(
                question, handle_sigint=False
            )
        return await self._raw_line()

    async def secret(self, question: str) -> str:
        # Not prompt_toolkit's password prompt, which echoes on a plain terminal.
        with _unechoed(question) if sys.stdin.isatty() else nullcontext(), suppress(EOFError):
            return await self._raw_line()
        return ""

    async def choose(self, question: str, *answers: str) -> str:
        """One of `answers`, by its first letters. Enter picks the first."""
        while True:
            typed = (await self.line(f"{question} [{'/'.join(answers)}] ")).strip().lower()
            if matches := [answer for answer in answers if answer.startswith(typed)]:
                return matches[0]

    def sharing_the_screen(self) -> AbstractContextManager[None]:
        """Within this, what other tasks print appears above the prompt."""
        from prompt_toolkit.patch_stdout import patch_stdout

        return patch_stdout(raw=True) if self.is_interactive else nullcontext()

    async def _raw_line(self) -> str:
        """Read in a daemon thread: a pipe that stays open must not hold up our exit."""
        loop = asyncio.get_running_loop()

        def read() -> None:
            with os.fdopen(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as unbuffered:
                loop.call_soon_threadsafe(self._lines.put_nowait, unbuffered.readline())

        if not self._is_reading:  # else the last caller was cancelled, and its line is ours
            self._is_reading = True
            threading.Thread(target=read, daemon=True).start()
        line, self._is_reading = await self._lines.get(), False
        if not line:
            raise EOFError
        return line.decode(errors="replace")


@contextmanager
def _unechoed(question: str) -> Iterator[None]:
    normal, quiet = termios.tcgetattr(sys.stdin), termios.tcgetattr(sys.stdin)
    quiet[3] = quiet[3] & ~termios.ECHO | termios.ECHONL
    termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, quiet)
    try:
        print(question, end="", file=sys.stderr, flush=True)
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, normal)
