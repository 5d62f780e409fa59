"""Takes over the caps, routes, usage and cooldowns of the CLI Orchestrator plugin, once."""

import asyncio
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path
from sqlite3 import Connection
from typing import Annotated, Any, TypeVar

import msgspec

from hermesctl.fleet.backends import Backend, BackendKind, Backends
from hermesctl.fleet.calendar import Calendar, spans_at
from hermesctl.fleet.failures import Outcome
from hermesctl.fleet.health import HealthBook
from hermesctl.fleet.ledger import Caps, Usage, add_usage
from hermesctl.fleet.routing import Routing, category_name, write_route
from hermesctl.fleet.usage.caps import LARGEST_CAP
from hermesctl.hermes import usage
from hermesctl.hermes.home import Home
from hermesctl.state.direct import DirectDatabase
from hermesctl.state.errors import Refusal
from hermesctl.state.files import read_text
from hermesctl.state.yaml_tree import BOM

T = TypeVar("T")
_Cap = Annotated[int, msgspec.Meta(ge=0, le=LARGEST_CAP)] | None
_Moment = Annotated[float, msgspec.Meta(ge=0, le=1e10)]
_POOLED = ("media:image", "media:video", "media:music")  # sums of calls listed under their backends


class _State(msgspec.Struct):
    """Entries are checked one by one, so that a bad one costs only itself."""

    limits: dict[str, Any] | None = None
    usage: dict[str, Any] | None = None
    cooldowns: dict[str, Any] | None = None
    routing: list[Any] | None = None
    use_case_routes: list[Any] | None = None


class _Limit(msgspec.Struct):
    hourly: _Cap = None
    daily: _Cap = None
    monthly: _Cap = None


class _Cooldown(msgspec.Struct):
    until: _Moment
    reason: str | None = None


class _Route(msgspec.Struct):
    intent: str = ""
    cli: str = ""
    use_case: str = ""
    target: str = ""
    fallback: str | None = None
    enabled: bool = True


class Moved(msgspec.Struct):
    caps: int = 0
    routes: int = 0
    calls: int = 0
    cooldowns: int = 0
    left_out: list[str] = []


def state_path(home: Home) -> Path:
    return home.path / "cli-orchestrator/state.json"


class MovingIn:
    def __init__(
        self,
        database: DirectDatabase,
        backends: Backends,
        health: HealthBook,
        routing: Routing,
        calendar: Calendar,
    ) -> None:
        self._database, self._backends, self._health = database, backends, health
        self._routing, self._calendar = routing, calendar

    async def run(self, home: Home) -> Moved | None:
        """What was imported, now or earlier. None if the plugin left no file."""
        path = state_path(home)
        name = f"moved in:{path}"
        if (earlier := self._recall(name)) or not path.exists():
            return earlier
        try:
            state = msgspec.json.decode(read_text(path).removeprefix(BOM), type=_State)
        except (msgspec.DecodeError, RecursionError) as error:
            raise Refusal(f"{path} does not parse: {error}. Repair it to import it.") from None
        self._backends.require_all(home)  # or those that are missing would be left out for good
        rows = []
        with suppress(Refusal):
            rows = await asyncio.to_thread(usage.rows_since, home, 0)
        hermes_since = min((row.first_seen for row in rows), default=time.time())
        plan = _Plan(home, self._backends)
        await asyncio.to_thread(plan.read, state, hermes_since, self._calendar.zone())

        def save(inside: Connection) -> Moved:
            if meanwhile := self._recall(name):
                return meanwhile
            moved = self._write(inside, plan)
            inside.execute("INSERT INTO memory VALUES (?, ?)", (name, msgspec.json.encode(moved)))
            return moved

        return await self._database.write(save)

    def _recall(self, name: str) -> Moved | None:
        rows = self._database.read("SELECT value FROM memory WHERE name = ?", name)
        return msgspec.json.decode(rows[0][0], type=Moved) if rows else None

    def _write(self, inside: Connection, plan: "_Plan") -> Moved:
        """What the owner has already set here stays."""
        moved = Moved(left_out=list(dict.fromkeys(plan.left_out)))
        for backend, caps in plan.caps.items():
            sql = "INSERT OR IGNORE INTO caps VALUES (?, ?, ?, ?)"
            moved.caps += inside.execute(sql, (backend, *caps)).rowcount
        for category, route in plan.routes.items():
            if not self._routing.of(category):
                write_route(inside, category, route)
                moved.routes += 1
        for (backend, spans), calls in plan.calls.items():
            add_usage(inside, backend, spans, Usage(calls))
            moved.calls += calls
        for backend, outcome in plan.cooldowns.items():
            if not self._health.of(backend):
                self._health.write(inside, backend, "", outcome)
                moved.cooldowns += 1
        return moved


