"""What the latest live call showed about each backend, and so which of them are resting."""

import time
from sqlite3 import Connection
from typing import Any

import msgspec

from hermesctl.fleet.failures import LABELS, Kind, Outcome, classify
from hermesctl.fleet.subscriptions import Subscriptions
from hermesctl.hermes.brains import Brain
from hermesctl.hermes.credentials import Account
from hermesctl.hermes.home import Home
from hermesctl.state import clock
from hermesctl.state.direct import DirectDatabase
from hermesctl.state.secrets import Secrets

# How long a backend rests when it does not say. Other kinds are the request's fault, not its own.
DEFAULT_REST: dict[Kind, int] = {
    "hard_quota": 3600,
    "no_credit": 6 * 3600,
    "bad_key": 3600,
    "rate_limit": 60,
    "overloaded": 60,
}
_OF_THE_PLAN = ("hard_quota", "no_credit")  # a refused sign-in or an outage is one backend's own
_QUOTA_IS_BACK = "UPDATE health SET rests_until = 0 WHERE backend = ? AND kind IN (?, ?)"
_RECORD = (
    "INSERT INTO health VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO UPDATE SET "
    "model = ?2, kind = ?3, detail = ?4, checked_at = ?5, rests_until = ?6, "
    "reset_is_known = ?7, verified_at = coalesce(?8, verified_at) "
    # A refused request says nothing about a cooldown that is running.
    "WHERE ?3 = 'ok' OR ?6 > ?5 OR rests_until <= ?5"
)


class Health(msgspec.Struct, frozen=True):
    backend: str
    model: str
    kind: Kind
    detail: str
    checked_at: float
    rests_until: float
    reset_is_known: bool
    verified_at: float | None  # its last live reply

    @property
    def is_resting(self) -> bool:
        return self.rests_until > time.time()

    def describe(self) -> str:
        if self.is_resting and self.reset_is_known:
            return f"{LABELS[self.kind]}, back {clock.relative(self.rests_until)}"
        label = "verified" if self.kind == "ok" else LABELS[self.kind]
        return f"{label} {clock.relative(self.checked_at)}"


class HealthBook:
    def __init__(
        self, database: DirectDatabase, secrets: Secrets, subscriptions: Subscriptions
    ) -> None:
        self._database, self._secrets, self._subscriptions = database, secrets, subscriptions

    async def record(self, backend: str, model: str, outcome: Outcome) -> None:
        """A success clears the cooldown. A failure sets it, if the backend is to blame.

        An account's success is its brain's too. Running out of quota, and having it again, also
        holds for the backends on the same subscription.
        """
        await self._database.write(lambda inside: self.write(inside, backend, model, outcome))

    def write(self, inside: Connection, backend: str, model: str, outcome: Outcome) -> None:
        """`record`, as a step of a larger transaction."""
        now, stated = time.time(), outcome.reset_seconds
        rest = DEFAULT_REST.get(outcome.kind, 0) if stated is None else stated
        detail = outcome.detail and self._secrets.mask(outcome.detail)
        result = (outcome.kind, detail, now, now + rest if rest else 0, stated is not None)
        if outcome.ok:
            own = lineage(backend)
            inside.executemany(_RECORD, [(each, model, *result, now) for each in own])
            for other in self._subscriptions.sharing(own[-1]):
                inside.execute(_QUOTA_IS_BACK, (other, *_OF_THE_PLAN))
        else:
            others = self._subscriptions.sharing(backend) if outcome.kind in _OF_THE_PLAN else []
            rows = [(backend, model, *result, None), *((o, "", *result, None) for o in others)]
            inside.executemany(_RECORD, rows)

    async def wake(self, backend: str) -> None:
        """End the cooldown of a backend and its accounts, on the owner's word."""
        sql = (
            "UPDATE health SET rests_until = 0 WHERE backend = ?1 OR instr(backend, ?1 || '#') = 1"
        )
        await self._database.write(lambda inside: inside.execute(sql, (backend,)))

    def of(self, backend: str) -> Health | None:
        rows = self._database.read("SELECT * FROM health WHERE backend = ?", backend)
        return _health(rows[0]) if rows else None

    async def all(self) -> dict[str, Health]:
        return {row[0]: _health(row) for row in self._database.read("SELECT * FROM health")}


def _health(row: tuple[Any, ...]) -> Health:
    return msgspec.convert(
        dict(zip(Health.__struct_fields__, row, strict=True)), Health, strict=False
    )


def marked_outcome(account: Account, brain: Brain) -> Outcome:
    """The failure for which Hermes marked an account."""
    wait = round(account.rests_until - account.marked_at)
    headers = {"retry-after": str(wait)} if account.states_reset else {}
    status = 401 if account.is_dead else account.status_code
    return classify(status, headers, account.error, brain.id)


def backend_id(home: Home, brain: Brain) -> str:
    """A brain's name in the books. Each profile has its own keys, and so its own quota."""
    return f"brain:{home.profile}:{brain.id}"


def account_id(home: Home, brain: Brain, label: str) -> str:
    return f"{backend_id(home, brain)}#{label}"


def lineage(backend: str) -> list[str]:
    """A backend, and after an account its brain."""
    brain, is_account, _ = backend.partition("#")
    return [backend, brain] if is_account else [backend]
