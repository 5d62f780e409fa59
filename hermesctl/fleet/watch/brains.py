"""From Hermes's log and credential pool to the health of its brains, and their incidents."""

import asyncio
import sqlite3
import time
import typing
from contextlib import suppress
from dataclasses import replace

from hermesctl.fleet.failures import LABELS, OK, Outcome, classify
from hermesctl.fleet.health import HealthBook, backend_id, marked_outcome
from hermesctl.fleet.probes import Prober
from hermesctl.fleet.watch.incidents import (
    LASTING,
    Incident,
    IncidentKind,
    Incidents,
    WatchSettings,
)
from hermesctl.hermes.brains import Brain, Brains
from hermesctl.hermes.credentials import Account
from hermesctl.hermes.home import Home
from hermesctl.hermes.logs import Event
from hermesctl.hermes.pool import is_pool, is_pool_row
from hermesctl.state.settings import Settings

_SECOND_LOOK_SECONDS = 1  # the alert waits for it
_SECOND_LOOK_EVERY = 600


class BrainWatch:
    """One profile's. The pool is left out: it tells the owner itself."""

    def __init__(
        self,
        home: Home,
        incidents: Incidents,
        health: HealthBook,
        prober: Prober,
        settings: Settings,
    ) -> None:
        self._home, self._incidents, self._health = home, incidents, health
        self._prober, self._settings = prober, settings
        self._fallbacks = 0  # turns in a row that the primary did not answer
        self._primary = ("", "")
        self._looked_at: dict[str, float] = {}

    async def take(self, event: Event) -> None:
        brains = self._home.brains()
        brain = event.brain(brains)
        if not brain or is_pool(brain) or is_pool_row(event.name):
            return
        if (primary := _primary(brains)) != self._primary:
            self._primary, self._fallbacks = primary, 0
        model = event.model or _model(brains, brain)
        if event.what == "answered":
            await self._answered(brain, model, event.at)
        elif event.what == "fell_back":
            await self._fell_back(brains, brain, event)
        elif event.what == "began_on_fallback":
            await self._fell_back(brains, brain, replace(event, name=self._primary[1]))
        elif event.what == "hung":
            await self._record(brain, model, Outcome("overloaded", None, "it gave no answer"))
            await self._report(brain, model, "hang", "is not answering", event.text)
        elif event.what == "gave_up":
            label = LABELS[classify(event.status, {}, event.text, brain.id).kind]
            words = f"failed a turn ({label}), and no fallback was left"
            await self._report(brain, model, "down", words, event.text)
        elif event.what == "failed":
            outcome = classify(event.status, {}, event.body or event.text, brain.id)
            await self._failed(
                brain, model, await self._second_look(brain, model, outcome), event.at
            )
        elif event.what == "no_credential" and event.at > self._home.config_path.stat().st_mtime:
            await self._failed(brain, model, _without_credential(event.text, brain), event.at)

    async def check_accounts(self, since: float) -> float:
        """Report the marks that Hermes has put on accounts after `since`. Returns the newest."""
        brains, newest = self._home.brains(), since
        for brain in brains.available.values():
            for account in brain.accounts:
                if account.marked_at > since and not account.usable and not is_pool(brain):
                    newest = max(newest, account.marked_at)
                    await self._marked(brain, _model(brains, brain), account)
        return newest

    async def review(self) -> None:
        """End the incidents of brains that are gone, or that a test has shown to work."""
        brains = self._home.brains()
        for incident in self._incidents.at(self._home):
            if not incident.brain or incident.calm_since:
                continue
            brain = brains.available.get(incident.brain)
            if not brain:
                is_over = True
            elif incident.kind == "account":
                # Hermes lifts its mark every few minutes, to try the key again.
                subjects = [_subject(brain, account) for account in brain.accounts]
                is_over = incident.subject not in subjects or incident.seen_at < time.time() - 86400
            elif self._is_replaced(brains, incident):
                is_over = True
            else:
                health = self._health.of(backend_id(self._home, brain))
                is_over = bool(health and (health.verified_at or 0) > incident.seen_at)
            if is_over:
                await self._incidents.close(incident)

    def _is_replaced(self, brains: Brains, incident: Incident) -> bool:
        """Whether the owner has put another of the brain's models in the place of this one.

        The incident would then never end, and would swallow the brain's next fault.
        """
        brain, model = _primary(brains)
        if not incident.was_primary or brain != incident.brain or model == incident.model:
            return False
        routes = [*brains.routes, *(job.route for job in self._home.crons().jobs if job.route)]
        is_used = any(brains.config.expand(route.model) == incident.model for route in routes)
        return incident.told and incident.kind == "model_gone" and not is_used

    async def _answered(self, brain: Brain, model: str, at: float) -> None:
        if (brain.id, model) == self._primary:
            self._fallbacks = 0
        incident = self._incidents.of(self._home, brain.id)
        if incident and incident.model != model:
            return  # a quota can be one model's own
        await self._incidents.calm(self._home, brain.id)
        health = self._health.of(backend_id(self._home, brain))
        if incident or not health or health.checked_at < at - 60 * (health.kind == "ok"):
            await self._record(brain, model, OK)

    async def _fell_back(self, brains: Brains, stand_in: Brain, event: Event) -> None:
        if not brains.primary:
            return
        primary, model = brains.of(brains.primary), self._primary[1]
        self._fallbacks += event.name == model  # a turn may go down the chain in several steps
        starts_paying = stand_in.tier == "paid" and stand_in.id != primary.id
        enough = 1 if starts_paying else self._settings.read(WatchSettings).fallback_turns
        known = self._incidents.of(self._home, primary.id)
        if self._fallbacks >= enough and not (known and known.kind != "fallback"):
            health = self._health.of(backend_id(self._home, primary))
            state = LABELS[health.kind] if health and health.kind != "ok" else "failing"
            cost = ", which is paid" * starts_paying
            words = f"is {state}, so Hermes is living on {stand_in.name} ({event.model}){cost}"
            await self._report(primary, model, "fallback", words, health.detail if health else "")
        elif known and known.calm_since and event.name == model:
            known.seen_at = time.time()
            await self._incidents.report(known)

    async def _failed(self, brain: Brain, model: str, outcome: Outcome, at: float) -> None:
        reset_at = 0.0 if outcome.reset_seconds is None else at + outcome.reset_seconds
        if 0 < reset_at <= time.time():
            return
        left = round(reset_at - time.time()) if reset_at else None
        health = self._health.of(backend_id(self._home, brain))
        # A terser line about the same failure must not replace a known reset with a guess.
        if left or not (health and health.is_resting and health.reset_is_known):
            await self._record(brain, model, Outcome(outcome.kind, left, outcome.detail))
        if outcome.kind in LASTING:
            words = {"bad_key": "refuses its key or sign-in", "model_gone": "is no longer offered"}
            said = words.get(outcome.kind) or f"is {LABELS[outcome.kind]}"
            kind = typing.cast(IncidentKind, outcome.kind)
            await self._report(brain, model, kind, said, outcome.detail, reset_at)

    async def _second_look(self, brain: Brain, model: str, logged: Outcome) -> Outcome:
        """The log has no headers, and may cut the message. One tiny call gets the whole reply."""
        is_vague = logged.kind in ("hard_quota", "rate_limit") and logged.reset_seconds is None
        has_key = not brain.first_back
        is_due = self._looked_at.get(brain.id, 0) < time.time() - _SECOND_LOOK_EVERY
        if is_vague and has_key and is_due and brain.speaks_chat and not brain.signs_in:
            self._looked_at[brain.id] = time.time()
            with suppress(TimeoutError):
                async with asyncio.timeout(_SECOND_LOOK_SECONDS):
                    seen = (await self._prober.probe(self._home, brain, model)).outcome
                return seen if seen and seen.kind in LASTING else logged
        return logged

    async def _marked(self, brain: Brain, model: str, account: Account) -> None:
        outcome = marked_outcome(account, brain)
        if first := brain.first_back:
            health = self._health.of(backend_id(self._home, brain))
            # Hermes leaves its mark on a lone key that has answered since.
            if not health or (health.verified_at or 0) < account.marked_at:
                await self._failed(brain, model, marked_outcome(first, brain), first.marked_at)
        elif outcome.kind in ("bad_key", "no_credit"):
            title = f"{brain.name}'s account {account.label}: {LABELS[outcome.kind]}"
            where = (str(self._home.path), _subject(brain, account))
            await self._incidents.report(
                Incident(*where, "account", title, outcome.detail, brain.id)
            )

    async def _record(self, brain: Brain, model: str, outcome: Outcome) -> None:
        with suppress(sqlite3.OperationalError):  # with the disk full, the alert still goes out
            await self._health.record(backend_id(self._home, brain), model, outcome)

    async def _report(
        self,
        brain: Brain,
        model: str,
        kind: IncidentKind,
        words: str,
        detail: str,
        reset: float = 0,
    ) -> None:
        title = f"{brain.name} ({model}) {words}" if model else f"{brain.name} {words}"
        found = Incident(str(self._home.path), brain.id, kind, title, detail, brain.id, model)
        found.was_primary, found.reset_at = _primary(self._home.brains())[0] == brain.id, reset
        await self._incidents.report(found)


def _without_credential(text: str, brain: Brain) -> Outcome:
    """Hermes says "auth failed" for a spent quota too, and for a sign-in server that is down."""
    outcome = classify(0, {}, text, brain.id)
    is_outage = any(word in text.lower() for word in ("timed out", "connect", "temporar"))
    if outcome.kind == "overloaded" and not is_outage:
        return Outcome("bad_key", None, outcome.detail)
    return outcome


def _subject(brain: Brain, account: Account) -> str:
    return f"{brain.id}#{account.label}"


def _primary(brains: Brains) -> tuple[str, str]:
    route = brains.primary
    return (brains.of(route).id, brains.config.expand(route.model)) if route else ("", "")


def _model(brains: Brains, brain: Brain) -> str:
    routed = (route.model for route in brains.routes if brains.of(route).id == brain.id)
    return brains.config.expand(next(routed, brain.default_model))
