"""Hermes's gateway process: whether it runs, and stopping and starting it."""

import asyncio
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import msgspec
import psutil

from hermesctl.hermes.config import Json, as_list, as_mapping
from hermesctl.hermes.home import Home, Homes
from hermesctl.hermes.lenient import read_json
from hermesctl.hermes.program import Program
from hermesctl.hermes.service import find_service
from hermesctl.jobs import processes
from hermesctl.jobs.services import Service
from hermesctl.state.errors import Refusal
from hermesctl.state.files import is_locked, tail, turn, write_atomically
from hermesctl.state.settings import Section, Settings


class GatewaySettings(Section):
    section = "gateway"
    start_timeout: float = 90
    stop_timeout: float = 20


@dataclass(frozen=True)
class GatewayState:
    alive: bool = False
    process: psutil.Process | None = None  # None while alive: out of our sight, as in a container
    phase: str = "stopped"
    active_turns: int = 0
    platforms: tuple[tuple[str, str], ...] = ()
    profiles: int = 1  # how many it serves
    exit_reason: str = ""
    ending: Literal["stopped", "restarting", "died"] = "stopped"  # how the last one went

    @property
    def pid(self) -> int | None:
        return self.process.pid if self.process else None

    def describe(self) -> str:
        if not self.alive:
            return "stopped" + (f" ({self.exit_reason})" if self.exit_reason else "")
        notes = [f"pid {self.pid}"] if self.pid else []
        notes += [f"{self.active_turns} in flight"] if self.active_turns else []
        notes += [f"shared by {self.profiles} profiles"] if self.profiles > 1 else []
        notes += [f"{name} {state}" for name, state in self.platforms if state != "connected"]
        return self.phase + (f" ({', '.join(notes)})" if notes else "")


class StartFailed(Refusal):
    def __init__(self, reason: str, log: list[str]) -> None:
        super().__init__(reason)
        self.log = log


