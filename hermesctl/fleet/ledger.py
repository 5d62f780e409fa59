"""One ledger for brains, accounts, workers and media: usage, caps, and who may be called next.

A backend's id is `backend_id(home, brain)`, `account_id(home, brain, label)`, `worker:<id>` or
`media:<id>`. An account's calls count for its brain too.
"""

import sqlite3
import time
import typing
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from sqlite3 import Connection
from typing import NamedTuple

from hermesctl.fleet.calendar import Calendar, Window
from hermesctl.fleet.failures import Outcome
from hermesctl.fleet.health import HealthBook, lineage
from hermesctl.fleet.routing import Routing
from hermesctl.fleet.subscriptions import Subscriptions
from hermesctl.state import clock
from hermesctl.state.direct import DirectDatabase

WINDOWS: tuple[Window, ...] = typing.get_args(Window)
MOST_USAGE = 10**12  # tokens or dollars: a call that reports more is garbled


class Usage(NamedTuple):
    calls: int = 0
    failures: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0  # US dollars, where known
    seconds: float = 0
    timed: int = 0  # the calls that `seconds` covers

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def latency(self) -> float | None:
        return self.seconds / self.timed if self.timed else None


class Caps(NamedTuple):
    """Calls allowed in each hour, day and month of the owner's calendar. None is no cap."""

    hourly: int | None = None
    daily: int | None = None
    monthly: int | None = None


@dataclass(frozen=True)
class Allowance:
    """One cap, and the calls made against it, also by backends on the same subscription."""

    backend: str
    window: Window
    span: str
    cap: int
    used: int

    def describe(self) -> str:
        period = {"hourly": "this hour", "daily": "today", "monthly": "this month"}[self.window]
        return f"{self.used:,} of {self.cap:,} {period}"


@dataclass(frozen=True)
class Denial:
    backend: str
    why: str  # to follow a name: "out of quota, back in 2h"
    until: float


@dataclass(frozen=True)
class Picks:
    ready: list[str]  # best first
    denied: list[Denial]

    @property
    def ranked(self) -> list[str]:
        return self.ready + [denial.backend for denial in self.denied]


_COLUMNS = ", ".join(Usage._fields)
_SUMS = ", ".join(f"sum({name})" for name in Usage._fields)
_ADD = f"INSERT INTO usage VALUES (?, ?{', ?' * len(Usage._fields)}) ON CONFLICT DO UPDATE SET " + (
    ", ".join(f"{name} = {name} + excluded.{name}" for name in Usage._fields)
)


@cache
def _hindrances(ids: int) -> str:
    # One look-up for each id, since SQLite builds a table for `IN` at every run.
    return " UNION ALL ".join(
        f"SELECT 1 FROM caps WHERE backend = ?{n} "
        f"UNION ALL SELECT 1 FROM health WHERE backend = ?{n} AND rests_until > ?1"
        for n in range(2, ids + 2)
    )


def add_usage(inside: Connection, backend: str, spans: Iterable[str], usage: Usage) -> None:
    inside.executemany(_ADD, [(span, id, *usage) for span in spans for id in lineage(backend)])


