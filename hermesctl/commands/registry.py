"""A command is declared once, as a typed async function. Every surface is derived from that.

    @command("crons pause", Effect.CHANGES)
    async def pause(changes: Changes, home: Home, /, job: Annotated[str, Arg("A cron")]) -> Reply:
        '''Pause a cron.'''

Parameters before `/` are parts, handed over by type. The others are the command's arguments:
positional ones first, and after `*` the `--options`.
"""

import asyncio
import enum
import importlib
import inspect
import os
import pkgutil
import re
import shlex
import types
import typing
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from hermesctl.commands.reply import Address, Call, File, Reply
from hermesctl.state.errors import UsageError, did_you_mean
from hermesctl.state.owners import Platform

Surface = Literal["terminal", Platform, "dashboard", "plugin"]
EVERYWHERE: frozenset[Surface] = frozenset(typing.get_args(Surface))
OWNER = EVERYWHERE - {"plugin"}
TERMINAL: frozenset[Surface] = frozenset({"terminal"})
KEYBOARD: frozenset[Surface] = TERMINAL | {"dashboard"}  # of which only the local listener
# What anyone in a chat with Hermes may see through its plugin, which is not told who asks.
PLUGIN_READS = (
    "status",
    "brain",
    "usage",
    "usage crons",
    "limit",
    "routes",
    "pool",
    "scan",
    "media",
    "help",
)
Handler = Callable[..., Awaitable[Reply]]


class Effect(enum.Enum):
    READS = "reads"
    CHANGES = "changes"
    SPENDS = "spends"


# A part for `Arg.suggest`: the arguments before the one being typed.
Earlier = typing.NewType("Earlier", list[str])


@dataclass(frozen=True)
class Arg:
    help: str
    suggest: Callable[..., list[str]] | None = None  # takes parts before `/`, like a command
    short: str = ""  # "w" for -w
    rest: bool = False  # the rest of the line, exactly as typed
    is_prose: bool = False  # a `rest` that never speaks of options, so one there is a slip
    hidden: bool = False  # for buttons only


async def _unheard(_: Reply) -> None:
    pass


@dataclass(frozen=True)
class Caller:
    """Who is asking. Take it as a part."""

    surface: Surface
    who: str
    address: Address = field(default_factory=lambda: Address("terminal"))
    hermes_home: str = ""  # the Hermes home that a button or a shell means, if it names one
    cwd: str = ""  # a terminal caller's
    shell: Mapping[str, str] = field(default_factory=dict)  # its PATH, and which pane it is in
    files: tuple[File, ...] = ()  # sent along with the command
    tell: Callable[[Reply], Awaitable[None]] = _unheard  # says something ahead of the reply

    def path(self, typed: str) -> Path:
        """As the caller's shell means it. `Path.expanduser` would raise for an unknown ~name."""
        return Path(self.cwd, os.path.expanduser(typed))  # noqa: PTH111

    @contextmanager
    def if_slow(self, text: str, seconds: float = 2) -> Iterator[None]:
        """Tell `text` if what is inside takes longer than `seconds`."""

        async def announce() -> None:
            await asyncio.sleep(seconds)
            await self.tell(Reply([text]))

        announcement = asyncio.create_task(announce())
        try:
            yield
        finally:
            announcement.cancel()


@dataclass(frozen=True)
class Parameter:
    name: str
    type: Any
    arg: Arg
    is_option: bool
    default: Any

    @property
    def flag(self) -> str:
        return "--" + self.name.rstrip("_").replace("_", "-")

    @property
    def required(self) -> bool:
        return self.default is inspect.Parameter.empty

    @property
    def choices(self) -> list[str]:
        is_literal = typing.get_origin(self.type) is Literal
        return [str(choice) for choice in typing.get_args(self.type) if choice] * is_literal

    @property
    def is_many(self) -> bool:
        return typing.get_origin(self.type) in (list, tuple)

    @property
    def usage(self) -> str:
        name = "|".join(self.choices) or self.name.rstrip("_")
        name += "…" * (self.arg.rest or self.is_many)
        if self.is_option:
            return f"[{self.flag}]" if self.type is bool else f"[{self.flag} {name.upper()}]"
        return f"<{name}>" if self.required else f"[{name}]"


