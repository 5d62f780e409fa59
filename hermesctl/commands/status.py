"""`/cli-status`, `/cli-logs` and `/cli-profile`."""

from typing import Annotated, Literal

from hermesctl.commands.brain import describe_primary, overview_data, switch_buttons
from hermesctl.commands.registry import Arg, Effect, command
from hermesctl.commands.reply import Block, Reply, Table, button, code, heading, listing, plural
from hermesctl.fleet.standings import Standings
from hermesctl.hermes.gateway import Gateways
from hermesctl.hermes.home import HermesSettings, Home, Homes
from hermesctl.state import clock
from hermesctl.state.database import Database
from hermesctl.state.errors import Refusal, UsageError
from hermesctl.state.files import tail
from hermesctl.state.settings import Settings
from hermesctl.state.supervisor import Supervisor

MAX_LOG_LINES = 2000
LogName = Literal["errors", "agent", "gateway", "hermesctl"]


@command("status")
async def status(
    home: Home,
    standings: Standings,
    gateways: Gateways,
    supervisor: Supervisor,
    settings: Settings,
    database: Database,
    /,
) -> Reply:
    """Show whether Hermes is alive, and what it runs on."""
    home.require()
    gateway = gateways.state(home)
    reply = Reply([heading(f"Hermes on {home.label}")])
    reply.data = {"profile": home.profile, "gateway": gateway.phase, "gateway_pid": gateway.pid}
    try:
        overview = await standings.overview(home)
        reply.blocks += describe_primary(overview)
        reply.blocks.append(
            f"Fallbacks: {listing([s.brain.name for s in overview.chain]) or 'none'}"
        )
        reply.data |= overview_data(overview)
        if overview.primary and overview.primary.is_down:
            reply.buttons += switch_buttons(overview.healthy[:3])
        _add_crons(reply, home)
    except Refusal as problem:  # a broken file is what status is for
        reply.blocks.append(f"⚠️ {problem}")
        reply.data["problem"] = str(problem)
    reply.blocks.append(f"Gateway: {gateway.describe()}")
    if not gateway.alive:
        reply.buttons.append(button("Start gateway", "brain start"))
    reply.blocks += [f"{name}: {state}" for name, state in supervisor.states.items()]
    problems = {*settings.problems.values(), database.problem}
    reply.blocks += [f"⚠️ {problem}" for problem in problems if problem]
    if not supervisor.is_daemon:
        reply.blocks.append("hermesctl is not running. `hermesctl service install` keeps it up.")
    reply.data |= {"running": supervisor.is_daemon, "parts": dict(supervisor.states)}
    return reply


def _add_crons(reply: Reply, home: Home) -> None:
    jobs, snapshots = home.crons().jobs, home.brains().snapshots
    active = [job for job in jobs if not job.is_paused]
    skipped = sum(bool(job.drift(snapshots)) for job in active)
    soonest = min(filter(None, (job.next_run for job in active)), default=0)
    paused = sum(job.is_paused and not job.is_finished for job in jobs)
    notes = [f"{len(active)} active", *[f"{paused} paused"] * bool(paused)]
    notes += [f"next {clock.relative(soonest)}"] if soonest else []
    reply.blocks.append(f"Crons: {', '.join(notes)}")
    reply.data["crons"] = {"total": len(jobs), "active": len(active), "would_skip": skipped}
    if skipped:
        reply.blocks.append(f"⚠️ The drift guard would skip {plural(skipped, 'cron')}.")
        reply.buttons.append(button("Re-pin", "crons repin"))


@command("logs")
async def logs(
    home: Home,
    settings: Settings,
    /,
    log: Annotated[LogName, Arg("Which log; by default Hermes's agent log")] = "agent",
    lines: Annotated[int, Arg("How many lines")] = 20,
) -> Reply:
    """Show the end of a log, with keys hidden."""
    if not 1 <= lines <= MAX_LOG_LINES:
        raise UsageError(f"Ask for 1 to {MAX_LOG_LINES} lines.")
    path = (settings.home if log == "hermesctl" else home.path) / "logs" / f"{log}.log"
    found = tail(path, lines)
    body = code("\n".join(found)) if found else "It is empty."
    others = [
        button(name, "logs", log=name) for name in ("errors", "agent", "gateway") if name != log
    ]
    return Reply([heading(f"{path.name} on {home.label}"), body], others, data={"lines": found})


def profile_names(home: Home, homes: Homes, /) -> list[str]:
    return list(homes.profiles(home))


@command("profile")
async def profiles(home: Home, homes: Homes, gateways: Gateways, /) -> Reply:
    """List Hermes's profiles, and show which one the commands act on."""
    known = homes.profiles(home)
    if not known:
        home.require()
    rows = [
        [
            name + " (chosen)" * (each is home),
            _primary(each),
            f"gateway {gateways.state(each).phase}",
        ]
        for name, each in known.items()
    ]
    blocks: list[Block] = [heading("Hermes profiles"), Table(["Profile", "Brain", "Gateway"], rows)]
    others = [name for name, each in known.items() if each is not home]
    buttons = [button(f"Use {name}", "profile use", name=name) for name in others[:12]]
    return Reply(blocks, buttons, data={"profile": home.profile, "profiles": list(known)})


@command("profile use", Effect.CHANGES, implied=True)
async def use_profile(
    home: Home,
    homes: Homes,
    settings: Settings,
    /,
    name: Annotated[str, Arg("A Hermes profile", profile_names)],
) -> Reply:
    """Choose the profile that the commands act on. Hermes's own choice stays."""
    chosen = homes.profile(home, name)
    settings.require_editable(HermesSettings, "profile", "the profile")
    settings.save(HermesSettings, "profile", chosen.profile)
    blocks: list[Block] = [f"Commands now act on {chosen.label}."]
    if (own := home.active_profile()) != chosen.profile:
        blocks.append(f"The `hermes` program still uses {own} by default.")
    return Reply(blocks, data={"profile": chosen.profile})


def _primary(home: Home) -> str:
    try:
        brains = home.brains()
    except Refusal:
        return "config does not parse"
    return (
        f"{brains.of(brains.primary).name} ({brains.primary.model})" if brains.primary else "none"
    )
