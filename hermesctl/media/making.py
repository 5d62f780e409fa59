"""Making one image, video or piece of music: which backends may be asked, and asking them.

The job's checkpoint is saved before a call is sent and again with its receipt. So after a restart
a paid call is either followed up or reported as unknown, and never sent again.
"""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from hermesctl.fleet.failures import LABELS, OF_THE_KEY, OK, Outcome
from hermesctl.fleet.ledger import Ledger
from hermesctl.fleet.media import MediaCatalog, MediaKind, Medium
from hermesctl.fleet.routing import Routing
from hermesctl.hermes.home import Home
from hermesctl.jobs import processes
from hermesctl.jobs.store import Job
from hermesctl.media.listening import child_environment
from hermesctl.media.services import Failed, Services, Ticket, unusable
from hermesctl.state.errors import Refusal
from hermesctl.state.settings import Settings

T = TypeVar("T")
PATIENCE = 1800  # seconds for a service to finish
_MOST_MISSES = 12  # looks in a row that fail: about two minutes
_SIGNATURES: dict[str, dict[str, bytes]] = {
    "image": {
        "png": rb"\x89PNG",
        "jpg": rb"\xff\xd8\xff",
        "webp": rb"RIFF....WEBP",
        "gif": b"GIF8",
    },
    "video": {"mp4": rb"....ftyp", "webm": rb"\x1a\x45\xdf\xa3"},
    "music": {
        "mp3": rb"ID3|\xff[\xe0-\xff]",
        "m4a": rb"....ftyp",
        "wav": rb"RIFF....WAVE",
        "ogg": b"OggS",
        "flac": b"fLaC",
    },
}


class Wish(msgspec.Struct):
    kind: MediaKind
    prompt: str
    backends: list[str]  # to try, in order
    seconds: int = 8
    is_test: bool = False
    surface: str = ""
    shape: str = ""


class Attempt(msgspec.Struct):
    backend: str
    started: float
    key_variable: str = ""
    is_sent: bool = False
    ticket: Ticket | None = None
    file: str = ""


@dataclass(frozen=True)
class Made:
    backend: str
    path: Path
    link: str


class Unknown(Refusal):
    """A paid call may have been carried out, so nothing else is tried."""


