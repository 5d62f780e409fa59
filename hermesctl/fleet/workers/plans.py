"""How much of each worker's plan is left, as far as its CLI tells."""

import asyncio
import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from hermesctl.fleet.workers.catalog import Cli
from hermesctl.fleet.workers.programs import Programs
from hermesctl.fleet.workers.reading import Window, timed_window
from hermesctl.state.direct import DirectDatabase
from hermesctl.state.settings import Settings
from hermesctl.state.waiting import at_most

_PATIENCE = 10
_HELLO = {
    "id": 1,
    "method": "initialize",
    "params": {"clientInfo": {"name": "hermesctl", "version": "1"}},
}
_QUESTION = [_HELLO, {"method": "initialized"}, {"id": 2, "method": "account/rateLimits/read"}]


class Plans:
    def __init__(self, database: DirectDatabase, programs: Programs, settings: Settings) -> None:
        self._database, self._programs, self._settings = database, programs, settings

    async def note(self, id: str, windows: list[Window]) -> None:
        """Call it after every run: it also puts the worker into /cli-status."""
        sql = (
            "INSERT INTO clis VALUES (?1, NULL, ?2) ON CONFLICT DO UPDATE SET windows = ?2 WHERE ?3"
        )
        values = (id, msgspec.json.encode(windows).decode(), bool(windows))
        await self._database.write(lambda inside: inside.execute(sql, values))

    def all(self) -> dict[str, list[Window]]:
        """For each CLI seen installed, the windows that have not been reset since."""
        rows, now = self._database.read("SELECT id, windows FROM clis"), time.time()
        return {
            id: [w for w in msgspec.json.decode(text, type=list[Window]) if w.resets_at > now]
            for id, text in rows
        }

    async def ask(self, cli: Cli, program: Path) -> None:
        """Only Codex can be asked without spending a call."""
        if not (cli.run and cli.run.events == "codex"):
            return
        # An API key has no plan, and so gets an error.
        with suppress(OSError, ValueError, LookupError, TypeError):
            limits = (await self._converse(program))["result"]["rateLimits"]
            windows = [
                timed_window(w["windowDurationMins"], w["usedPercent"], w["resetsAt"])
                for w in filter(None, (limits["primary"], limits["secondary"]))
            ]
            await self.note(cli.id, windows)

    async def _converse(self, program: Path) -> Any:
        pipe, env = asyncio.subprocess.PIPE, self._programs.environment(program)
        server = await asyncio.create_subprocess_exec(
            *(program, "app-server"),
            env=env,
            cwd=self._settings.user_home,
            stdin=pipe,
            stdout=pipe,
            stderr=asyncio.subprocess.DEVNULL,
        )
        assert server.stdin and server.stdout
        try:
            server.stdin.writelines(f"{json.dumps(each)}\n".encode() for each in _QUESTION)
            async with asyncio.timeout(_PATIENCE):
                while True:
                    reply = json.loads(await server.stdout.readline())
                    if "id" in reply and reply["id"] == 2:
                        return reply
        finally:
            server.stdin.close()  # it then ends by itself, with a renewed sign-in safely saved
            if not await at_most(_PATIENCE, server.wait()):
                server.terminate()
