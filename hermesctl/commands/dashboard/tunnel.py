"""Runs cloudflared or Tailscale, pointed at the second listener and at nothing else."""

import asyncio
import os
import re
import shutil
from dataclasses import dataclass

from hermesctl.fleet.workers.programs import Programs
from hermesctl.jobs.children import Child, Pacer
from hermesctl.state.addresses import Addresses
from hermesctl.state.database import Database
from hermesctl.state.errors import Refusal
from hermesctl.state.settings import General, Settings
from hermesctl.state.supervisor import Supervisor

_PATIENCE = 45
_LONGEST_WAIT = 300
_FOR_EVER = 10 * 365 * 86400
_TAILNET = r"^\s*(https://[\w.-]+\.ts\.net)"


@dataclass(frozen=True)
class Way:
    argv: tuple[str, ...]  # the listener's address follows
    address: str  # a pattern that finds the public one in its output
    ready: str = ""  # what it says once that works


WAYS = {
    "cloudflared": Way(
        # The owner's own config could send the new address to other services.
        ("cloudflared", "tunnel", "--config", os.devnull, "--no-autoupdate", "--url"),
        r"(https://(?!api\.)[a-z0-9-]+\.trycloudflare\.com)",
        "Registered tunnel connection",
    ),
    "tailscale": Way(("tailscale", "serve"), _TAILNET),
    "funnel": Way(("tailscale", "funnel"), _TAILNET),
}


class Tunnel:
    def __init__(
        self,
        addresses: Addresses,
        programs: Programs,
        settings: Settings,
        database: Database,
        supervisor: Supervisor,
    ) -> None:
        self._addresses, self._programs, self._settings = addresses, programs, settings
        self._database, self._supervisor = database, supervisor
        self._folder = settings.home / "tunnel"
        self._way, self._turn = "", asyncio.Lock()
        self._keeper: asyncio.Task[None] | None = None

    def choose(self, way: str) -> str:
        names = [way or self._way] if way or self._way else [*WAYS]
        for name in names:
            if self._programs.which(WAYS[name].argv[0]):
                return name
        missing = " or ".join(dict.fromkeys(WAYS[name].argv[0] for name in names))
        raise Refusal(
            f"A tunnel needs {missing}, which is not installed. cloudflared needs no account: "
            "https://github.com/cloudflare/cloudflared/releases. With a proxy of your own, set "
            "HERMESCTL_PUBLIC_URL instead."
        )

    async def open(self, way: str) -> None:
        async with self._turn:
            if way == self._way and self._addresses.tunnel:
                return
            await self._close()
            try:
                child = await self._connect(way)
                await self._database.remember("tunnel", way)
            except BaseException:
                await self._close()
                raise
            self._way, self._keeper = way, self._supervisor.spawn(self._keep(way, child))

    async def close(self) -> None:
        async with self._turn:
            await self._close()

    async def resume(self) -> None:
        """Bring back the tunnel that the owner left open."""
        async with self._turn:
            if not self._keeper and (way := await self._database.recall("tunnel")):
                self._way, self._keeper = way, self._supervisor.spawn(self._keep(way, None))
            elif not self._keeper:
                await self._disconnect()  # one that a crash left behind

    async def _close(self) -> None:
        await self._database.remember("tunnel", "")
        if self._keeper:
            self._keeper.cancel()
            await asyncio.wait([self._keeper])
        self._way, self._keeper = "", None
        await self._disconnect()
        self._supervisor.states.pop("tunnel", None)

    async def _keep(self, way: str, child: Child | None) -> None:
        wait = 1
        try:
            while True:
                try:
                    child = child or await self._connect(way)
                    wait = 1
                    await child.wait()
                    problem = f"{way} ended"
                except (Refusal, OSError) as failure:
                    problem = str(failure).partition("\n")[0]
                await self._disconnect()
                self._supervisor.report("tunnel", f"down, trying again: {problem}", is_problem=True)
                await asyncio.sleep(wait)
                child, wait = None, min(wait * 2, _LONGEST_WAIT)
        finally:
            await self._disconnect()

    async def _connect(self, name: str) -> Child:
        await self._disconnect()
        way, port = WAYS[self.choose(name)], self._settings.read(General).public_port
        await self._listen(port)
        self._folder.mkdir(mode=0o700)
        child, program = Child(self._folder, Pacer()), self._programs.which(way.argv[0])
        argv = [program or way.argv[0], *way.argv[1:], f"http://127.0.0.1:{port}"]
        child.start(argv, self._settings.child_environment(), self._folder, "", _FOR_EVER)
        address = ""
        try:
            async with asyncio.timeout(_PATIENCE):
                async for line in child.lines():
                    address = found[1] if (found := re.search(way.address, line)) else address
                    if address and way.ready in line:
                        self._addresses.tunnel = address
                        self._supervisor.report("tunnel", f"open, through {name}")
                        return child
            problem = "ended"
        except TimeoutError:
            problem = f"gave no address in {_PATIENCE} s"
        raise Refusal(f"{way.argv[0]} {problem}. Mend what it says, and retry.\n{child.complaint}")

    async def _listen(self, port: int) -> None:
        """The port has to be ours first, or the tunnel would publish another program."""
        self._addresses.is_tunnel_wanted = True
        self._addresses.changed.set()
        for _ in range(100):
            if self._addresses.is_listening:
                return
            if "public web" in self._supervisor.states:
                break
            await asyncio.sleep(0.05)
        problem = self._supervisor.states.get("public web", f"port {port} did not open. Try again.")
        raise Refusal(f"No tunnel was opened: {problem}")

    async def _disconnect(self) -> None:
        self._addresses.tunnel = ""
        if self._folder.exists():
            await Child(self._folder, Pacer()).end()
            shutil.rmtree(self._folder)
        self._addresses.is_tunnel_wanted = False
        self._addresses.changed.set()
