"""The chat's loop, and its own commands."""

import asyncio
import re
import sys
from collections.abc import Coroutine, Iterator
from contextlib import aclosing, suppress
from typing import Any

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from rich.console import Console as Screen
from rich.text import Text

from hermesctl.bot.console import Console
from hermesctl.bot.keyboard import Keyboard
from hermesctl.bot.talk.commands import Commands
from hermesctl.bot.talk.editor import Editor
from hermesctl.bot.talk.view import SCHEMES, AnswerView, harmless
from hermesctl.bot.terminal import Request, Terminal, draw
from hermesctl.commands import parser
from hermesctl.commands.ask import ChatSettings, names, read_picture
from hermesctl.commands.registry import Caller, Effect, Registry
from hermesctl.commands.reply import Reply
from hermesctl.inference.conversation import Conversation, Conversations
from hermesctl.state.errors import Refusal, did_you_mean
from hermesctl.state.secrets import Secrets
from hermesctl.state.settings import Settings

_HELP = {
    "/provider": "<name> [model]: change the brain, and keep the conversation",
    "/new": "start a new conversation",
    "/image": "<path>: attach a picture",
    "/thinkon": "show thinking",
    "/thinkoff": "hide thinking",
    "/scheme": "cyber|synthwave: change the colours",
    "/help": "show this",
    "/exit": "leave, as Ctrl+D does",
}
_KEYS = "Alt+Enter: new line · Ctrl+V: paste an image · Ctrl+C: stop the answer"
_LEFT = "No longer waiting. If it started a job, that goes on: /cli-jobs cancels it."
_OWN = re.compile(r"/([A-Za-z]+)(?:\s+(.*))?", re.S)  # not a path, such as /etc/hosts


