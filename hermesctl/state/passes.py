"""One-time links, and the expiring credentials that a page exchanges them for."""

import hashlib
import secrets
import time
from dataclasses import dataclass
from typing import Any

from hermesctl.state.database import Database
from hermesctl.state.owners import PLATFORMS, Owners

LINK_LIFETIME = 600


@dataclass(frozen=True)
class Holder:
    """Who asked for a link. On a chat platform, it counts only while they are paired."""

    platform: str
    user: int
    who: str


@dataclass(frozen=True)
class Pass:
    id: str  # names it, and opens nothing
    holder: Holder
    expires_at: float


class Passes:
    """Each link and credential opens one `purpose`, such as "dashboard", and no other."""

    def __init__(self, database: Database, owners: Owners) -> None:
        self._database, self._owners = database, owners

    async def new_link(self, purpose: str, holder: Holder) -> str:
        """A secret for a URL's fragment, which no link preview or proxy ever sees."""
        await self.sweep()
        return await self._issue(purpose, True, holder, LINK_LIFETIME)

    async def redeem(self, purpose: str, link: str, lifetime: float) -> str | None:
        """Use up a link, for a credential."""
        rows = await self._database.run(
            "DELETE FROM passes WHERE digest = ? AND purpose = ? AND is_link RETURNING *",
            *(_digest(link), purpose),
        )
        found = self._valid(rows)
        return await self._issue(purpose, False, found[0].holder, lifetime) if found else None

    async def check(self, purpose: str, credential: str) -> Pass | None:
        rows = await self._database.run(
            "SELECT * FROM passes WHERE digest = ? AND purpose = ? AND NOT is_link",
            *(_digest(credential), purpose),
        )
        return next(iter(self._valid(rows)), None)

    async def revoke(self, purpose: str, id: str = "") -> int:
        """End one credential, or with no `id` every link and credential. Returns how many."""
        rows = await self._database.run(
            "DELETE FROM passes WHERE purpose = ?1 AND ?2 IN ('', substr(digest, 1, 12)) "
            "RETURNING *",
            *(purpose, id),
        )
        return len(self._valid(rows))

    async def sweep(self) -> None:
        """Forget what has ended, so that pairing a user again brings nothing back."""
        rows = await self._database.run("SELECT * FROM passes")
        ended = [(row["digest"],) for row in rows if not self._valid([row])]
        await self._database.run_many("DELETE FROM passes WHERE digest = ?", ended)

    async def _issue(self, purpose: str, is_link: bool, holder: Holder, lifetime: float) -> str:
        secret = secrets.token_hex(20)
        await self._database.run(
            "INSERT INTO passes VALUES (?, ?, ?, ?, ?, ?, ?)",
            *(_digest(secret), purpose, is_link, holder.platform, holder.user, holder.who),
            time.time() + lifetime,
        )
        return secret

    def _valid(self, rows: list[Any]) -> list[Pass]:
        return [
            Pass(r["digest"][:12], Holder(r["platform"], r["user"], r["who"]), r["expires_at"])
            for r in rows
            if r["expires_at"] > time.time()
            and (r["platform"] not in PLATFORMS or self._owners.allows(r["platform"], r["user"]))
        ]


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
