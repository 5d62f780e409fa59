"""Jobs as they are stored: a row each, and a folder for the log, the output and the result."""

import asyncio
import os
import re
import shutil
import time
import typing
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

import msgspec

from hermesctl.jobs.children import Child, Pacer
from hermesctl.jobs.processes import Argv
from hermesctl.state.database import Database
from hermesctl.state.errors import Refusal
from hermesctl.state.files import read_text
from hermesctl.state.settings import Settings

S = TypeVar("S")
T = TypeVar("T")
State = Literal["queued", "running", "done", "failed", "cancelled"]
LONGEST_STEP = 200
OUTPUT_KEPT = 2 << 20
LONGEST_LOG = 8 << 20


class Record(msgspec.Struct):
    id: int
    kind: str
    title: str
    spec: str  # JSON, as are the next two
    origin: str  # who gets the result
    checkpoint: str
    state: State
    note: str  # where it runs, or what it is doing
    created_at: float
    not_before: float
    started_at: float
    ended_at: float
    cancel: int
    delivered: int
    held: int  # it has something that the owner has yet to decide on, so it is not cleaned up

    @property
    def is_over(self) -> bool:
        return self.state not in ("queued", "running")

    @property
    def elapsed(self) -> float:
        return (self.ended_at or time.time()) - self.started_at if self.started_at else 0


class JobStore:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self.root = database, settings.folder("jobs")
        self.pacer = Pacer()

    def folder(self, id: int) -> Path:
        return self.root / str(id)

    async def add(
        self, kind: str, title: str, spec: object, origin: object, note: str, not_before: float
    ) -> Record:
        # Folders outlast a damaged database, and an old result's number must not name a new job.
        last = max(map(int, filter(str.isdecimal, os.listdir(self.root))), default=0)  # noqa: PTH208
        [row] = await self._database.run(
            "INSERT INTO jobs (id, kind, title, spec, origin, note, not_before, created_at) "
            "SELECT max(?, coalesce(max(seq), 0)) + 1, ?, ?, ?, ?, ?, ?, ? "
            "FROM sqlite_sequence WHERE name = 'jobs' RETURNING *",
            *(last, kind, title, _json(spec), _json(origin), note, not_before, time.time()),
        )
        self.folder(row["id"]).mkdir(exist_ok=True)
        return Record(*row)

    async def get(self, id: int) -> Record:
        for record in await self.where("id = ?", id) if 0 < id < 1 << 62 else ():
            return record
        raise Refusal(f"There is no job {id}. /cli-jobs lists them.")

    async def where(self, condition: str, *values: object) -> list[Record]:
        rows = await self._database.run(f"SELECT * FROM jobs WHERE {condition}", *values)
        return [Record(*row) for row in rows]

    async def open(self) -> list[Record]:
        """Those that are queued, running, or over with their result yet to be sent."""
        return await self.where("NOT delivered ORDER BY id")

    def counts(self) -> dict[str, int]:
        """How many are running, and how many queued."""
        rows = self._database.peek(
            "SELECT state, count(*) FROM jobs WHERE NOT delivered AND NOT ended_at "
            "GROUP BY state ORDER BY state DESC"
        )
        return dict(map(tuple, rows))

    def log_from(self, id: int, offset: int) -> tuple[list[str], int]:
        """Some whole lines of a job's log, and the offset of the next."""
        with suppress(FileNotFoundError), (self.folder(id) / "log").open("rb") as file:
            file.seek(min(offset, 2 * LONGEST_LOG))
            text, newline, _ = file.read(32 << 10).rpartition(b"\n")
            return text.decode(errors="replace").splitlines(), offset + len(text + newline)
        return [], offset

    def save_files(self, id: int, files: list[tuple[str, bytes]]) -> None:
        for number, (name, data) in enumerate(files, 1):
            (folder := self.folder(id) / "files").mkdir(exist_ok=True)
            safe = re.sub(r"[^\w.-]+", "_", name)[-60:].lstrip("._-") or "file"
            path = folder / safe
            (folder / f"{number}-{safe}" if path.exists() else path).write_bytes(data)

    async def update(self, id: int, **values: object) -> Record:
        assignments = ", ".join(f"{name} = ?" for name in values)
        [row] = await self._database.run(
            f"UPDATE jobs SET {assignments} WHERE id = ? RETURNING *", *values.values(), id
        )
        return Record(*row)

    def trim(self, id: int) -> None:
        """Keep only the end of an ended job's long output."""
        for path in self.folder(id).glob("runs/*/std*"):
            with suppress(OSError):
                if path.stat().st_size > OUTPUT_KEPT:
                    with path.open("rb") as file:
                        file.seek(-OUTPUT_KEPT, os.SEEK_END)
                        path.write_bytes(file.read())

    async def forget(self, id: int) -> None:
        await asyncio.to_thread(shutil.rmtree, self.folder(id), ignore_errors=True)
        await self._database.run("DELETE FROM jobs WHERE id = ?", id)