class Maker:
    def __init__(
        self,
        catalog: MediaCatalog,
        services: Services,
        ledger: Ledger,
        routing: Routing,
        settings: Settings,
    ) -> None:
        self._catalog, self._services, self._settings = catalog, services, settings
        self._ledger, self._routing = ledger, routing

    def usable(self, home: Home, kind: MediaKind) -> list[Medium]:
        media = self._catalog.all().values()
        return [m for m in media if m.kind == kind and m.host and m.is_set_up(home.env())]

    def choose(self, home: Home, kind: MediaKind, named: str, is_owner: bool) -> list[str]:
        """Free and routed backends. Another paid one only as the owner's own first choice."""
        usable = {medium.id: medium for medium in self.usable(home, kind)}
        allowed = [id for id, m in usable.items() if m.free or id in self._routing.of(m.category)]
        if named:
            wanted = self._catalog.find(named)
            if wanted.kind != kind or not wanted.host:
                raise Refusal(f"hermesctl makes no {kind} with {wanted.name}. See /cli-media.")
        elif allowed:
            picks = self._ledger.pick(usable[allowed[0]].category, allowed)
            return [usable[id].name for id in picks.ranked]
        else:
            listed = [m for m in self._catalog.all().values() if m.kind == kind and m.host]
            wanted = next(iter(usable.values()), listed[0])
        if wanted.id not in usable:
            raise Refusal(f"{wanted.name} has no key. {key_advice(wanted)}")
        if not is_owner and wanted.id not in allowed:
            raise Refusal(
                f"{wanted.name} costs money, and the owner has not routed it. They can allow it "
                f"with /cli-media test {wanted.name}, then the button that routes it."
            )
        return [wanted.name]

    async def make(self, home: Home, job: Job[Wish]) -> Made | None:
        """None if every backend failed. The checkpoint's `failures` says why each did."""
        for name in job.spec.backends:
            failures: dict[str, str] = job.checkpoint.get("failures", {})
            if name in failures:
                continue
            medium, attempt = self._catalog.find(name), _attempt(job)
            if not attempt:
                if denial := await self._ledger.admit(medium.id, despite_rest=job.spec.is_test):
                    await job.save(failures=failures | {name: denial.why})
                    continue
                attempt = Attempt(name, time.time())
            await job.describe(f"With {name}")
            try:
                path = await self._obtain(home, job, medium, attempt)
            except Failed as failure:
                await self._record(medium, attempt, failure.outcome)
                why = _explained(failure.outcome, medium)
                if not (failure.is_certain or medium.free):
                    raise Unknown(f"{why} {_maybe_charged(medium, attempt)}") from None
                job.step(f"{name}: {why}")
                await job.save(failures=failures | {name: why}, attempt=None)
                continue
            await self._record(medium, attempt, OK)
            return Made(name, await self._playable(path), (attempt.ticket or Ticket()).file_url)
        return None

    async def abandon(self, home: Home, job: Job[Wish]) -> str:
        """Tell the service to stop, and say what became of that."""
        if not (attempt := _attempt(job)) or not attempt.is_sent:
            return ""
        medium, ticket = self._catalog.find(attempt.backend), attempt.ticket
        try:
            if ticket and ticket.cancel_url and not ticket.file_url:
                async with asyncio.timeout(15):
                    key = home.env().get(attempt.key_variable, "").strip()
                    await self._services.cancel(medium, key, ticket)
                return f"{medium.name} was told to stop. It may charge for the work done so far."
        except (Failed, TimeoutError):
            return f"{medium.name} did not take the cancellation. {_maybe_charged(medium, attempt)}"
        return "" if medium.free else _maybe_charged(medium, attempt)

    async def _obtain(self, home: Home, job: Job[Wish], medium: Medium, attempt: Attempt) -> Path:
        if attempt.file:
            return job.folder / attempt.file
        made = attempt.ticket or await self._submit(home, job, medium, attempt)
        if isinstance(made, Ticket):
            attempt.ticket = made
            await job.save(attempt=attempt)
            made = await self._follow(job, medium, home.env().get(attempt.key_variable, ""), made)
        formats = _SIGNATURES[medium.kind].items()
        suffix = next((name for name, start in formats if re.match(start, made, re.S)), None)
        if not suffix:
            raise unusable(made, f"the {medium.kind}")
        attempt.file = f"{medium.kind}-{job.id}.{suffix}"
        await asyncio.to_thread((job.folder / attempt.file).write_bytes, made)
        await job.save(attempt=attempt)
        return job.folder / attempt.file

    async def _submit(
        self, home: Home, job: Job[Wish], medium: Medium, attempt: Attempt
    ) -> bytes | Ticket:
        if attempt.is_sent and not medium.free:
            raise Unknown(f"hermesctl restarted mid-call. {_maybe_charged(medium, attempt)}")
        variables = medium.key_variables(home.env()) or [""]
        inputs = medium.input | medium.shapes.get(job.spec.shape, {})
        shaped = msgspec.structs.replace(medium, input=inputs)
        while True:
            attempt.key_variable, attempt.is_sent = variables.pop(0), True
            await job.save(attempt=attempt)
            key = home.env().get(attempt.key_variable, "").strip()
            try:
                return await self._services.submit(shaped, key, job.spec.prompt, job.spec.seconds)
            except Failed as failure:
                if not (variables and failure.is_certain and failure.outcome.kind in OF_THE_KEY):
                    raise
                job.step(f"{attempt.key_variable}: {LABELS[failure.outcome.kind]}")

    async def _follow(self, job: Job[Wish], medium: Medium, key: str, ticket: Ticket) -> bytes:
        started = time.monotonic()
        while not ticket.file_url:
            await _patiently(lambda: self._services.look(medium, key.strip(), ticket))
            await job.describe(f"With {medium.name}: {ticket.state}")
            if (waited := time.monotonic() - started) > PATIENCE and not ticket.file_url:
                detail = f"It was not done after {PATIENCE // 60} minutes."
                raise Failed(Outcome("overloaded", None, detail), is_certain=False)
            await asyncio.sleep(0 if ticket.file_url else min(5, 0.2 + waited / 10))
        try:
            return await _patiently(lambda: self._services.download(medium, ticket.file_url))
        except Failed as failure:
            raise Failed(failure.outcome, is_certain=False) from None  # made, and so paid for

    async def _playable(self, path: Path) -> Path:
        """Telegram plays only MP3 and M4A as music."""
        if path.suffix not in (".wav", ".ogg", ".flac"):
            return path
        argv = processes.own_module("media.audio", str(path))
        done = await processes.run(argv, child_environment(self._settings), timeout=300)
        return path if done.code else path.with_suffix(".mp3")

    async def _record(self, medium: Medium, attempt: Attempt, outcome: Outcome) -> None:
        if outcome.kind in ("bad_key", "no_credit") and not attempt.key_variable:
            # With no rest, a key works as soon as the owner adds one.
            outcome = Outcome("bad_request", None, outcome.detail)
        seconds = time.time() - attempt.started
        await self._ledger.record(medium.id, medium.model, outcome, seconds=seconds)


async def _patiently(look: Callable[[], Awaitable[T]]) -> T:
    """A look that fails says nothing about the call, unless the service calls it a bad one."""
    misses = 0
    while True:
        try:
            return await look()
        except Failed as failure:
            misses += 1
            is_passing = failure.outcome.kind in ("overloaded", "rate_limit")
            if not is_passing or misses >= _MOST_MISSES:
                raise Failed(failure.outcome, failure.outcome.kind == "bad_request") from None
        await asyncio.sleep(min(20, 0.2 * 2**misses))


def key_advice(medium: Medium) -> str:
    where = f"Get one at {medium.get_key} and" if medium.get_key else "To add one,"
    return f"{where} run `hermesctl keys add {medium.name}` in a terminal."


def _attempt(job: Job[Wish]) -> Attempt | None:
    saved = job.checkpoint.get("attempt")
    return msgspec.convert(saved, Attempt) if saved else None


def _explained(outcome: Outcome, medium: Medium) -> str:
    why = f"{LABELS[outcome.kind]}. {outcome.detail.rstrip('.')}."
    needs_key = outcome.kind in ("bad_key", "no_credit") and medium.key
    return f"{why} It needs a working key. {key_advice(medium)}" if needs_key else why


def _maybe_charged(medium: Medium, attempt: Attempt) -> str:
    ticket = attempt.ticket or Ticket()
    trace = ticket.file_url or (ticket.id and f"request {ticket.id}") or "it"
    return (
        f"{medium.name} may have made and charged for it, so the call was not sent again. "
        f"Look for {trace} in your account there before you retry."
    )
