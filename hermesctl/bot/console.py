"""The console that `hermesctl` opens, and its questions to the person there."""

import asyncio
import os
import shutil
import sys
import termios
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.patch_stdout import patch_stdout
from prompt_toolkit.utils import get_cwidth

from hermesctl.bot import terminal
from hermesctl.commands import parser
from hermesctl.commands.dispatch import Dispatcher, refused
from hermesctl.commands.registry import Caller
from hermesctl.commands.reply import Button, Call, Reply
from hermesctl.state.errors import Refusal


class Keyboard:
    """Lines from the person at the terminal, or from a pipe. The end of input is EOFError."""

    def __init__(self) -> None:
        self.is_interactive = sys.stdin.isatty() and sys.stdout.isatty()
        self._lines, self._is_reading = asyncio.Queue[bytes](), False

    async def line(self, question: str, session: PromptSession[str] | None = None) -> str:
        if self.is_interactive:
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


class Console(Completer):
    def __init__(
        self, shell: terminal.Terminal, dispatcher: Dispatcher, keyboard: Keyboard
    ) -> None:
        self._terminal, self._dispatcher, self._keyboard = shell, dispatcher, keyboard
        colour = keyboard.is_interactive and not os.environ.get("NO_COLOR")
        self._request = terminal.Request([], colour=colour, cwd=str(Path.cwd()))
        self.buttons: list[Button] = []

    async def loop(self, other: Callable[[str], Awaitable[bool]] | None = None) -> None:
        """Take commands until the input ends. `other` may claim a line first."""
        session = PromptSession[str](completer=self) if self._keyboard.is_interactive else None
        while True:
            try:
                typed = (await self._keyboard.line("hermesctl> ", session)).strip()
            except (EOFError, KeyboardInterrupt):
                return
            if typed.lower() in ("exit", "quit"):
                return
            if typed and not (other and await other(typed)):
                await self.run(typed)

    async def run(self, typed: str) -> Reply:
        """A command, with or without its `/cli-`, or the number of a button."""
        reply = self._understand(typed)
        if isinstance(reply, Call):
            reply = await self._terminal.run(reply, self._request, _say)
        saved = [f"Saved {path}" for path in terminal.save_files(reply, self._request.cwd)]
        print(terminal.draw(reply, self._request.colour), *saved, sep="\n")
        self.buttons = reply.buttons
        labels = [f"[{n}] {b.label} {b.url}".rstrip() for n, b in enumerate(reply.buttons, 1)]
        row = "   ".join(labels)
        fits = get_cwidth(row) < shutil.get_terminal_size().columns
        menu = (row if fits else "\n".join(labels)) + "\n" * bool(labels)
        print(terminal.draw(Reply([menu]), False), flush=True)
        return reply

    def get_completions(self, document: Document, _: CompleteEvent) -> Iterator[Completion]:
        text = document.text_before_cursor
        *words, typed = (parser.strip_prefix(text) or text).split(" ")
        caller = Caller("terminal", "")
        for word in self._dispatcher.suggest([*filter(None, words)], typed, caller):
            yield Completion(word, -len(typed))

    def _understand(self, typed: str) -> Call | Reply:
        if typed.isdecimal():
            calls = {str(number): each.call for number, each in enumerate(self.buttons, 1)}
            return calls.get(typed) or refused(Refusal(f"There is no button {typed}."))
        line = parser.strip_prefix(typed)
        try:
            return self._terminal.parse(parser.Line.typed(typed if line is None else line))
        except Refusal as problem:
            return refused(problem)


async def _say(text: str) -> None:
    print(text, flush=True)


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
