"""What every run of a worker needs: its command, following its events, and booking it."""

import math
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from typing import Literal

import msgspec

from hermesctl.fleet.ledger import Ledger
from hermesctl.fleet.workers.catalog import Cli
from hermesctl.fleet.workers.invocation import Invocation, Request, invocation
from hermesctl.fleet.workers.plans import Plans
from hermesctl.fleet.workers.programs import Programs
from hermesctl.fleet.workers.reading import Event, Reader, Verdict
from hermesctl.hermes.home import Home
from hermesctl.hermes.program import Program
from hermesctl.jobs.children import Child

_LINGER_SECONDS = 1


class WorkerCalls:
    def __init__(self, programs: Programs, hermes: Program, ledger: Ledger, plans: Plans) -> None:
        self._programs, self._hermes, self._ledger, self._plans = programs, hermes, ledger, plans

    def prepare(self, cli: Cli, home: Home, request: Request) -> Invocation:
        """With its whole environment."""
        program = self._programs.require(cli)
        call = invocation(cli, program, request)
        argv, env = call.argv, self._programs.environment(program) | call.env
        if cli.bin == "hermes":
            argv, env["HERMES_HOME"] = self._hermes.argv(home, *argv[1:]), str(home.path)
        return msgspec.structs.replace(call, argv=argv, env=env)

    async def release(self, cli: Cli) -> None:
        """For a call that was admitted, and never made."""
        await self._ledger.release(cli.backend)

    async def book(self, cli: Cli, model: str, verdict: Verdict, seconds: float | None) -> None:
        await self._ledger.record(
            cli.backend,
            model,
            verdict.outcome,
            input_tokens=verdict.tokens.input,
            output_tokens=verdict.tokens.output,
            seconds=seconds,
        )
        await self._plans.note(cli.id, verdict.windows)


async def follow(
    child: Child,
    reader: Reader,
    on_event: Callable[[Event], Awaitable[None]] | None = None,
    silence: float = math.inf,
) -> Literal["", "blocked", "silent", "done"]:
    """Until it ends, or there is a reason to end it."""
    heard_at, is_done, is_blocked = time.monotonic(), False, False
    with closing(reader):
        async for stream, lines in child.batches():
            read = reader.stdout if stream == "stdout" else reader.stderr
            events = [event for line in lines for event in read(line.decode(errors="replace"))]
            events += [] if lines else reader.poll()
            for event in events:
                if on_event:
                    await on_event(event)
                # After a restart, an old complaint may be followed by a recovery yet to be read.
                if event.kind in ("blocked", "done"):
                    is_blocked = event.kind == "blocked"
            if lines and stream == "stdout" and not (events and events[-1].kind == "retry"):
                heard_at, is_done = time.monotonic(), bool(events) and events[-1].kind == "done"
            if not lines:
                quiet = time.monotonic() - heard_at
                if is_blocked or quiet > silence:
                    return "blocked" if is_blocked else "silent"
                if is_done and reader.lingers and quiet > _LINGER_SECONDS:
                    return "done"
    return ""