@dataclass
class _Plan:
    """The plugin's state in the ledger's terms."""

    home: Home
    backends: Backends
    caps: dict[str, Caps] = field(default_factory=dict)
    routes: dict[str, list[str]] = field(default_factory=dict)
    calls: Counter[tuple[str, tuple[str, ...]]] = field(default_factory=Counter)
    cooldowns: dict[str, Outcome] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)

    def read(self, state: _State, hermes_since: float, zone: tzinfo | None) -> None:
        for id, limit in self._by_backend("cap", state.limits, _Limit).items():
            # The plugin's 0 stands for its own guess, which we never enforce.
            caps = Caps(limit.hourly or None, limit.daily or None, limit.monthly or None)
            if caps != Caps():
                self.caps[id] = caps
        used = {target: t for target, t in (state.usage or {}).items() if target not in _POOLED}
        for id, moments in self._by_backend("usage", used, list[_Moment]).items():
            # From `hermes_since` on, a brain's calls come from Hermes's own database.
            end = hermes_since if id.startswith("brain:") else time.time()
            self.calls.update((id, spans_at(moment, zone)) for moment in moments if moment < end)
        resting = self._by_backend("cooldown", state.cooldowns, _Cooldown, ("brain", "worker"))
        for id, cooldown in resting.items():
            if (seconds := int(cooldown.until - time.time())) > 0:
                self.cooldowns[id] = Outcome("hard_quota", seconds, (cooldown.reason or "")[:300])
        for entry in [*(state.use_case_routes or []), *(state.routing or [])]:
            if (route := self._checked("a route", entry, _Route)) and route.enabled:
                self._add_route(route)

    def _add_route(self, route: _Route) -> None:
        category = category_name(route.use_case or route.intent)
        what = f"route of {category[:40]} to"
        for target in filter(None, (route.target, route.fallback, route.cli)):
            if backend := self._find(what, target, ("worker", "media", "brain")):
                if backend.kind == "brain" or not category or backend.misfit(category):
                    self.left_out.append(f"{what} {target} (it cannot take that route)")
                else:
                    self.routes.setdefault(category, []).append(backend.id)

    def _by_backend(
        self,
        what: str,
        entries: dict[str, Any] | None,
        shape: type[T],
        kinds: tuple[BackendKind, ...] = ("worker", "brain", "media"),
    ) -> dict[str, T]:
        """A bare id loses to the prefixed one, as it did in the plugin."""
        found: dict[str, T] = {}
        for target, entry in sorted((entries or {}).items(), key=lambda item: ":" in item[0]):
            if entry and (backend := self._find(f"{what} of", target, kinds)):
                value = self._checked(f"{what} of {target}", entry, shape)
                found |= {} if value is None else {backend.id: value}
        return found

    def _find(self, what: str, target: str, kinds: tuple[BackendKind, ...]) -> Backend | None:
        # Kind by kind: a bare `copilot` meant the CLI, also where only the brain is set up.
        for kind in kinds:
            with suppress(Refusal):
                return self.backends.find(self.home, target, (kind,))
        self.left_out.append(f"{what} {target[:60]} (no such backend here)")
        return None

    def _checked(self, what: str, entry: object, shape: type[T]) -> T | None:
        try:
            return msgspec.convert(entry, shape, strict=False)
        except msgspec.ValidationError as error:
            self.left_out.append(f"{what} ({error})")
            return None
