"""The terminal: running one command line, and drawing its reply."""

import getpass
import itertools
import json
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from hermesctl.bot import render
from hermesctl.commands.dispatch import Dispatcher, refused
from hermesctl.commands.parser import Line
from hermesctl.commands.registry import COMMAND_MENTION, Caller, Registry
from hermesctl.commands.reply import Address, Call, Reply, Text
from hermesctl.state.errors import Refusal
from hermesctl.state.secrets import Secrets

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # others' text must not steer the terminal
_PAINT = {"heading": "1", "quote": "2"}


class Request(msgspec.Struct, frozen=True):
    """`hermesctl NAME ARGS…`, with what matters of the shell it came from."""

    argv: list[str]
    as_json: bool = False
    colour: bool = False
    hermes_home: str = ""
    cwd: str = ""
    shell: dict[str, str] = {}
    surface: Literal["terminal", "plugin"] = "terminal"


@dataclass(frozen=True)
class Printed:
    text: str
    exit_code: int


class Terminal:
    def __init__(self, registry: Registry, dispatcher: Dispatcher, secrets: Secrets) -> None:
        self._registry, self._dispatcher, self._secrets = registry, dispatcher, secrets

    def parse(self, line: Line) -> Call | Reply:
        try:
            return self._dispatcher.parse(line)
        except Refusal as problem:
            return refused(problem).masked(self._secrets)

    async def run(
        self, call: Call, request: Request, say: Callable[[str], Awaitable[None]]
    ) -> Reply:
        async def tell(reply: Reply) -> None:
            await say(draw(reply, request.colour))

        caller = Caller(
            request.surface,
            _user(),
            Address(request.surface),
            hermes_home=request.hermes_home,
            cwd=request.cwd,
            shell=request.shell,
            tell=tell,
        )
        return await self._dispatcher.run(call, caller)

    def printed(self, reply: Reply, request: Request) -> Printed:
        """A reply as a shell command's output. Its buttons become the commands they stand for."""
        prefix = "hermesctl "
        if request.surface == "plugin":  # it is read in a chat, and has no folder for files
            reply, prefix = msgspec.structs.replace(reply, files=[]), "/cli-"
        saved = save_files(reply, request.cwd)
        text = draw(reply, request.colour and not request.as_json, prefix)
        exit_code = 0 if reply.ok else 2 if reply.data.get("error") == "usage" else 1
        if request.as_json:
            data = msgspec.to_builtins(reply.data) | ({"files": saved} if saved else {})
            return Printed(json.dumps({"ok": reply.ok, "text": text, "data": data}), exit_code)
        steps = [
            [each.label, f"hermesctl {self._registry.line(each.call)}" if each.call else each.url]
            for each in reply.buttons[:6]
        ]
        lines = [text, *(f"Saved {path}" for path in saved), *[""] * bool(steps)]
        lines += [_CONTROL.sub("", f"  {label}: {step}") for label, step in steps]
        return Printed("\n".join(lines), exit_code)


def draw(reply: Reply, colour: bool, prefix: str = "/cli-") -> str:
    def paint(text: str, style: render.Style) -> str:
        text = _CONTROL.sub("", text)
        if style == "plain":
            text = COMMAND_MENTION.sub(rf"{prefix}\1", text)
        return f"\x1b[{_PAINT[style]}m{text}\x1b[0m" if colour and style in _PAINT else text

    return render.plain(reply.blocks, paint)


def save_files(reply: Reply, folder: str) -> list[str]:
    """Returns their paths. A file that cannot be written makes the reply a failure."""
    saved = []
    for file in reply.files:
        try:
            saved.append(str(_save(file.data, Path(folder, Path(file.name).name))))
        except OSError as error:
            text = f"Could not save {file.name} in {folder}: {error.strerror}. Use another folder."
            reply.blocks, reply.ok = [*reply.blocks, Text(text, "verbatim")], False
    return saved


def _save(data: bytes, wanted: Path) -> Path:
    """Under a name that is not taken."""
    for attempt in itertools.count(1):
        path = wanted.with_stem(f"{wanted.stem}-{attempt}") if attempt > 1 else wanted
        with suppress(FileExistsError), path.open("xb") as file:
            file.write(data)
            break
    return path


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "someone"
