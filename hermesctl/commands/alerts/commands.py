"""`/cli-alerts`, `/cli-crons rerun`, and what incidents add to other replies."""

import time
from pathlib import Path
from typing import Annotated

import msgspec

from hermesctl.commands import crons
from hermesctl.commands.alerts.messages import Messages, fixes, missed_crons, rerun_button
from hermesctl.commands.alerts.notices import AlertSettings, Notices, quiet_span
from hermesctl.commands.brain import SWITCHES
from hermesctl.commands.dispatch import Dispatcher
from hermesctl.commands.registry import Arg, Caller, Effect, adds_to, command
from hermesctl.commands.reply import Block, Call, Reply, Text, button, heading
from hermesctl.commands.temporary import seconds_in
from hermesctl.fleet.calendar import Calendar
from hermesctl.fleet.health import HealthBook, backend_id
from hermesctl.fleet.returns import Returns
from hermesctl.fleet.watch.incidents import Incident, Incidents
from hermesctl.hermes.home import Home, Homes
from hermesctl.state import clock
from hermesctl.state.errors import Refusal, UsageError
from hermesctl.state.settings import Settings
from hermesctl.state.supervisor import Supervisor

_SHOWN = 5
_SUBJECTS = ("gateway", "config", "drift", "cron file", "caps", "pool")


@command("alerts")
async def show(
    home: Home,
    homes: Homes,
    incidents: Incidents,
    notices: Notices,
    calendar: Calendar,
    settings: Settings,
    supervisor: Supervisor,
    /,
) -> Reply:
    """List the open incidents of every profile, and the latest that ended."""
    unclosed = await incidents.unclosed()
    ongoing = [each for each in unclosed if not each.calm_since]
    ended = [each for each in unclosed if each.calm_since] + await incidents.latest_closed(_SHOWN)
    blocks: list[Block] = [heading("Open incidents")]
    blocks += [_line(each, home, homes) for each in ongoing] or ["None."]
    if ended:
        blocks += ["", heading("Ended"), *(_line(each, home, homes) for each in ended[:_SHOWN])]
    mutes, quiet = await notices.mutes(home), settings.read(AlertSettings).quiet_hours
    for subject, until in mutes.items():
        blocks.append(f"Muted until {calendar.wall_time(until)}: {_name(subject)}.")
    blocks += [f"Quiet hours: {quiet}."] if quiet_span(quiet) else []
    if not supervisor.is_daemon:
        blocks.append("hermesctl is not running, so nothing is being watched.")
    own = [each for each in ongoing if each.home == str(home.path)]
    buttons = [button("Brains", "brain")] * any(each.brain for each in own)
    buttons += [fixes(each)[0] for each in own if not each.brain][:6]
    buttons += [button("Unmute", "alerts unmute")] * bool(mutes)
    data = {"incidents": _data(ongoing, homes), "ended": _data(ended, homes), "muted": mutes}
    return Reply(blocks, buttons, data=data)


@command("alerts mute", Effect.CHANGES)
async def mute(
    home: Home,
    incidents: Incidents,
    notices: Notices,
    messages: Messages,
    /,
    what: Annotated[str, Arg("A brain, cron, gateway, config, drift, caps, pool or all")] = "all",
    *,
    for_: Annotated[str, Arg("How long; by default a day")] = "1d",
) -> Reply:
    """Send no alerts about something for a while. It is still recorded."""
    known = [each.subject for each in await incidents.unclosed()]
    if what[:1].isdigit() and what[-1] in "smhdw" and len(what) < 6:
        what, for_ = "all", what  # `/cli-alerts mute 2h`
    subject = what if what in known or what.startswith("cron:") else _subject(home, what.lower())
    until = time.time() + seconds_in(for_)
    await notices.mute(home, subject, until)
    text = f"Muted {_name(subject)} on {home.label} until {messages.when(until)}."
    return Reply([text], [button("Unmute", "alerts unmute")], data={"until": until})


@command("alerts unmute", Effect.CHANGES)
async def unmute(home: Home, notices: Notices, /) -> Reply:
    """End every mute."""
    await notices.unmute(home)
    return Reply([f"Nothing is muted on {home.label}."])


