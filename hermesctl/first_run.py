"""`hermesctl` with no arguments: the process, a guided set-up where needed, and the console."""

import asyncio
import logging
import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

from hermesctl import app
from hermesctl.bot.console import Console
from hermesctl.bot.keyboard import Keyboard
from hermesctl.bot.terminal import Request
from hermesctl.commands.service import own_service
from hermesctl.commands.setup import Prompts
from hermesctl.state.database import Database
from hermesctl.state.owners import CODE_LIFETIME, PLATFORMS, Owners
from hermesctl.state.parts import Parts
from hermesctl.state.settings import Settings


async def main(environ: Mapping[str, str]) -> None:
    keyboard = Keyboard()  # the same one after a restart, so that no piped line is lost
    while True:
        async with app.running(environ, logging.WARNING) as parts:
            parts.provide(Keyboard, keyboard)
            parts.provide(Prompts, keyboard)
            with keyboard.sharing_the_screen():
                session = await app.unless_damaged(parts, _attend(parts, keyboard))
        if not session:
            continue
        if session.result() == "left":
            return None
        # The service can start only now that this copy has stopped.
        printed = await app.run_command(environ, Request(["service", "install"]))
        print(printed.text, end="\n\n")
        if printed.exit_code == 0:
            return print("From now on, use your chat, or commands such as `hermesctl status`.")


async def _attend(parts: Parts, keyboard: Keyboard) -> Literal["left", "wants the service"]:
    if problem := parts.get(Database).problem:
        print(f"⚠️ {problem}", end="\n\n")
    console = parts.get(Console)
    await console.run("brain")
    if await _wants_service(parts, keyboard, console):
        return "wants the service"
    print("Type a command such as /cli-help, or a button's number. Ctrl+D leaves.")
    await console.loop()
    return "left"


async def _wants_service(parts: Parts, keyboard: Keyboard, console: Console) -> bool:
    """Offer the set-up, once. It ends with the offer of the service."""
    database, owners = parts.get(Database), parts.get(Owners)
    if not keyboard.is_interactive or await database.recall("set-up offered"):
        return False
    try:
        while not any(map(owners.token, PLATFORMS)):
            platform = await keyboard.choose("Connect a chat?", *PLATFORMS, "later")
            if platform == "later":
                print("Whenever you like: /cli-connect telegram, or /cli-connect discord.")
                break
            if "code" in (await console.run(f"connect {platform}")).data:
                await _wait_for_pairing(owners, platform, keyboard)
        with suppress(sqlite3.Error):  # a full disk
            await database.remember("set-up offered", True)
        if own_service(parts.get(Settings)).path.exists():
            return False
        question = "Install hermesctl as a service, so that it survives logout and reboot?"
        return await keyboard.choose(question, "yes", "no") == "yes"
    except (EOFError, KeyboardInterrupt):
        return False


async def _wait_for_pairing(owners: Owners, platform: str, keyboard: Keyboard) -> None:
    async def skipped() -> None:
        with suppress(EOFError, KeyboardInterrupt):
            await keyboard.line("Waiting for you there. Enter skips this. ")

    skip = asyncio.create_task(skipped())
    with suppress(TimeoutError):
        async with asyncio.timeout(CODE_LIFETIME):
            while not (owners.users(platform) or skip.done()):
                await asyncio.sleep(0.2)
    skip.cancel()
    await asyncio.wait([skip])
    print(
        "Paired." if owners.users(platform) else f"Not paired. For a new code: /cli-pair {platform}"
    )
