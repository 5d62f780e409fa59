"""The console that `hermesctl` opens."""

import os
import shutil
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.utils import get_cwidth

from hermesctl.bot import terminal
from hermesctl.bot.keyboard import Keyboard
from hermesctl.commands import parser
from hermesctl.commands.dispatch import Dispatcher, refused
from hermesctl.commands.registry import Caller
from hermesctl.commands.reply import Button, Call, Reply
from hermesctl.state.errors import Refusal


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