class Job(Generic[S]):
    """What a job's code works with. After a restart that code runs again, from its checkpoint."""

    def __init__(self, store: JobStore, record: Record, spec: S) -> None:
        self._store, self.record, self.spec = store, record, spec
        self.id, self.folder = record.id, store.folder(record.id)
        self.checkpoint: dict[str, Any] = msgspec.json.decode(record.checkpoint)
        self._log = (self.folder / "log").open("ab", buffering=0)

    async def save(self, **values: object) -> None:
        """Add JSON values to the checkpoint. Do so before anything that must not happen twice."""
        self.checkpoint |= msgspec.to_builtins(values)
        self.record = await self._store.update(self.id, checkpoint=_json(self.checkpoint))

    async def once(self, name: str, shape: Any, work: Callable[[], Awaitable[T]]) -> T:
        """What `work` returns, of type `shape`. Once it has finished, it is not done again."""
        path = self.folder / "stages" / name
        if path.exists():
            return typing.cast(T, msgspec.msgpack.decode(path.read_bytes(), type=shape))
        value = await work()
        path.parent.mkdir(exist_ok=True)
        path.with_suffix(".new").write_bytes(msgspec.msgpack.encode(value))
        path.with_suffix(".new").replace(path)
        return value

    async def describe(self, note: str) -> None:
        """Set the line under the title of the live message."""
        if note != self.record.note:
            self.record = await self._store.update(self.id, note=note)

    def step(self, text: str) -> None:
        """Add a line to the log, whose end the live message shows."""
        if self._log.tell() < LONGEST_LOG and (words := text[: 20 * LONGEST_STEP].split()):
            # Cut between words: half a key would get past the masking.
            line = " ".join(words)
            line = line[:LONGEST_STEP].rpartition(" ")[0] + "…" if line[LONGEST_STEP:] else line
            self._log.write(line.encode(errors="replace") + b"\n")

    def child(self, name: str) -> Child:
        return Child(self.folder / "runs" / name, self._store.pacer)

    def run(
        self,
        name: str,
        argv: Argv,
        env: Mapping[str, str],
        *,
        timeout: float,
        cwd: Path | None = None,
        stdin: str = "",
    ) -> Child:
        """Start a program, unless this job has already started one under that name."""
        if not (child := self.rejoin(name)):
            child = self.child(name)
            child.folder.mkdir(parents=True, exist_ok=True)
            (child.folder / "log-size").write_text(str(self._log.tell()))
            child.start(argv, env, cwd or self.folder, stdin, timeout)
        return child

    def rejoin(self, name: str) -> Child | None:
        """A program started before a restart. Its output is read again, so the log steps back."""
        if not (child := self.child(name)).was_started:
            return None
        size = min(int(read_text(child.folder / "log-size") or 0), self._log.tell())
        self._log.seek(self._log.truncate(size))
        return child

    async def end_children(self) -> None:
        await asyncio.gather(*(self.child(run.name).end() for run in self.folder.glob("runs/*")))

    def close(self) -> None:
        self._log.close()


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
