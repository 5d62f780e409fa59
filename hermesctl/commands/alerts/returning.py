"""Carrying out the returns that the owner ordered."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

from hermesctl.commands.alerts.notices import Notices
from hermesctl.commands.gateway import Reloader
from hermesctl.commands.registry import Caller, background
from hermesctl.commands.reply import Reply, Text, button, heading, undo_button
from hermesctl.commands.temporary import RETRY_SECONDS
from hermesctl.fleet.calendar import Calendar
from hermesctl.fleet.failures import LABELS
from hermesctl.fleet.health import HealthBook, backend_id
from hermesctl.fleet.probes import Probe, Prober
from hermesctl.fleet.returns import Return, Returns
from hermesctl.hermes.changes import Author, Changes
from hermesctl.hermes.home import Home, Homes
from hermesctl.state.errors import Refusal

_LOOK_SECONDS = 2
_AUTHOR = Author("hermesctl", "timed return")


class Returner:
    def __init__(
        self,
        returns: Returns,
        prober: Prober,
        health: HealthBook,
        changes: Changes,
        reloader: Reloader,
        notices: Notices,
        calendar: Calendar,
    ) -> None:
        self._returns, self._prober, self._health = returns, prober, health
        self._changes, self._reloader = changes, reloader
        self._notices, self._calendar = notices, calendar

    async def attend(self, home: Home, order: Return) -> None:
        if not home.path.is_dir() or not order.stands(home.brains()):
            return await self._returns.cancel(home)
        brains = home.brains()
        brain = brains.available.get(order.brain)
        health = self._health.of(backend_id(home, brain)) if brain and order.at_reset else None
        is_early = bool(health and health.kind == "ok" and health.checked_at > order.ordered_at)
        if order.due_at > time.time() and not is_early:
            return
        if self._returns.is_overtaken(home, order):
            return await self._returns.cancel(home)
        if not brain:
            text = (
                f"The timed return is cancelled: Hermes on {home.label} no longer has {order.name}."
            )
            await self._notices.send(Reply([text], [button("Brains", "brain")]), home)
            return await self._returns.cancel(home)
        probe = await self._prober.probe(home, brain, order.model)
        if await self._returns.of(home) != order:
            return  # the owner has ordered otherwise meanwhile
        if not (probe.outcome and probe.outcome.ok):
            return await self._postpone(home, order, probe)
        try:
            _, change = await self._changes.make(
                home, _AUTHOR, lambda draft: self._returns.plan(draft, order, brain)
            )
        except Refusal as problem:
            return await self._postpone(
                home, order, Probe(brain, order.model, None, 0, str(problem))
            )
        await self._returns.cancel(home)
        reply = Reply([heading(f"Back on {order.name} ({order.model}), as ordered")])
        reply.blocks += [f"On {home.label}.", f"Verified: it answered in {probe.seconds:.2f} s."]
        reply.buttons += undo_button(change)
        await self._reloader.finish(reply, home, Caller("terminal", _AUTHOR.who), changed=True)
        await self._notices.send(reply, home)

    async def _postpone(self, home: Home, order: Return, probe: Probe) -> None:
        stated = probe.outcome.reset_seconds if probe.outcome else None
        order.ordered_at, order.due_at = time.time(), time.time() + max(stated or RETRY_SECONDS, 5)
        order.at_reset = True
        if not order.warned:
            why = LABELS[probe.outcome.kind] if probe.outcome else probe.skipped.rstrip(".")
            reply = Reply([heading(f"Not going back to {order.name} yet"), f"On {home.label}."])
            reply.blocks.append(Text(f"Cause: {why}.", "verbatim"))
            reply.blocks.append(f"The next test is at {self._calendar.wall_time(order.due_at)}.")
            target = {"provider": order.name, "model": order.model, "force": True}
            reply.buttons.append(button("Switch anyway", "brain switch", **target))
            reply.buttons.append(button("Cancel the return", "brain return", when="off"))
            await self._notices.send(reply, home)
        order.warned = True
        await self._returns.save(order)


@background
async def timed_returns(returns: Returns, returner: Returner, homes: Homes, /) -> None:
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        for order in await returns.all():
            with suppress(Refusal):  # a config that does not parse has its own alert
                await returner.attend(homes.at(Path(order.home)), order)