class Session(Completer):
    def __init__(
        self,
        conversations: Conversations,
        commands: Commands,
        console: Console,
        terminal: Terminal,
        registry: Registry,
        keyboard: Keyboard,
        settings: Settings,
        secrets: Secrets,
    ) -> None:
        self._conversations, self._commands, self._console = conversations, commands, console
        self._terminal, self._registry, self._keyboard = terminal, registry, keyboard
        self._settings, self._secrets = settings, secrets
        self._has_colour = sys.stdout.isatty() and not settings.environ.get("NO_COLOR")
        self._screen = Screen(color_system="auto" if self._has_colour else None, highlight=False)
        # With the answers going to a pipe, our own words stay out of it.
        self._notes = self._screen if sys.stdout.isatty() else Screen(stderr=True, no_color=True)
        self._editor = Editor(self, settings.environ)
        self._scheme, self._start = SCHEMES["cyber"], ""

    async def run(self, conversation: Conversation, caller: Caller) -> None:
        self._conversation, self._caller = conversation, caller
        chosen = self._settings.read(ChatSettings)
        self._shows_thinking = chosen.thinking
        with suppress(EOFError, KeyboardInterrupt):
            self._use(chosen.scheme or await self._first_scheme())
            self._note(f"Talking to {conversation.title}. /help lists the commands.", "main")
            self._note(_KEYS, "dim")
            while True:
                self._notes.print()
                colour = self._scheme.main * self._has_colour
                typed, self._start = await self._editor.read(colour, self._start), ""
                try:
                    await self._take(typed.strip())
                except Refusal as problem:
                    self._note(str(problem), "yellow")

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        text = document.text_before_cursor
        if text.lower().startswith("/cli-"):
            yield from self._console.get_completions(document, event)
            return
        command, _, typed = text.lower().rpartition(" ")
        words = {"": [*_HELP, "/cli-"], "/scheme": [*SCHEMES]}.get(command, [])
        with suppress(Refusal):
            words = names(self._conversation.home) if command == "/provider" else words
        yield from (Completion(w, -len(typed)) for w in words if text and w.startswith(typed))

    async def _take(self, typed: str) -> None:
        if (line := parser.strip_prefix(typed)) is not None:
            await self._run_command(self._editor.expand(line)[0])
        elif own := _OWN.fullmatch(typed):
            await self._run_own(f"/{own[1].lower()}", own[2] or "")
        elif typed:
            await self._stoppable(self._answer(typed), "Stopped.")

    async def _answer(self, typed: str) -> None:
        view = AnswerView(self._screen, self._shows_thinking, self._secrets.mask)
        self._note(f"\n{self._conversation.title}", "main")
        said = self._conversations.say(self._conversation, *self._editor.expand(typed))
        async with view.drawing(), aclosing(said) as splits:
            async for split in splits:
                view.add(split)

    async def _stoppable(self, work: Coroutine[Any, Any, None], if_stopped: str) -> None:
        """With nothing to say `if_stopped`, it cannot be stopped."""
        task = asyncio.create_task(work)
        try:
            # Only once: a second Ctrl+C would cut its cleaning up short.
            with self._editor.listening(
                lambda: if_stopped and (task.cancelling() or task.cancel())
            ):
                await asyncio.wait([task])
        finally:
            task.cancel()
        if task.cancelled():
            self._note(if_stopped, "dim")
        else:
            task.result()

    async def _run_command(self, line: str) -> None:
        call = self._terminal.parse(parser.Line.typed(line))
        if isinstance(call, Reply):
            raise Refusal(draw(call, colour=False))
        if call.command == "chat":
            raise Refusal("This is the chat. /provider changes its brain.")
        caller, command = self._caller, self._registry.commands[call.command]
        home, shell = caller.hermes_home, dict(caller.shell)
        request = Request([], False, self._has_colour, home, caller.cwd, shell)
        running = self._commands.run(call, request)
        if command.local:  # it may ask questions
            await running
        else:
            await self._stoppable(running, _LEFT * (command.effect is not Effect.CHANGES))

    async def _run_own(self, name: str, rest: str) -> None:
        conversation, words = self._conversation, rest.split()
        if name == "/provider" and 1 <= len(words) <= 2:
            await self._conversations.choose(conversation, *words)
            self._note(f"Now talking to {conversation.title}.", "main")
        elif name == "/provider":
            known = ", ".join(names(conversation.home))
            self._note(f"Talking to {conversation.title}. /provider <name> [model] takes: {known}.")
        elif name in ("/thinkon", "/thinkoff"):
            self._shows_thinking = name == "/thinkon"
            self._note(f"Thinking is {'shown' if self._shows_thinking else 'hidden'}.")
        elif name in ("/new", "/clear"):
            conversation.messages, conversation.session = [], ""
            self._note("This is a new conversation.")
        elif name == "/image" and rest:
            path = rest.strip("\"'").replace("\\ ", " ")  # as a terminal writes a dropped file
            self._start = await self._editor.attach(read_picture(path, self._caller), path) + " "
        elif name == "/scheme" and rest.lower() in SCHEMES:
            self._settings.save(ChatSettings, "scheme", rest.lower())
            self._use(rest.lower())
            self._note(f"The colours are now {rest.lower()}.", "main")
        elif name in ("/exit", "/quit"):
            raise EOFError
        elif name == "/help":
            lines = [f"{each:<10} {what}" for each, what in _HELP.items()]
            self._note("\n".join([*lines, "/cli-help  hermesctl's commands work here too", _KEYS]))
        elif name in _HELP:
            raise Refusal(f"Usage: {name} {_HELP[name]}.")
        else:
            hint = did_you_mean(name, _HELP) or " /help lists them."
            raise Refusal(f"There is no command {name[:40]}.{hint}")

    async def _first_scheme(self) -> str:
        if not self._has_colour:
            return "cyber"
        for name, scheme in SCHEMES.items():
            self._screen.print(Text.assemble(("██", scheme.main), ("██", scheme.accent), " ", name))
        name = await self._keyboard.choose("Which colours?", *SCHEMES)
        self._settings.save(ChatSettings, "scheme", name)
        return name

    def _use(self, name: str) -> None:
        self._scheme = SCHEMES[name]
        for screen in (self._screen, self._notes):
            screen.push_theme(self._scheme.theme)

    def _note(self, text: str, style: str = "") -> None:
        self._notes.print(Text(harmless(self._secrets.mask(text)), style))