@command("alerts quiet", Effect.CHANGES)
async def quiet(
    settings: Settings,
    /,
    hours: Annotated[str, Arg("Such as 22:00-07:00, or off", rest=True)],
) -> Reply:
    """Set the daily hours in which alerts wait, in your time zone."""
    try:
        span = quiet_span(hours)
    except ValueError:
        raise UsageError(
            "Quiet hours look like 22:00-07:00 or 10pm-7am. `off` ends them."
        ) from None
    settings.require_editable(AlertSettings, "quiet_hours", "the quiet hours")
    text = f"{span[0]:%H:%M}-{span[1]:%H:%M}" if span else ""
    settings.save(AlertSettings, "quiet_hours", text)
    said = f"Alerts wait during {text}." if span else "Alerts are sent at any hour."
    return Reply([said], data={"quiet_hours": text})


@command("crons rerun", Effect.SPENDS)
async def rerun(
    home: Home,
    caller: Caller,
    dispatcher: Dispatcher,
    /,
    ids: Annotated[list[str], Arg("Only these", hidden=True)] = [],  # noqa: B006
) -> Reply:
    """Run the crons whose last run failed or was skipped, one after another."""
    results = {}
    for job in missed_crons(home):
        if job.id in ids or not ids:
            results[job.id] = await dispatcher.run(Call(crons.run.name, {"job": [job.id]}), caller)
    blocks = [block for each in results.values() for block in each.blocks]
    data = {"ran": {id: each.ok for id, each in results.items()}}
    return Reply(blocks or ["No cron was missed."], data=data, ok=all(data["ran"].values()))


@adds_to("status")
async def open_incidents(home: Home, homes: Homes, incidents: Incidents, /, reply: Reply) -> None:
    ongoing = [each for each in await incidents.unclosed() if not each.calm_since]
    reply.data["incidents"] = _data(ongoing, homes)
    reply.blocks += [_line(each, home, homes) for each in ongoing[:_SHOWN]]
    reply.buttons += [button("Incidents", "alerts")] * bool(ongoing)


@adds_to(*SWITCHES)
async def offer_next_steps(
    home: Home, returns: Returns, health: HealthBook, /, reply: Reply
) -> None:
    if not reply.data.get("change"):
        return
    reply.buttons[:0] = rerun_button(home)
    old = home.brains().available.get(returns.draft(home).brain)
    state = health.of(backend_id(home, old)) if old and "return" not in reply.data else None
    if state and state.is_resting and state.reset_is_known and state.kind == "hard_quota":
        reply.buttons.append(button("Return at the reset", "brain return", when="reset"))


@adds_to("crons repin")
async def offer_missed_crons(home: Home, /, reply: Reply) -> None:
    reply.buttons[:0] = rerun_button(home)


def _subject(home: Home, word: str) -> str:
    if word in ("all", *_SUBJECTS):
        return word.removeprefix("all")
    try:
        return home.brains().find(word).id
    except Refusal:
        try:
            return f"cron:{home.crons().find(word).id}"
        except Refusal:
            raise UsageError(
                f"Nothing is called {word[:40]}. Name a brain, a cron, or {', '.join(_SUBJECTS)}."
            ) from None


def _name(subject: str) -> str:
    return subject.removeprefix("custom:") or "everything"


def _line(incident: Incident, home: Home, homes: Homes) -> Text:
    other = homes.at(Path(incident.home))
    notes = [f"profile {other.profile}"] * (other is not home)
    if incident.ended_at:
        notes.append(f"ended {clock.relative(incident.ended_at)}")
    else:
        notes.append(f"began {clock.relative(incident.opened_at)}")
        notes += [f"resets {clock.relative(incident.reset_at)}"] * bool(incident.reset_at)
    return Text(
        f"{'•' if incident.ended_at else '🚨'} {incident.title}: {', '.join(notes)}", "verbatim"
    )


def _data(incidents: list[Incident], homes: Homes) -> list[dict[str, object]]:
    return [
        each.as_data(homes.at(Path(each.home)).profile)
        | {"fixes": [] if each.brain else msgspec.to_builtins(fixes(each))}
        for each in incidents
    ]
