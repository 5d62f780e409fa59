"""Starting a job, showing its progress in one live message, and sending its result."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, Any

import msgspec

from hermesctl.commands.jobs.kinds import DeclaredKinds, JobKind, Origin
from hermesctl.commands.registry import Caller, background
from hermesctl.commands.reply import Block, File, Notifier, Reply, Text, button, code, heading
from hermesctl.hermes.home import Homes
from hermesctl.jobs.engine import Engine
from hermesctl.jobs.store import JobStore, Record
from hermesctl.state import clock
from hermesctl.state.errors import Refusal
from hermesctl.state.files import tail
from hermesctl.state.secrets import Secrets
from hermesctl.state.settings import Section, Settings
from hermesctl.state.supervisor import Supervisor

MOST_OPEN = 100
STEPS_SHOWN = 5
_ICONS = {"queued": "🕓", "running": "⏳", "done": "✅", "failed": "❌", "cancelled": "🚫"}


class JobSettings(Section):
    section = "jobs"
    keep_days: Annotated[float, msgspec.Meta(ge=0)] = 14


class Jobs:
    def __init__(
        self,
        store: JobStore,
        kinds: DeclaredKinds,
        supervisor: Supervisor,
        notifier: Notifier,
        homes: Homes,
        settings: Settings,
        secrets: Secrets,
    ) -> None:
        self._store, self._supervisor, self._notifier = store, supervisor, notifier
        self._homes, self._settings, self._secrets = homes, settings, secrets
        self._engine = Engine(store, supervisor, kinds)
        self._shown: dict[int, tuple[float, object]] = {}  # when, and what, for each live message
        self._swept_at = 0.0

    @property
    def can_run_unattended(self) -> bool:
        return self._supervisor.is_daemon

    async def start(
        self,
        kind: JobKind,
        spec: object,
        caller: Caller,
        title: str,
        *,
        wait: bool = False,
        watch: bool = False,
        note: str = "",
        not_before: float = 0,
        files: Sequence[File] = (),
        on_queued: Callable[[int], Awaitable[None]] | None = None,
    ) -> Reply:
        """Queue a job, and return its live message or, for a terminal that waits, its result.

        `files` are put in `job.folder / "files"`, under names that are safe there.
        """
        waits = (wait or watch) and not caller.address.is_chat
        if not (waits or self._supervisor.is_daemon):
            raise Refusal(
                "hermesctl is not running, so nothing would look after this job. "
                "Add --wait, or start it with `hermesctl service install`."
            )
        if len(ahead := await self._store.open()) >= MOST_OPEN:
            raise Refusal(f"{MOST_OPEN} jobs are waiting already. Cancel some: see /cli-jobs.")
        origin = Origin(caller.address, str(self._homes.current(caller.hermes_home).path))
        title = " ".join(self._secrets.mask(title[:2000]).split())
        title = title[:79] + "…" if len(title) > 80 else title
        record = await self._store.add(kind.name, title, spec, origin, note, not_before)
        self._store.save_files(record.id, [(file.name, file.data) for file in files])
        self._shown[record.id] = (time.monotonic(), None)
        self._engine.nudge()
        if on_queued:
            await on_queued(record.id)
        if not waits:
            return self.progress(record, ahead, is_live=True)
        await caller.tell(Reply([Text(f"Job {record.id}: {note or title}", "verbatim")]))
        return await self.wait(record.id, caller if watch else None)

    async def wait(self, id: int, watcher: Caller | None = None) -> Reply:
        """A job's result, once it has one. A `watcher` is told each step meanwhile."""
        offset = 0

        async def look(_: Record) -> None:
            nonlocal offset
            while watcher and (new := self._store.log_from(id, offset))[0]:
                offset = new[1]
                await watcher.tell(Reply([Text("\n".join(new[0]), "verbatim")]))

        record = await self._engine.wait(id, look)
        if not self._supervisor.is_daemon and not _is_for_chat(record):
            await self._store.update(id, delivered=1)
            self._store.trim(id)
        return self.result(record)

    async def cancel(self, id: int) -> Record:
        """Returns once the job, and every process of it, has ended."""
        await self._store.update(id, cancel=1)
        self._engine.nudge()
        await self.wait(id)
        return await self._store.get(id)

    def result(self, record: Record) -> Reply:
        try:
            stored = (self._store.folder(record.id) / "result").read_bytes()
            reply = msgspec.msgpack.decode(stored, type=Reply)
        except (OSError, msgspec.DecodeError):
            text = f"Job {record.id} left no result. /cli-logs hermesctl may say why."
            reply = Reply([text], ok=False, data={"outcome": "failed"})
        reply.data = {"job": record.id, "state": record.state} | reply.data
        return reply

    def progress(self, record: Record, others: list[Record], is_live: bool = False) -> Reply:
        steps = tail(self._store.folder(record.id) / "log", STEPS_SHOWN)
        blocks: list[Block] = [
            heading(f"{_ICONS[record.state]} Job {record.id} {standing(record, others)}"),
            Text(record.title, "quote"),
            *[Text(record.note, "verbatim")] * bool(record.note),
            *[code("\n".join(steps))] * bool(steps and not (is_live and record.is_over)),
        ]
        buttons = [button("Cancel", "jobs cancel", id=record.id)]
        if record.is_over:
            buttons = [] if is_live else [button("Result", "jobs result", id=record.id)]
        data = summary(record, others) | {"steps": steps}
        return Reply(blocks, buttons, data=data, live=f"job {record.id}" * is_live)

    async def serve(self) -> None:
        await self._engine.serve(self._announce)

    async def _announce(self, records: list[Record]) -> None:
        for record in records:
            if _is_for_chat(record):
                await self._refresh(record, records)
            if record.is_over:
                if _is_for_chat(record):
                    await self._send(self.result(record), record)
                await self._store.update(record.id, delivered=1)
                self._shown.pop(record.id, None)
                await asyncio.to_thread(self._store.trim, record.id)
        if time.time() - self._swept_at > 3600:
            self._swept_at = time.time()
            old = time.time() - self._settings.read(JobSettings).keep_days * 86400
            for record in await self._store.where("delivered AND NOT held AND ended_at < ?", old):
                await self._store.forget(record.id)

    async def _refresh(self, record: Record, others: list[Record]) -> None:
        when, shown = self._shown.get(record.id, (0, None))
        age = time.monotonic() - when
        if record.is_over or age > 2:
            reply = self.progress(record, others, is_live=True)
            content = (record.state, reply.data["place"], reply.blocks[1:])
            if content != shown or age > (15 if record.state == "running" else 300):
                self._shown[record.id] = (time.monotonic(), content)
                await self._send(reply, record)

    async def _send(self, reply: Reply, record: Record) -> None:
        origin = Origin.of(record)
        await self._notifier.send(reply, origin.address, origin.hermes_home)


@background
async def jobs(desk: Jobs, /) -> None:
    await desk.serve()


def standing(record: Record, others: list[Record]) -> str:
    if record.state != "queued":
        return f"{record.state} · {clock.duration(record.elapsed)}"
    if record.not_before > time.time():
        return f"queued · starts {clock.relative(record.not_before)}"
    return f"queued · {ahead} ahead" if (ahead := _place(record, others)) else "starting"


def summary(record: Record, others: list[Record]) -> dict[str, Any]:
    fields = ("kind", "title", "state", "note", "created_at", "not_before", "elapsed")
    found = {"job": record.id, "place": _place(record, others), "undecided": bool(record.held)}
    return found | {name: getattr(record, name) for name in fields}


def _place(record: Record, others: list[Record]) -> int:
    """How many of its kind come before a queued job."""
    rivals = [o for o in others if o.kind == record.kind and o.id < record.id and not o.is_over]
    return sum(o.not_before <= time.time() for o in rivals) if record.state == "queued" else 0


def _is_for_chat(record: Record) -> bool:
    return Origin.of(record).is_chat
