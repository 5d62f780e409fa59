"""`/cli-status`."""

from hermesctl.commands.brain import describe_primary, overview_data, switch_buttons
from hermesctl.commands.registry import command
from hermesctl.commands.reply import Reply, button, heading, listing, plural
from hermesctl.fleet.standings import Standings
from hermesctl.hermes.gateway import Gateways
from hermesctl.hermes.home import Home
from hermesctl.state import clock
from hermesctl.state.database import Database
from hermesctl.state.errors import Refusal
from hermesctl.state.settings import Settings
from hermesctl.state.supervisor import Supervisor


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
