"""Builds the parts, and starts and stops them."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from logging.handlers import RotatingFileHandler
from typing import Any, TypeVar

from hermesctl.bot.chat import Chat
from hermesctl.bot.control import ControlSocket
from hermesctl.bot.keyboard import Keyboard
from hermesctl.bot.outbox import Outbox
from hermesctl.bot.platforms import Platforms
from hermesctl.bot.talk import Window
from hermesctl.bot.terminal import Printed, Request, Terminal
from hermesctl.commands.ask import ChatWindow
from hermesctl.commands.parser import Line
from hermesctl.commands.registry import Registry
from hermesctl.commands.reply import Call, Notifier, Reply
from hermesctl.commands.setup import Prompts, TokenChecker
from hermesctl.fleet.moving_in import MovingIn
from hermesctl.hermes.changes import Changes
from hermesctl.hermes.home import Homes
from hermesctl.hermes.program import Program
from hermesctl.jobs.replacement import Replacement, adopt_children, fingerprint, start_again
from hermesctl.state import instance
from hermesctl.state.database import Database, open_database
from hermesctl.state.errors import Refusal
from hermesctl.state.owners import PLATFORMS
from hermesctl.state.parts import Parts
from hermesctl.state.secrets import MaskingFormatter, Secrets
from hermesctl.state.settings import General, Settings
from hermesctl.state.supervisor import Supervisor

log = logging.getLogger(__name__)
T = TypeVar("T")


@asynccontextmanager
async def assembled(environ: Mapping[str, str]) -> AsyncIterator[Parts]:
    """Everything a command needs, with nothing running."""
    secrets = Secrets()
    settings = Settings(environ, secrets)
    async with AsyncExitStack() as stack:
        _log_to(stack, _log_file(settings), secrets)
        is_alone = instance.running_pid(settings.home) in (None, os.getpid())
        opening = open_database(settings.home / "state.db", check=is_alone)
        database = await stack.enter_async_context(opening)
        parts = Parts(stack, secrets, settings, database, Registry())
        for section in (General, *PLATFORMS.values()):
            settings.read(section)
        parts.provide(Notifier, parts.get(Outbox))
        parts.provide(ChatWindow, parts.get(Window))
        parts.provide(TokenChecker, parts.get(Platforms))
        try:
            await parts.get(Changes).recover()
        except (Refusal, OSError) as problem:
            log.warning("An interrupted change is still open: %s", problem)
        try:
            await parts.get(MovingIn).run(parts.get(Homes).current())
        except (Refusal, OSError) as problem:
            log.warning("The CLI Orchestrator plugin's state was not imported: %s", problem)
        try:
            yield parts
        finally:
            await parts.get(Supervisor).aclose()  # tasks end before the parts they use


@asynccontextmanager
async def running(environ: Mapping[str, str], screen_level: int) -> AsyncIterator[Parts]:
    """The process: the socket, the platforms, the web app and all background work."""
    from hermesctl.bridge import web
    from hermesctl.bridge.dashboard import menu

    async with AsyncExitStack() as stack:
        stack.enter_context(instance.claim(Settings(environ, Secrets()).home))
        parts = await stack.enter_async_context(assembled(environ))
        _log_to(stack, _Screen(screen_level), parts.get(Secrets))
        supervisor = parts.get(Supervisor)
        supervisor.is_daemon = True
        await parts.get(Outbox).start()
        stack.push_async_callback(parts.get(Outbox).settle)
        await parts.get(Chat).start()
        await parts.get(ControlSocket).start()
        if problem := parts.get(Database).problem:
            await parts.get(Outbox).send(Reply([f"⚠️ {problem}"], ok=False))

        def with_parts(work: Callable[..., Awaitable[None]]) -> Callable[[], Awaitable[None]]:
            return lambda: work(*parts.of(work))

        for platform in PLATFORMS:
            supervisor.keep_running(
                platform, partial(parts.get(Platforms).keep_connected, platform)
            )
        supervisor.keep_running("web", with_parts(web.serve))
        supervisor.keep_running("public web", with_parts(web.serve_public))
        supervisor.keep_running("menu button", with_parts(menu.keep_current))
        for each in parts.get(Registry).background:
            supervisor.keep_running(each.run.__name__.replace("_", " "), with_parts(each.run))
        await parts.get(Program).version()  # the first look is slow, and a switch needs it
        log.info("hermesctl is running on %s", parts.get(Settings).home)
        yield parts


async def run_service(environ: Mapping[str, str]) -> None:
    """It starts over on a damaged database, and on an upgrade."""
    adopt_children()
    our_code = fingerprint()
    while True:
        async with running(environ, logging.INFO) as parts:
            upgraded = await unless_damaged(parts, parts.get(Replacement).wait(our_code))
        if upgraded:
            await asyncio.get_running_loop().shutdown_default_executor()  # a change being written
            start_again()


async def unless_damaged(parts: Parts, work: Coroutine[Any, Any, T]) -> asyncio.Task[T] | None:
    """The finished `work`, or None once the database is found damaged. `running` again mends it."""
    found = parts.get(Database).watching.found
    working, watching = asyncio.create_task(work), asyncio.create_task(found.wait())
    try:
        await asyncio.wait([working, watching], return_when=asyncio.FIRST_COMPLETED)
    finally:
        working.cancel()
        watching.cancel()
        await asyncio.gather(working, watching, return_exceptions=True)
    return None if found.is_set() else working


async def run_command(environ: Mapping[str, str], request: Request) -> Printed:
    """One command by itself, with no process behind it."""

    async def say(text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    async with assembled(environ) as parts:
        terminal = parts.get(Terminal)
        reply = terminal.parse(Line.from_argv(request.argv))
        if isinstance(reply, Call):
            if parts.get(Registry).commands[reply.command].local:
                parts.provide(Prompts, parts.get(Keyboard))
            reply = await terminal.run(reply, request, say)
        return terminal.printed(reply, request)


def until_signalled(work: Coroutine[Any, Any, object]) -> None:
    """Run `work`. SIGTERM, SIGHUP and Ctrl+C unwind it cleanly."""

    async def main() -> None:
        task = asyncio.create_task(work)
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    asyncio.run(main())


class _Screen(logging.Handler):
    """Looks `sys.stderr` up each time, since the console replaces it while it prompts."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # a closed terminal, or a full disk
            print(self.format(record), file=sys.stderr, flush=True)


def _log_file(settings: Settings) -> logging.Handler:
    path = settings.folder("logs") / "hermesctl.log"
    return RotatingFileHandler(path, maxBytes=2 << 20, backupCount=2, encoding="utf-8", delay=True)


def _log_to(stack: AsyncExitStack, handler: logging.Handler, secrets: Secrets) -> None:
    handler.setFormatter(MaskingFormatter(secrets))
    logging.getLogger("hermesctl").setLevel(logging.INFO)  # libraries stay at WARNING
    logging.getLogger().addHandler(handler)
    logging.raiseExceptions = False  # a log that cannot be written would print records unmasked

    @stack.callback
    def close() -> None:
        logging.getLogger().removeHandler(handler)
        with suppress(OSError):
            handler.close()