@dataclass(frozen=True)
class Command:
    name: str  # a family, perhaps with a verb: "brain", "brain test"
    effect: Effect
    run: Handler
    surfaces: frozenset[Surface]
    implied: bool
    local: bool

    @property
    def family(self) -> str:
        return self.name.partition(" ")[0]

    @property
    def verb(self) -> str:
        return self.name.partition(" ")[2]

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.run) or "").partition("\n")[0]

    @cached_property
    def parameters(self) -> list[Parameter]:
        hints = typing.get_type_hints(self.run, include_extras=True)
        found = []
        for each in inspect.signature(self.run).parameters.values():
            if each.kind is not each.POSITIONAL_ONLY:
                kind, arg = typing.get_args(hints[each.name])
                if typing.get_origin(kind) in (types.UnionType, typing.Union):
                    kind = typing.get_args(kind)[0]  # `int | None`
                is_option = each.kind is each.KEYWORD_ONLY
                found.append(Parameter(each.name, kind, arg, is_option, each.default))
        return found

    @cached_property
    def positionals(self) -> list[Parameter]:
        return [p for p in self.parameters if not p.is_option]

    @cached_property
    def options(self) -> list[Parameter]:
        return [p for p in self.parameters if p.is_option]

    @cached_property
    def rest(self) -> Parameter | None:
        return next((p for p in self.positionals if p.arg.rest), None)

    @property
    def free_text(self) -> Parameter | None:
        """The rest of the line, where that is prose and not a name."""
        return self.rest if self.rest and not self.rest.arg.suggest else None

    @property
    def usage(self) -> str:
        order = self.options + self.positionals if self.rest else self.positionals + self.options
        shown = [p.usage for p in order if not p.arg.hidden]
        return " ".join([f"/cli-{self.family if self.implied else self.name}", *shown])

    def line(self, call: Call) -> str:
        """A call as one would type it, without the `/cli-`."""
        options: list[str] = []
        words: list[str] = []
        for parameter in self.parameters:
            value = call.arguments.get(parameter.name)
            is_empty = value == "" or value is False
            if value is None or (is_empty and parameter.default is not None):
                continue
            if not parameter.is_option:
                words += map(str, value if parameter.is_many else [value])
            elif parameter.type is bool:
                options.append(parameter.flag + "=false" * (not value))
            else:
                options += [parameter.flag, str(value)]
        is_apart = words and (self.rest or any(word.startswith("-") for word in words))
        ordered = [*options, "--", *words] if is_apart else words + options
        return " ".join([self.family if self.implied else self.name, *map(shlex.quote, ordered)])


def command(
    name: str,
    effect: Effect = Effect.READS,
    *,
    surfaces: frozenset[Surface] = OWNER,
    implied: bool = False,
    local: bool = False,
) -> Callable[[Handler], Command]:
    """Declare a command. The first line of its docstring is its summary.

    `implied`: its verb may be left out, as in `/cli-brain copilot`.
    `local`: it runs in the terminal's own process, where it can prompt, and by default only there.
    """
    if name in PLUGIN_READS and effect is Effect.READS:
        surfaces = surfaces | {"plugin"}
    surfaces = TERMINAL if local and surfaces is OWNER else surfaces
    return lambda run: Command(name, effect, run, surfaces, implied, local)


@dataclass(frozen=True)
class Background:
    """Work that runs as long as the process does, and again if it fails. It takes parts."""

    run: Callable[..., Awaitable[None]]


def background(run: Callable[..., Awaitable[None]]) -> Background:
    return Background(run)


@dataclass(frozen=True)
class Addition:
    """Adds to another family's replies. It takes parts, and then the `reply` to change."""

    commands: tuple[str, ...]
    run: Callable[..., Awaitable[None]]


def adds_to(*commands: str) -> Callable[[Callable[..., Awaitable[None]]], Addition]:
    return lambda run: Addition(commands, run)


class Registry:
    """Every command, addition and background task declared in this package."""

    def __init__(self) -> None:
        declared = self.declared = list(_declarations())
        self.commands = {each.name: each for each in declared if isinstance(each, Command)}
        self.background = list(dict.fromkeys(d for d in declared if isinstance(d, Background)))
        self.additions = list(dict.fromkeys(d for d in declared if isinstance(d, Addition)))
        self._families: dict[Surface | None, dict[str, list[Command]]] = defaultdict(dict)
        for each in sorted(self.commands.values(), key=lambda c: (c.family, bool(c.verb))):
            for surface in (None, *each.surfaces):
                self._families[surface].setdefault(each.family, []).append(each)

    def families(self, surface: Surface | None = None) -> dict[str, list[Command]]:
        return self._families[surface]

    def family(self, name: str) -> list[Command]:
        if name not in self.families():
            hint = did_you_mean(name, self.families(), "/cli-") or " /cli-help lists them."
            raise UsageError(f"There is no command /cli-{name[:40]}.{hint}")
        return self.families()[name]

    def line(self, call: Call) -> str:
        return self.commands[call.command].line(call)

    def with_text(self, call: Call, text: str) -> Call:
        rest = self.commands[call.command].rest
        return Call(call.command, call.arguments | ({rest.name: text} if rest else {}))


def main_of(family: list[Command]) -> Command | None:
    """The command that takes the arguments when no verb is given."""
    return next(iter([c for c in family if c.implied] + [c for c in family if not c.verb]), None)


def _declarations() -> Iterator[object]:
    package = importlib.import_module(__name__.rpartition(".")[0])
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        yield from vars(importlib.import_module(module.name)).values()


COMMAND_MENTION = re.compile(r"(?<![\w/])/cli-([a-z]+)")
