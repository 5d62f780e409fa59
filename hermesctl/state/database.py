"""The SQLite database, and the numbered migrations that shape it."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path
from typing import Any

import aiosqlite
import msgspec

from hermesctl.state.errors import Refusal
from hermesctl.state.files import turn

log = logging.getLogger(__name__)
MIGRATIONS = Path(__file__).with_name("migrations")
_TABLES = (
    "SELECT name FROM main.sqlite_master "
    "WHERE type = 'table' AND name NOT IN ('migrations', 'sqlite_sequence')"
)


class DamageWatch:
    """Notes when a statement inside it meets damage, which opening the database again mends."""

    def __init__(self) -> None:
        self.found = asyncio.Event()

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if error and _is_damage(error):
            self.found.set()


class Database:
    """In WAL mode. Each statement commits by itself, outside `transaction`."""

    def __init__(self, connection: aiosqlite.Connection, on_loop: sqlite3.Connection) -> None:
        self._connection = connection
        self._turn = asyncio.Lock()
        self.on_loop = on_loop  # for `peek` and DirectDatabase: it never waits for a lock
        self.problem = ""  # why this is not the database that the last run left
        self.watching = DamageWatch()

    async def run(self, sql: str, *values: object) -> list[Any]:
        """Run one statement and return its rows. Use RETURNING to see what a write did."""
        async with self._turn:
            with self.watching:
                return list(await self._connection.execute_fetchall(sql, values))

    def peek(self, sql: str, *values: object) -> list[Any]:
        """A short read of committed rows, which costs less than a trip to `run`'s thread."""
        with self.watching:
            return self.on_loop.execute(sql, values).fetchall()

    async def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        async with self.transaction() as inside:
            await inside._connection.executemany(sql, rows)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator["Database"]:
        """All or nothing, for the statements run on the object that this yields."""
        async with self._turn:
            try:
                with self.watching:
                    await self._connection.execute("BEGIN IMMEDIATE")
                    yield Database(self._connection, self.on_loop)
                    await self._connection.commit()
            except BaseException:
                await self._connection.rollback()
                raise

    async def remember(self, name: str, value: object) -> None:
        """Keep a small JSON value that needs no table of its own."""
        encoded = msgspec.json.encode(value).decode()
        await self.run("INSERT OR REPLACE INTO memory VALUES (?, ?)", name, encoded)

    async def recall(self, name: str, default: Any = None) -> Any:
        rows = self.peek("SELECT value FROM memory WHERE name = ?", name)
        return msgspec.json.decode(rows[0][0]) if rows else default


@asynccontextmanager
async def open_database(path: Path, check: bool = False) -> AsyncIterator[Database]:
    """The rescue does not need what is stored, so a database that will not open is no obstacle.

    `check` reads every page for damage.
    """
    async with AsyncExitStack() as stack:
        async with turn(path.with_name("migrations.lock")):
            try:
                database = await stack.enter_async_context(_opened(path, check))
            except sqlite3.DatabaseError as error:
                if _is_damage(error):
                    kept = _set_aside(path)
                    database = await stack.enter_async_context(_opened(path))
                    lost = ", ".join(await _salvage(database, kept)) or "none"
                    problem = f"was damaged, and is kept as {kept}. Records lost: {lost}"
                elif is_unwritable(error):
                    problem = (
                        f"cannot be used ({error}), so caps, usage and jobs start empty. "
                        "Free disk space, then restart hermesctl"
                    )
                    database = await stack.enter_async_context(_opened(None))
                else:
                    raise
                database.problem = f"The database {problem}."
                log.warning("%s", database.problem)
        yield database


@asynccontextmanager
async def _opened(path: Path | None, check: bool = False) -> AsyncIterator[Database]:
    """With no path, a database in memory."""
    uri = path.absolute().as_uri() if path else "file:/state?vfs=memdb"
    async with aiosqlite.connect(uri, uri=True, isolation_level=None, timeout=10) as connection:
        connection.row_factory = sqlite3.Row
        if check:
            [verdict] = await connection.execute_fetchall("PRAGMA integrity_check(1)")
            if verdict[0] != "ok":
                raise _Damaged(verdict[0])
        await _migrate(connection, path)
        with closing(sqlite3.connect(uri, uri=True, isolation_level=None, timeout=10)) as on_loop:
            on_loop.executescript(
                "PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON;"
                "PRAGMA wal_autocheckpoint = 0;"
                f"PRAGMA busy_timeout = {0 if path else 100}"  # in memory, readers do need a lock
            )
            yield Database(connection, on_loop)


async def _migrate(connection: aiosqlite.Connection, path: Path | None) -> None:
    await connection.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON;"
        "CREATE TABLE IF NOT EXISTS migrations (number INTEGER PRIMARY KEY)"
    )
    applied = {row[0] for row in await connection.execute_fetchall("SELECT * FROM migrations")}
    scripts = {int(script.name.split("_")[0]): script for script in MIGRATIONS.glob("*.sql")}
    if applied - scripts.keys():
        raise Refusal(f"{path} was written by a newer hermesctl. Upgrade hermesctl to open it.")
    pending = sorted(scripts.keys() - applied)
    if path and applied and pending:
        backup = path.with_name(f"{path.name}.before-{pending[0]:03}")
        backup.unlink(missing_ok=True)
        await connection.execute("VACUUM INTO ?", [str(backup)])
    for number in pending:
        script = scripts[number].read_text()
        await connection.executescript(
            f"BEGIN IMMEDIATE; {script}; INSERT INTO migrations VALUES ({number}); COMMIT"
        )


class _Damaged(sqlite3.DatabaseError):
    sqlite_errorname = "SQLITE_CORRUPT"


def is_unwritable(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR"))


def _is_damage(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


async def _salvage(database: Database, damaged: Path) -> list[str]:
    """Copy the tables that can still be read. Returns the names of the others."""
    lost = []
    try:
        await database.run("ATTACH ? AS damaged", f"{damaged.absolute().as_uri()}?mode=ro")
    except sqlite3.DatabaseError:
        lost = ["all, with caps, usage and jobs"]
    else:
        for (table,) in await database.run(_TABLES):
            try:
                await database.run(f"INSERT INTO main.{table} SELECT * FROM damaged.{table}")
            except sqlite3.DatabaseError:
                lost.append(table)
        await database.run("DETACH damaged")
    database.watching.found.clear()
    return lost


def _set_aside(path: Path) -> Path:
    kept = path.with_name(f"{path.name}.damaged-{time.time_ns()}")
    for ending in ("", "-wal", "-shm"):
        if (part := Path(f"{path}{ending}")).exists():
            part.rename(f"{kept}{ending}")
    return kept
