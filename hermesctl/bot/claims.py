"""Each message or tap that asks for a change acts once, also across a crash."""

import sqlite3
import time
from contextlib import suppress

from hermesctl.bot.outbox import KEEP_SECONDS
from hermesctl.commands.reply import Address
from hermesctl.state.database import Database


class Claims:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._unstored: set[str] = set()

    async def take(self, event: str, by: Address, command: str) -> bool:
        """False if the event was taken before."""
        if event in self._unstored:
            return False
        self._unstored.add(event)
        # With the disk full, memory has to do: after a restart, a repeated change asks first.
        with suppress(sqlite3.Error):
            stored = await self._database.run(
                "INSERT OR IGNORE INTO claims VALUES (?, ?, ?, ?, ?, ?, 0) RETURNING 1",
                *(event, by.platform, by.chat, by.user, command, time.time()),
            )
            self._unstored.remove(event)
            return bool(stored)
        return True

    async def finish(self, event: str) -> None:
        with suppress(sqlite3.Error):
            await self._database.run("UPDATE claims SET finished = 1 WHERE event = ?", event)

    async def interrupted(self) -> list[tuple[Address, str]]:
        """The commands that the last run died in. Call it once, at start."""
        rows = await self._database.run("SELECT * FROM claims WHERE NOT finished")
        old = time.time() - 2 * KEEP_SECONDS  # a claim has to outlast its button
        with suppress(sqlite3.Error):  # a full disk is no reason not to start
            await self._database.run("UPDATE claims SET finished = 1 WHERE NOT finished")
            await self._database.run("DELETE FROM claims WHERE created_at < ?", old)
        return [
            (Address(row["platform"], row["chat"], row["user"]), row["command"]) for row in rows
        ]
