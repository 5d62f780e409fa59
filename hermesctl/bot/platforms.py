"""Keeps each chat platform connected while it has a token. Without one it is never imported."""

import asyncio
import importlib
from typing import Any

from hermesctl.commands.setup import BotIdentity
from hermesctl.hermes.home import Homes
from hermesctl.state.errors import Refusal
from hermesctl.state.owners import Owners
from hermesctl.state.parts import Parts
from hermesctl.state.settings import Settings
from hermesctl.state.supervisor import Supervisor

_TOKEN_POLL_SECONDS = 2


class BadToken(Refusal):
    def __init__(self, platform: str) -> None:
        super().__init__(
            f"{platform.title()} refuses that token. "
            f"Copy it again, and run `hermesctl connect {platform}`."
        )


class Platforms:
    """A platform is a module here with `serve(parts…, /)` and `identify(settings, token)`."""

    def __init__(
        self, parts: Parts, owners: Owners, homes: Homes, settings: Settings, supervisor: Supervisor
    ) -> None:
        self._parts, self._owners, self._homes = parts, owners, homes
        self._settings, self._supervisor = settings, supervisor

    async def check(self, platform: str, token: str) -> BotIdentity:
        if not (token.isascii() and token.isprintable()) or " " in token:
            raise BadToken(platform)
        identity: BotIdentity = await (await _load(platform)).identify(self._settings, token)
        return identity

    async def keep_connected(self, platform: str) -> None:
        while True:
            token = self._owners.token(platform)
            changed = asyncio.create_task(self._until_changed(platform, token))
            serving = asyncio.create_task(self._serve(platform, token))
            try:
                await asyncio.wait([changed, serving], return_when=asyncio.FIRST_COMPLETED)
                if serving.done():
                    serving.result()
                    await changed
            finally:
                changed.cancel()
                serving.cancel()
                await asyncio.wait([changed, serving])

    async def _serve(self, platform: str, token: str) -> None:
        """Returns only when this token will never work."""
        if not token:
            self._supervisor.states.pop(platform, None)
            return None
        try:
            self._homes.refuse_gateway_token(token)
        except Refusal as problem:
            return self._supervisor.report(platform, str(problem), is_problem=True)
        self._supervisor.report(platform, "connecting")
        serve = (await _load(platform)).serve
        try:
            await serve(*self._parts.of(serve))
        except BadToken as problem:
            self._supervisor.report(platform, str(problem), is_problem=True)

    async def _until_changed(self, platform: str, token: str) -> None:
        while self._owners.token(platform) == token:
            await asyncio.sleep(_TOKEN_POLL_SECONDS)


def connected_as(name: str, platform: str, owners: Owners) -> str:
    nobody = f", but nobody is paired: run `hermesctl pair {platform}`"
    return f"connected as {name}{'' if owners.users(platform) else nobody}"


async def _load(platform: str) -> Any:
    return await asyncio.to_thread(importlib.import_module, f"hermesctl.bot.{platform}")
