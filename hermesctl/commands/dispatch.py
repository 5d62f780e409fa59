"""Runs commands for every surface: one place for access, errors and masking."""

import logging
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from hermesctl.commands import parser
from hermesctl.commands.registry import (
    Caller,
    Command,
    Earlier,
    Parameter,
    Registry,
    Surface,
    main_of,
)
from hermesctl.commands.reply import Call, Reply
from hermesctl.hermes.changes import Author
from hermesctl.hermes.home import Home, Homes
from hermesctl.state.errors import Refusal, UsageError
from hermesctl.state.parts import Parts
from hermesctl.state.secrets import Secrets

log = logging.getLogger(__name__)


class Dispatcher:
    def __init__(self, registry: Registry, parts: Parts, homes: Homes, secrets: Secrets) -> None:
        self._registry, self._parts, self._homes, self._secrets = registry, parts, homes, secrets

    async def run(self, call: Call, caller: Caller, given: Mapping[Any, object] = {}) -> Reply:
        """Always a reply, with secrets masked, whatever goes wrong. `given` are its own parts."""
        try:
            home = self._homes.current(caller.hermes_home)
            home.learn_secrets()
            command = self._allowed(call, caller.surface)
            parts = self._parts_for(command.run, self._masking(caller), home, given)
            reply = await command.run(*parts, **call.arguments)
            await self._add_to(reply, command, caller, home)
        except Refusal as problem:
            reply = refused(problem)
        except Exception as error:
            log.exception("/cli-%s failed", call.command)
            cause = str(error) if isinstance(error, OSError | sqlite3.Error) else repr(error)
            advice = "/cli-logs hermesctl has the details."
            reply = refused(Refusal(f"/cli-{call.command} failed: {cause}. {advice}"))
        if caller.address.is_chat:  # which shows no data, so that need not be masked
            reply.data = {}
        return reply.masked(self._secrets)

    def suggest(self, words: Sequence[str], typed: str, caller: Caller) -> list[str]:
        """What could follow `words`, for autocomplete."""
        families = self._registry.families(caller.surface)
        if not words:
            return _matching(list(families), typed)
        family, given = families.get(words[0].lower(), []), [word.lower() for word in words[1:]]
        named = [c for c in family if c.verb and c.verb.split() == given[: len(c.verb.split())]]
        found: list[str] = []
        if command := max(named, key=lambda c: len(c.verb), default=main_of(family)):
            values = [w for w in given[len(command.verb.split()) * bool(named) :] if w[:1] != "-"]
            if len(values) < len(command.positionals):
                found = self.values(command.positionals[len(values)], values, caller)
            if typed.startswith("-"):
                found = [option.flag for option in command.options if not option.arg.hidden]
        verbs = [c.verb.split() for c in family if not c.implied]
        found += [v[len(given)] for v in verbs if v[: len(given)] == given and len(v) > len(given)]
        return _matching(list(dict.fromkeys(found)), typed)

    async def _add_to(self, reply: Reply, command: Command, caller: Caller, home: Home) -> None:
        for addition in self._registry.additions:
            if command.name in addition.commands:
                try:
                    await addition.run(*self._parts_for(addition.run, caller, home), reply=reply)
                except Exception as error:  # the command itself is done, and has to say so
                    if not isinstance(error, Refusal):
                        log.exception("An addition to /cli-%s failed", command.name)

    def values(self, parameter: Parameter, earlier: list[str], caller: Caller) -> list[str]:
        """What an argument could be right now, after the `earlier` ones."""
        if not (suggest := parameter.arg.suggest):
            return parameter.choices
        try:
            home = self._homes.current(caller.hermes_home)
            return suggest(*self._parts_for(suggest, caller, home, {Earlier: earlier}))
        except Refusal:
            return []

    def _allowed(self, call: Call, surface: Surface) -> Command:
        command = self._registry.commands.get(call.command)
        if not command or call.arguments.keys() - {p.name for p in command.parameters}:
            raise UsageError("That command has changed since. /cli-help lists today's.")
        if surface != "plugin" and command.surfaces == {"plugin"}:
            raise Refusal("That is for Hermes's agent alone, through the plugin.")
        if surface not in command.surfaces:
            raise Refusal(f"That works only in a terminal: run `hermesctl {command.name}` there.")
        return command

    def _parts_for(
        self,
        function: Callable[..., Any],
        caller: Caller,
        home: Home,
        given: Mapping[Any, object] = {},
    ) -> list[Any]:
        per_call = {Caller: caller, Home: home, Author: Author(caller.who, caller.surface), **given}
        return self._parts.of(function, per_call)

    def _masking(self, caller: Caller) -> Caller:
        return replace(caller, tell=lambda reply: caller.tell(reply.masked(self._secrets)))

    def parse(self, line: parser.Line) -> Call:
        return parser.parse(self._registry, line)


def refused(problem: Refusal) -> Reply:
    error = "usage" if isinstance(problem, UsageError) else "refused"
    return Reply([str(problem)], ok=False, data={"error": error})


def _matching(candidates: list[str], typed: str) -> list[str]:
    word = typed.lower()
    found = [candidate for candidate in candidates if word in candidate.lower()]
    return sorted(found, key=lambda candidate: not candidate.lower().startswith(word))
