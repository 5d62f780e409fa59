"""A kind of job is declared once, like a command.

    @job_kind("image", Picture, limit=2)
    async def draw(http: Http, /, job: Job[Picture]) -> Reply: ...

Its reply is the job's result. After a restart it is called again, with `job.checkpoint` as saved.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from hermesctl.commands.registry import Handler, Registry
from hermesctl.commands.reply import Address, Reply, Text
from hermesctl.hermes.home import Home, Homes
from hermesctl.jobs.engine import Result
from hermesctl.jobs.store import Job, Record
from hermesctl.state.parts import Parts
from hermesctl.state.settings import Settings

Limit = int | Callable[[Settings], int]


@dataclass(frozen=True)
class JobKind:
    name: str
    spec: type
    limit: Limit
    run: Handler
    wrap_up: Handler | None


def job_kind(
    name: str, spec: type, *, limit: Limit = 2, wrap_up: Handler | None = None
) -> Callable[[Handler], JobKind]:
    """`limit`: how many run at once.

    `wrap_up(parts…, /, job, problem)` gives the result of a job that raised, or with no
    `problem` was cancelled. The job's programs have ended by then.
    """
    return lambda run: JobKind(name, spec, limit, run, wrap_up)


class Origin(msgspec.Struct, frozen=True):
    address: Address
    hermes_home: str

    @property
    def is_chat(self) -> bool:
        return self.address.is_chat

    @classmethod
    def of(cls, record: Record) -> "Origin":
        return msgspec.json.decode(record.origin, type=cls)


class DeclaredKinds:
    def __init__(self, registry: Registry, parts: Parts, settings: Settings, homes: Homes) -> None:
        self._parts, self._settings, self._homes = parts, settings, homes
        self._kinds = {each.name: each for each in registry.declared if isinstance(each, JobKind)}

    def limit(self, kind: str) -> int:
        limit = self._kinds[kind].limit if kind in self._kinds else 1
        return limit if isinstance(limit, int) else limit(self._settings)

    def spec(self, record: Record) -> object:
        return msgspec.json.decode(record.spec, type=self._kinds[record.kind].spec)

    async def run(self, job: Job[Any]) -> Result:
        return await self._call(self._kinds[job.record.kind].run, job)

    async def interrupted(self, job: Job[Any], problem: str) -> Result:
        if wrap_up := self._kinds[job.record.kind].wrap_up:
            return await self._call(wrap_up, job, problem=problem)
        text = f"Job {job.id} failed: {problem}" if problem else f"Job {job.id} was cancelled."
        data = {"outcome": "failed" if problem else "cancelled"}
        reply = Reply([text, Text(job.record.title, "quote")], ok=False, data=data)
        return False, msgspec.msgpack.encode(reply)

    async def _call(self, function: Handler, job: Job[Any], **more: str) -> Result:
        home = self._homes.current(Origin.of(job.record).hermes_home)
        home.learn_secrets()
        reply = await function(*self._parts.of(function, {Home: home}), job=job, **more)
        return reply.ok, msgspec.msgpack.encode(reply)
