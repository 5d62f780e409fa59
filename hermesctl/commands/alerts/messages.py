"""What an alert says: the cause, what it will cost, and the fix as a button."""

import time
from contextlib import suppress

from hermesctl.commands.brain import switch_buttons
from hermesctl.commands.reply import Button, Reply, Text, button, heading, listing, plural
from hermesctl.fleet.calendar import Calendar
from hermesctl.fleet.standings import Overview, Standings
from hermesctl.fleet.watch.incidents import LASTING, Incident
from hermesctl.hermes.crons import Cron
from hermesctl.hermes.home import Home
from hermesctl.hermes.keys import DEVICE_CODE
from hermesctl.state import clock
from hermesctl.state.errors import Refusal

_LOOK_AHEAD = 86400  # for crons at risk, where no reset is known


class Messages:
    def __init__(self, standings: Standings, calendar: Calendar) -> None:
        self._standings, self._calendar = standings, calendar

    async def alert(self, home: Home, incident: Incident) -> Reply:
        reply = Reply([heading(f"🚨 {incident.title}"), f"On {home.label}."])
        if incident.detail:
            reply.blocks.append(Text(incident.detail, "quote"))
        if incident.told:
            reply.blocks.append("It seemed over, but it is back.")
        if incident.is_flapping:
            reply.blocks.append(
                "It keeps coming back. You will hear when it has been calm an hour."
            )
        if incident.reset_at:
            reply.blocks.append(f"It resets at {self.when(incident.reset_at)}.")
        reply.buttons = fixes(incident)
        with suppress(Refusal):  # the alert must go out whatever else is broken
            await self._add_consequences(reply, home, incident)
        reply.buttons.append(button("Mute", "alerts mute", what=incident.subject))
        return reply

    async def all_clear(self, home: Home, incident: Incident, news: str) -> Reply:
        """`news` follows the brain's name."""
        if not incident.brain:
            return Reply([heading("🟢 The gateway is up again"), f"On {home.label}."])
        overview = await self._standings.overview(home)
        brain, now = home.brains().available.get(incident.brain), overview.primary
        name = brain.name if brain else incident.brain
        reply = Reply([heading(f"🟢 {name} ({incident.model}) {news}"), f"On {home.label}."])
        target = {"provider": name, "model": incident.model}
        if (
            incident.was_primary
            and now
            and (now.brain.id, now.model) != (incident.brain, incident.model)
        ):
            reply.blocks.append(f"Hermes is on {now.title} meanwhile.")
            reply.buttons.append(button("Test and switch back", "brain switch", **target))
        else:
            reply.buttons += rerun_button(home)
        reply.buttons.append(button("Test it", "brain test", **target))
        return reply

    def when(self, moment: float) -> str:
        return f"{self._calendar.wall_time(moment)} ({clock.relative(moment)})"

    async def _add_consequences(self, reply: Reply, home: Home, incident: Incident) -> None:
        if incident.kind == "gateway":
            reply.blocks.append("Hermes answers no chat and runs no cron until it is back.")
            self._add_crons(reply, "Crons that will not run", _due(home, incident))
        elif incident.kind == "config":
            reply.blocks.append("Hermes ignores the whole file until it is mended.")
        elif incident.kind == "drift":
            snapshots = home.brains().snapshots
            drifted = [j for j in home.crons().jobs if j.drift(snapshots) and not j.is_paused]
            self._add_crons(reply, "Skipped until re-pinned", drifted)
        elif incident.kind == "account":
            reply.blocks.append("Hermes goes on with the other accounts.")
        elif incident.brain:
            self._add_brain(reply, home, incident, await self._standings.overview(home))

    def _add_brain(self, reply: Reply, home: Home, incident: Incident, overview: Overview) -> None:
        brains, primary = home.brains(), overview.primary
        is_primary = bool(primary and primary.brain.id == incident.brain)
        fallback = next((each for each in overview.chain if not each.is_down), None)
        if primary and not is_primary and not primary.is_down:
            reply.blocks.append(f"The primary, {primary.title}, is not affected.")
        else:
            if not fallback:
                reply.blocks.append("No fallback is left, so Hermes cannot answer.")
            elif incident.kind != "fallback":
                cost = ", which is paid" * (fallback.brain.tier == "paid")
                reply.blocks.append(f"Hermes falls back to {fallback.title}{cost}.")
            reply.buttons = switch_buttons(overview.healthy[:3]) + reply.buttons
            if not overview.healthy:
                reply.buttons.insert(0, button("Find a free brain", "brain chain free"))
        if incident.kind == "bad_key" and (brain := brains.available.get(incident.brain)):
            if brain.id in DEVICE_CODE:
                reply.buttons.insert(0, button("Sign in again", "keys signin", provider=brain.id))
            else:
                reply.blocks.append(f"Renew it in a terminal: `hermesctl keys add {brain.name}`.")
        if incident.kind != "fallback":
            on_it = [
                job
                for job in _due(home, incident)
                if job.needs_brain
                and (route := job.route or brains.primary)
                and brains.of(route).id == incident.brain
            ]
            fate = "need the fallback" if fallback else "fail"
            span = "before then" if incident.reset_at else "within a day"
            self._add_crons(reply, f"Crons that will {fate} {span}", on_it)

    def _add_crons(self, reply: Reply, lead: str, jobs: list[Cron]) -> None:
        if jobs:
            names = [f"{j.name} ({self._calendar.wall_time(j.next_run)})" for j in jobs]
            reply.blocks.append(Text(f"{lead}: {listing(names)}.", "verbatim"))


def fixes(incident: Incident) -> list[Button]:
    """The buttons that need nothing but the incident."""
    job = [incident.subject.removeprefix("cron:")]
    return {
        "gateway": [button("Start gateway", "brain start"), button("Log", "logs", log="gateway")],
        "config": [button("Restore last good config", "doctor restore")],
        "cron_file": [button("Doctor", "doctor")],
        "drift": [button("Re-pin", "crons repin")],
        "cron": [
            button("Run it again", "crons run", job=job),
            button("Show", "crons show", job=job),
        ],
        "account": [button("Test all", "brain test", provider="all")],
    }.get(incident.kind, [button("Restart", "brain restart")])


def missed_crons(home: Home) -> list[Cron]:
    """Those whose last run failed or was skipped, and that Hermes would now run."""
    snapshots = home.brains().snapshots
    failed = [job for job in home.crons().jobs if job.did_fail]
    return [job for job in failed if not job.is_paused and not job.drift(snapshots)]


def rerun_button(home: Home) -> list[Button]:
    with suppress(Refusal):
        if missed := [job.id for job in missed_crons(home) if job.needs_brain]:
            return [button(f"Run {plural(len(missed), 'missed cron')}", "crons rerun", ids=missed)]
    return []


def deserves_all_clear(incident: Incident) -> bool:
    """A mended file or a cron that ran again is no news to the owner who saw to it."""
    return incident.told and incident.kind in (*LASTING, "hang", "down", "fallback", "gateway")


def _due(home: Home, incident: Incident) -> list[Cron]:
    end = incident.reset_at or time.time() + _LOOK_AHEAD
    return sorted((j for j in home.crons().jobs if 0 < j.next_run < end), key=lambda j: j.next_run)
