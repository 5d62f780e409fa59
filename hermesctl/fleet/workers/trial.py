"""The live check: one tiny real task, which is what moves a worker into the fleet."""

import asyncio
import tempfile
import time
from pathlib import Path

import msgspec

from hermesctl.fleet.ledger import Ledger
from hermesctl.fleet.workers.catalog import Cli, Level
from hermesctl.fleet.workers.invocation import Request
from hermesctl.fleet.workers.readers import reader
from hermesctl.fleet.workers.reading import Context, Verdict
from hermesctl.fleet.workers.running import WorkerCalls, follow
from hermesctl.hermes.home import Home
from hermesctl.jobs.children import Child, Pacer
from hermesctl.state.errors import Refusal

PATIENCE = 90
_AT_ONCE = 3  # some take a gigabyte each
_TASK = "Reply with the single word PONG. Use no tools."
_LEVELS: tuple[Level, ...] = ("read-only", "edit", "commands")


class Trials:
    def __init__(self, calls: WorkerCalls, ledger: Ledger) -> None:
        self._calls, self._ledger = calls, ledger
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def run(self, cli: Cli, home: Home, model: str = "") -> tuple[Verdict, float]:
        """The verdict and the seconds it took. It runs despite a cooldown, but not past a cap."""
        level: Level = next((each for each in _LEVELS if cli.can(each)), "edit")
        return await self.perform(cli, home, Request(_TASK, level, model), PATIENCE)

    async def perform(
        self, cli: Cli, home: Home, request: Request, patience: float, cwd: Path | None = None
    ) -> tuple[Verdict, float]:
        """The same for any request, in an empty folder unless one is given."""
        call = self._calls.prepare(cli, home, request)
        async with self._turns:
            if denial := await self._ledger.admit(cli.backend, despite_rest=True):
                raise Refusal(f"{cli.name} is {denial.why}. /cli-limit changes its caps.")
            began = time.time()
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                child, cwd = Child(Path(folder), Pacer()), cwd or Path(folder, "work").resolve()
                cwd.mkdir(exist_ok=True)
                context = Context(call.env, began, call.session, folder=str(cwd), home=home)
                try:
                    child.start(call.argv, call.env, cwd, call.stdin, patience)
                    await follow(child, read := reader(cli, context))
                finally:
                    await child.end()
                ending, seconds = child.ending, time.time() - began
        verdict = read.verdict(ending if isinstance(ending, int) else None)
        if ending == "timeout" and verdict.kind == "failed":
            verdict = msgspec.structs.replace(verdict, detail=f"No answer in {patience:g} s.")
        await self._calls.book(cli, request.model, verdict, seconds)
        return verdict, seconds
