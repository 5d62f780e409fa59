"""`hermesctl service`: keeping hermesctl up through logouts and reboots."""

import asyncio
import hashlib
import re
import sys
import time

from hermesctl.commands.registry import TERMINAL, Effect, command
from hermesctl.commands.reply import Block, Reply, code
from hermesctl.hermes.program import Program
from hermesctl.jobs.services import Launchd, Service, Systemd
from hermesctl.state import instance
from hermesctl.state.database import Database
from hermesctl.state.errors import Refusal
from hermesctl.state.files import read_text, tail, write_atomically
from hermesctl.state.settings import PREFIX, Settings

_START_TIMEOUT = 20
_CARRIED = re.compile(
    r"(?i)PATH|HERMES_HOME|HERMES_WEBGPU_PORT|PI_CODING_AGENT_DIR|LANG|TZ|SSL_CERT_(FILE|DIR)"
    r"|(https?|no)_proxy"
)


@command("service install", Effect.CHANGES, local=True)
async def install(settings: Settings, program: Program, database: Database, /) -> Reply:
    """Run hermesctl as a service, under systemd or launchd."""
    service = own_service(settings)
    if (pid := instance.running_pid(settings.home)) and not await service.is_active():
        raise Refusal(f"hermesctl is running outside the service (pid {pid}). Stop it first.")
    env = {name: value for name, value in settings.environ.items() if _CARRIED.fullmatch(name)}
    env[f"{PREFIX}HOME"] = str(settings.home)
    if hermes := program.find():
        env["PATH"] = f"{env.get('PATH', '')}:{hermes.parent}"
    _store_variables(settings)
    existed = service.path.exists()
    service.path.parent.mkdir(parents=True, exist_ok=True)
    await _write(service, sys.executable, env, database)
    if complaint := await service.enable():
        if not existed:
            await service.disable()
            service.path.unlink()
        raise Refusal(
            f"The service manager refused: {complaint}\n"
            "Where there is none, as in most containers, have your supervisor run `hermesctl run`."
        )
    deadline = time.monotonic() + _START_TIMEOUT
    while instance.running_pid(settings.home) in (None, pid):
        if time.monotonic() > deadline:
            log = await service.log() or tail(settings.home / "logs/hermesctl.log", 15)
            return Reply(["It is installed, but did not start:", code("\n".join(log))], ok=False)
        await asyncio.sleep(0.1)
    blocks: list[Block] = [f"hermesctl now runs as a service ({service.path})."]
    blocks.append(await service.outlive_logout() or "It survives logout and reboot.")
    return Reply(blocks, data={"path": str(service.path)})


@command("service uninstall", Effect.CHANGES, local=True)
async def uninstall(settings: Settings, /) -> Reply:
    """Stop the service and remove it. Settings and history stay."""
    service = own_service(settings)
    if not service.path.exists():
        return Reply(["The service is not installed."])
    if (complaint := await service.disable()) and await service.is_active():
        raise Refusal(f"The service could not be stopped: {complaint}")
    service.path.unlink()
    return Reply(["The service is removed."])


@command("service status", surfaces=TERMINAL, implied=True)
async def status(settings: Settings, /) -> Reply:
    """Show whether the service is installed and running."""
    service, pid = own_service(settings), instance.running_pid(settings.home)
    installed = service.path.exists()
    active = installed and bool(pid) and await service.is_active()
    if not installed:
        text = "The service is not installed. `hermesctl service install` sets it up."
    elif active:
        text = f"The service is running (pid {pid}, {service.path})."
    else:
        text = "The service is installed, and not running. `hermesctl service install` restarts it."
    return Reply([text], data={"installed": installed, "active": active, "pid": pid}, ok=active)


def own_service(settings: Settings) -> Service:
    is_usual = settings.home == settings.user_home / ".hermesctl"
    suffix = "" if is_usual else "-" + hashlib.sha256(bytes(settings.home)).hexdigest()[:8]
    kind, ending = (Launchd, "plist") if sys.platform == "darwin" else (Systemd, "service")
    path = settings.user_home / kind.FOLDER / f"hermesctl{suffix}.{ending}"
    return kind(path, settings.child_environment())


async def refresh(settings: Settings, database: Database) -> bool:
    """Bring the service's file up to this version, unless the owner has edited it."""
    service, last = own_service(settings), await database.recall("service")
    if not last or last["text"] != read_text(service.path):
        return False
    if last["text"] == _definition(service, last["python"], last["env"]):
        return False
    await _write(service, last["python"], last["env"], database)
    if complaint := await service.reload():
        raise Refusal(complaint)
    return True


def _definition(service: Service, python: str, env: dict[str, str]) -> str:
    # -P: a service starts in the user's home, whose own files must not be imported.
    return service.definition([python, "-P", "-m", "hermesctl", "run"], env)


async def _write(service: Service, python: str, env: dict[str, str], database: Database) -> None:
    write_atomically(service.path, text := _definition(service, python, env))
    await database.remember("service", {"python": python, "env": env, "text": text})


def _store_variables(settings: Settings) -> None:
    """A service has no shell. Its settings go to `.env`, since anyone may read a unit's."""
    ours = {
        n: v for n, v in settings.environ.items() if n.startswith(PREFIX) and n != f"{PREFIX}HOME"
    }
    if ours:
        settings.save_variables(ours)