class Ledger:
    def __init__(
        self,
        database: DirectDatabase,
        health: HealthBook,
        calendar: Calendar,
        subscriptions: Subscriptions,
        routing: Routing,
    ) -> None:
        self._database, self._health, self._calendar = database, health, calendar
        self._subscriptions, self._routing = subscriptions, routing

    async def admit(self, backend: str, *, despite_rest: bool = False) -> Denial | None:
        """Count one call that is about to be made, or say why it may not be. Atomic."""

        def count(inside: Connection) -> Denial | None:
            if not (denial := self.check(backend, despite_rest=despite_rest)):
                add_usage(inside, backend, self._calendar.now(), Usage(calls=1))
            return denial

        try:
            return await self._database.write(count)
        except sqlite3.Error:
            # With the disk full, calls go on uncounted, except where a cap depends on the count.
            if any(map(self.allowances, lineage(backend))):
                raise
            return self.check(backend, despite_rest=despite_rest)

    def is_free(self, backend: str, model: str) -> bool:
        """No cap or cooldown is near either id, so a call may skip `admit` and count as it ends."""
        own = lineage(backend)
        ids = [*own, *self._subscriptions.sharing(own[-1]), model]
        return not self._database.read(_hindrances(len(ids)), time.time(), *ids)

    async def record(
        self,
        backend: str,
        model: str,
        outcome: Outcome | None,
        *,
        input_tokens: int = 0,
        output_tokens: int = 0,
        cost: float = 0,
        seconds: float | None = None,
        admitted: bool = True,
        rests: bool = True,
    ) -> None:
        """Book a finished call, and set or clear the cooldown.

        No `outcome` says nothing about the backend, as when the owner cancelled.
        `admitted=False` also counts the call, for one that did not pass `admit`.
        `rests=False` counts a failure that is no reason to avoid the whole backend.
        """
        failed, timed = bool(outcome and not outcome.ok), seconds is not None
        usage = Usage(not admitted, failed, input_tokens, output_tokens, cost, seconds or 0, timed)

        def book(inside: Connection) -> None:
            add_usage(inside, backend, self._calendar.now(), usage)
            if outcome and (rests or outcome.ok):
                self._health.write(inside, backend, model, outcome)

        with suppress(sqlite3.Error):  # an answer is worth more than its line in the books
            await self._database.write_anyway(book)

    async def release(self, backend: str) -> None:
        """Give back an admission whose call was never made."""

        def uncount(inside: Connection) -> None:
            now = self._calendar.now()
            spans = [span for span in now if self.used(backend, span).calls > 0]
            add_usage(inside, backend, spans, Usage(calls=-1))

        with suppress(sqlite3.Error):  # the reason why it was not made matters more
            await self._database.write(uncount)

    def pick(self, category: str, candidates: Sequence[str]) -> Picks:
        """Order `candidates`, given by priority: those routed first, and none capped or resting.

        It counts nothing, so `admit` each one just before calling it.
        """
        routed = [backend for backend in self._routing.of(category) if backend in candidates]
        denials = {each: self.check(each) for each in dict.fromkeys([*routed, *candidates])}
        ready = [backend for backend, denial in denials.items() if not denial]
        return Picks(ready, [denial for denial in denials.values() if denial])

    def check(self, backend: str, *, despite_rest: bool = False) -> Denial | None:
        """What `admit` would answer now. Of several reasons, the one that lasts longest."""
        denials = [self._capped(backend, a) for a in self.allowances(backend) if a.used >= a.cap]
        for id in [] if despite_rest else lineage(backend):
            resting = "SELECT 1 FROM health WHERE backend = ? AND rests_until > ?"
            if self._database.read(resting, id, time.time()) and (health := self._health.of(id)):
                denials.append(Denial(backend, health.describe(), health.rests_until))
        return max(denials, key=lambda denial: denial.until) if denials else None

    def allowances(self, backend: str) -> list[Allowance]:
        """Every cap that binds a backend: its own, its brain's, and its subscription's."""
        own = lineage(backend)
        plan = [own[-1], *self._subscriptions.sharing(own[-1])]
        found = []
        for id in own[:-1] + plan:
            for window, span, cap in zip(WINDOWS, self._calendar.now(), self.caps(id), strict=True):
                if cap is not None:
                    used = sum(
                        self.used(each, span).calls for each in (plan if id in plan else [id])
                    )
                    found.append(Allowance(id, window, span, cap, used))
        return found

    def today(self, backend: str) -> Usage:
        return self.used(backend, self._calendar.now().daily)

    def used(self, backend: str, span: str) -> Usage:
        sql = f"SELECT {_COLUMNS} FROM usage WHERE span = ? AND backend = ?"
        rows = self._database.read(sql, span, backend)
        return Usage(*rows[0]) if rows else Usage()

    def totals(self, spans: Sequence[str]) -> dict[str, Usage]:
        """Each backend's usage over those hours, days or months, accounts included."""
        marks = ", ".join("?" * len(spans))
        sql = f"SELECT backend, {_SUMS} FROM usage WHERE span IN ({marks}) GROUP BY backend"
        rows = self._database.read(sql, *spans)
        # A browser tab's calls are in the webgpu brain's already.
        return {row[0]: Usage(*row[1:]) for row in rows if not row[0].startswith("tab:")}

    def caps(self, backend: str) -> Caps:
        sql = "SELECT hourly, daily, monthly FROM caps WHERE backend = ?"
        rows = self._database.read(sql, backend)
        return Caps(*rows[0]) if rows else Caps()

    def all_caps(self) -> dict[str, Caps]:
        return {row[0]: Caps(*row[1:]) for row in self._database.read("SELECT * FROM caps")}

    async def set_caps(self, backend: str, caps: Caps) -> None:
        def save(inside: Connection) -> None:
            inside.execute("DELETE FROM caps WHERE backend = ?", (backend,))
            if caps != Caps():
                inside.execute("INSERT INTO caps VALUES (?, ?, ?, ?)", (backend, *caps))

        await self._database.write(save)

    def _capped(self, backend: str, allowance: Allowance) -> Denial:
        until = self._calendar.end_of(allowance.window)
        why = f"at its cap ({allowance.describe()}), back {clock.relative(until)}"
        return Denial(backend, why, until)