class Gateways:
    def __init__(self, program: Program, homes: Homes, settings: Settings) -> None:
        self._program, self._homes, self._settings = program, homes, settings
        self._dead_records: dict[Path, Json] = {}

    def state(self, home: Home) -> GatewayState:
        return self._own_state(self._host(home))

    def _host(self, home: Home) -> Home:
        """The home whose gateway serves this one. The root's may serve every profile."""
        if home.path != home.root:
            served = read_json(home.root / "gateway_state.json").get("served_profiles")
            if home.profile in as_list(served) and not self._own_state(home).alive:
                return self._homes.at(home.root)
        return home

    def _own_state(self, home: Home) -> GatewayState:
        """Alive exactly when its lock is held: after a SIGKILL the files still say `running`."""
        lock = home.path / "gateway.lock"
        record, status = read_json(lock), read_json(home.path / "gateway_state.json")
        # Testing a free lock takes it for an instant, which could turn a starting gateway away.
        # So a dead gateway's record is tested once.
        if not record or record == self._dead_records.get(lock) or not is_locked(lock):
            self._dead_records[lock] = record
            reason = str(status.get("exit_reason") or "")
            if status.get("restart_requested"):
                return GatewayState(exit_reason=reason, ending="restarting")
            # Hermes writes `stopped` only for a stop that someone asked for.
            was_meant = status.get("gateway_state", "stopped") == "stopped" and not reason
            return GatewayState(exit_reason=reason, ending="stopped" if was_meant else "died")
        if status.get("pid") != record.get("pid"):
            status = {}  # still the previous gateway's
        platforms = as_mapping(status.get("platforms")).items()
        return GatewayState(
            alive=True,
            process=_process(record),
            phase=str(status.get("gateway_state") or "starting"),
            active_turns=int(status.get("active_agents") or 0),
            profiles=len(as_list(status.get("served_profiles"))) or 1,
            platforms=tuple((name, str(as_mapping(p).get("state"))) for name, p in platforms),
        )

    def any_alive(self, home: Home) -> bool:
        """In this profile or another. Profiles share the root home's sign-ins."""
        return any(self.state(each).alive for each in self._homes.profiles(home).values())

    def is_being_handled(self) -> bool:
        """Whether one of our own commands is stopping or starting a gateway."""
        return is_locked(self._settings.home / "gateway.lock")

    async def stop(self, home: Home) -> None:
        home = self._host(home)
        async with turn(self._settings.home / "gateway.lock"):
            await self._stop(home, find_service(home, self._settings), for_good=True)

    async def start(self, home: Home, *, restart: bool = False) -> GatewayState:
        """Returns only once a gateway is up: with `restart`, a new one."""
        home.require()
        home = self._host(home)
        async with turn(self._settings.home / "gateway.lock"):
            old, service = self.state(home), find_service(home, self._settings)
            if old.alive and not restart:
                return old
            # Keys exported in the shell that started the old gateway exist nowhere else.
            env, cwd = self._program.environment(home), self._settings.user_home
            if old.process:
                with suppress(psutil.Error):
                    env, cwd = env | _own_variables(old.process), Path(old.process.cwd())
            cwd = cwd if cwd.is_dir() else home.path
            if old.process and not service:
                await self._require_startable(home, env, cwd)
            await self._stop(home, service, for_good=False)
            return await self._start(home, service, env, cwd)

    async def _require_startable(self, home: Home, env: dict[str, str], cwd: Path) -> None:
        """A gateway runs on after its install has broken, as when its Python is upgraded away."""
        try:
            argv = self._program.argv(home, "gateway", "run", "--help")
            if (done := await processes.run(argv, env, timeout=60, cwd=cwd)).code:
                raise Refusal(done.complaint)
        except Refusal as problem:
            raise Refusal(
                "The gateway was left running, as `hermes` could not start a new one. "
                f"Repair Hermes's install first.\n{problem}"
            ) from None

    async def _stop(self, home: Home, service: Service | None, for_good: bool) -> None:
        old = self.state(home)
        patience = self._settings.read(GatewaySettings).stop_timeout
        if old.alive and not old.process:
            raise Refusal(
                "The gateway runs out of sight, in a container perhaps. Restart it there."
            )
        if old.process:
            _mark_planned_stop(home)
        complaint = await service.stop() if service else ""
        if service and complaint and service.is_system_wide and for_good:
            raise Refusal(f"{complaint}\nStop it with `sudo systemctl stop {service.name}`.")
        if old.process:
            try:
                await processes.end([old.process], patience)
            except psutil.AccessDenied:
                raise Refusal(
                    "The gateway belongs to another user. Run hermesctl as them."
                ) from None

    async def _start(
        self, home: Home, service: Service | None, env: dict[str, str], cwd: Path
    ) -> GatewayState:
        output = self._settings.folder("logs") / f"gateway-{home.profile}.log"
        output.unlink(missing_ok=True)
        # After many starts, as in a crash loop, Hermes sleeps for up to five minutes before the
        # next. This one was asked for, so the count begins again.
        with suppress(OSError):
            (home.path / "gateway-starts.log").unlink()
        complaint = await service.start() if service else ""
        child = None
        # A system service that we may not command comes back by itself. A user's does not.
        if not service or (complaint and not service.is_system_wide):
            argv = self._program.argv(home, "gateway", "run")
            child = processes.start_detached(argv, env, output, cwd)
        timeout = self._settings.read(GatewaySettings).start_timeout
        deadline, reason = time.monotonic() + timeout, f"It did not come up in {timeout:g} s."
        while time.monotonic() < deadline:
            await asyncio.sleep(0.05)
            state = self.state(home)
            if state.phase in ("running", "degraded"):  # up, though a platform is not
                await asyncio.sleep(0.5)  # one that dies at once is no success
                if (settled := self.state(home)).alive and settled.pid == state.pid:
                    return settled
            elif child and child.returncode is not None and not state.alive:
                reason = f"It ended with exit code {child.returncode}."
                break
        log = tail(output, 15) or tail(home.path / "logs/gateway.log", 15)
        if service and not child:
            log = await service.log() or log
        raise StartFailed(f"The gateway is down. {reason} {complaint}".strip(), log)


def _process(record: Json) -> psutil.Process | None:
    """The recorded process, unless its id has gone to another."""
    with suppress(psutil.Error, OSError, KeyError, TypeError, ValueError):
        process = psutil.Process(record["pid"])
        if psutil.LINUX:
            fields = Path(f"/proc/{process.pid}/stat").read_bytes()
            started = {fields.split()[21], fields.rpartition(b")")[2].split()[19]}
            return process if str(record["start_time"]).encode() in started else None
        return process if abs(process.create_time() * 100 - record["start_time"]) < 200 else None
    return None


def _own_variables(process: psutil.Process) -> dict[str, str]:
    marks = ("HERMES_HOME", "_HERMES_GATEWAY", "HERMESCTL_", "INVOCATION_ID", "XPC_SERVICE_NAME")
    return {name: v for name, v in process.environ().items() if not name.startswith(marks)}


def _mark_planned_stop(home: Home) -> None:
    """Tell the gateway that the coming SIGTERM is meant, as `hermes gateway stop` does."""
    record = read_json(home.path / "gateway.lock")
    marker = {
        "target_pid": record.get("pid"),
        "target_start_time": record.get("start_time"),
        "stopper_pid": os.getpid(),
        "written_at": datetime.now(UTC).isoformat(),
    }
    with suppress(OSError):
        write_atomically(home.path / ".gateway-planned-stop.json", msgspec.json.encode(marker))
