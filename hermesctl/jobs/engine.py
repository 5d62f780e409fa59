"""Starts jobs in order, a few at a time, and takes up those that a restart left behind.

A job belongs to the process that holds the lock in its folder, so none runs twice, and a
process that dies gives its jobs up by itself.
"""

import asyncio
import errno
import fcntl
import logging
import sqlite3
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from typing import Any, BinaryIO, Protocol

from hermesctl.jobs.store import Job, JobStore, Record
from hermesctl.state.database import is_unwritable
from hermesctl.state.errors import Refusal
from hermesctl.state.files import is_locked, turn
from hermesctl.state.supervisor import Supervisor
from hermesctl.state.waiting import at_most

log = logging.getLogger(__name__)
_POLL_SECONDS = 0.5  # only another process's doings need polling
_FULL_DISK_SECONDS = 2
Result = tuple[bool, bytes]  # whether it succeeded, and what to tell the owner


class Kinds(Protocol):
    def limit(self, kind: str) -> int: ...

    def spec(self, record: Record) -> object: ...

    async def run(self, job: Job[Any]) -> Result: ...

    async def interrupted(self, job: Job[Any], problem: str) -> Result:
        """The result of a job that failed with `problem`, or without one was cancelled."""


class Engine:
    def __init__(self, store: JobStore, supervisor: Supervisor, kinds: Kinds) -> None:
        self._store, self._supervisor, self._kinds = store, supervisor, kinds
        self._mine: dict[int, asyncio.Event] = {}  # each is set to cancel its job
        self._changed = asyncio.Event()

    def nudge(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def serve(self, look: Callable[[list[Record]], Awaitable[None]]) -> None:
        """Run every job, and show the open ones to `look` at each change."""
        while True:
            changed = self._changed
            records = await self._advance(None)
            await look(records)
            await at_most(_POLL_SECONDS if records else 60, changed.wait())

    async def wait(self, id: int, look: Callable[[Record], Awaitable[None]]) -> Record:
        """Until a job is over. With no process behind us, we run it ourselves."""
        while True:
            changed = self._changed
            if not self._supervisor.is_daemon:
                await self._advance(id)
            record = await self._store.get(id)
            await look(record)
            if record.is_over:
                return record
            await at_most(_POLL_SECONDS / 2, changed.wait())

    async def _advance(self, only: int | None) -> list[Record]:
        async with turn(self._store.root / "queue.lock"):
            records = await self._store.open()
            unfinished = [record for record in records if not record.is_over]
            owned = {r.id for r in unfinished if r.id in self._mine or self._is_owned(r)}
            busy = Counter(record.kind for record in unfinished if record.id in owned)
            for record in sorted(unfinished, key=lambda each: each.state == "queued"):
                if record.id in self._mine and record.cancel:
                    self._mine[record.id].set()
                if record.id in owned or only not in (None, record.id):
                    continue
                has_room = busy[record.kind] < self._kinds.limit(record.kind)
                is_due = has_room and record.not_before <= time.time()
                if is_due or record.cancel or record.state == "running":
                    busy[record.kind] += await self._take(record.id)
        return records

    def _is_owned(self, record: Record) -> bool:
        return record.state == "running" and is_locked(self._store.folder(record.id) / "lock")

    async def _take(self, id: int) -> bool:
        self._store.folder(id).mkdir(exist_ok=True)
        lock = (self._store.folder(id) / "lock").open("wb")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            record = await self._store.get(id)  # its last owner may have just finished it
            if record.state == "queued":
                record = await self._store.update(id, state="running", started_at=time.time())
        except BaseException as error:
            lock.close()
            if isinstance(error, BlockingIOError):
                return False
            raise
        if record.is_over:
            lock.close()
            return False
        self._mine[id] = asyncio.Event()
        self._supervisor.spawn(self._own(record, lock))
        return True

    async def _own(self, record: Record, lock: BinaryIO) -> None:
        """At shutdown this is cancelled, and the job's programs carry on."""
        try:
            with lock, closing(Job(self._store, record, self._kinds.spec(record))) as job:
                state, result = await self._run(job)
                await self._keep(job, state, result)
        except Exception as error:
            if self._waits_out(error):
                await asyncio.sleep(_FULL_DISK_SECONDS)  # then it is taken up as after a restart
            else:
                log.exception("Job %s could not be recorded", record.id)
                await self._store.update(record.id, state="failed", ended_at=time.time())
        finally:
            del self._mine[record.id]
        self.nudge()

    def _waits_out(self, error: Exception) -> bool:
        """A full disk is no fault of the job, whose programs may have their answer already."""
        is_full = getattr(error, "errno", 0) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        return self._supervisor.is_daemon and (is_full or is_unwritable(error))

    async def _keep(self, job: Job[Any], state: str, result: bytes) -> None:
        """A result that the disk has no room for waits in memory."""
        while True:
            with suppress(OSError, sqlite3.OperationalError):
                (job.folder / "result").write_bytes(result)
                await self._store.update(job.id, state=state, ended_at=time.time())
                return
            if not (self._supervisor.is_daemon and job.folder.is_dir()):
                raise Refusal(f"The result of job {job.id} cannot be saved. Free disk space.")
            await asyncio.sleep(_FULL_DISK_SECONDS)

    async def _run(self, job: Job[Any]) -> tuple[str, bytes]:
        problem = ""
        try:
            result = None if job.record.cancel else await self._unless_cancelled(job)
        except Refusal as refusal:
            result, problem = None, str(refusal)
        except Exception as error:
            if self._waits_out(error):
                raise
            log.exception("Job %s failed", job.id)
            result, problem = None, f"{error!r}. /cli-logs hermesctl has the details."
        await job.end_children()
        if result:
            return "done" if result[0] else "failed", result[1]
        _, told = await self._kinds.interrupted(job, problem)
        return "failed" if problem else "cancelled", told

    async def _unless_cancelled(self, job: Job[Any]) -> Result | None:
        work = asyncio.create_task(self._kinds.run(job))
        cancel = asyncio.create_task(self._mine[job.id].wait())
        try:
            await asyncio.wait([work, cancel], return_when=asyncio.FIRST_COMPLETED)
        finally:
            work.cancel()
            cancel.cancel()
            await asyncio.wait([work])
        return None if work.cancelled() else work.result()
