"""One run of one worker: start it or find it again, follow its events, and book the outcome."""

import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import msgspec

from hermesctl.fleet.delegation.projects import DelegateSettings
from hermesctl.fleet.failures import LABELS, Outcome
from hermesctl.fleet.workers.catalog import Catalog, Cli
from hermesctl.fleet.workers.invocation import Request
from hermesctl.fleet.workers.readers import reader
from hermesctl.fleet.workers.reading import Context, Event, Tokens
from hermesctl.fleet.workers.running import WorkerCalls, follow
from hermesctl.hermes.home import Home
from hermesctl.jobs.store import Job
from hermesctl.state import clock
from hermesctl.state.errors import Refusal
from hermesctl.state.settings import Settings

SILENT_REST = 600
_CUT_SHORT = {
    "timeout": "It passed `delegate.timeout_minutes`.",
    "overflow": "It printed over 1 GiB.",
    "stopped": "Something else stopped it.",
    "lost": "Its process vanished, as in a reboot.",
}
_WORDS = {"silent": "silent for too long", "timeout": "out of time", "failed": "failed"}


class Run(msgspec.Struct, frozen=True):
    worker: str
    name: str
    model: str
    outcome: str
    detail: str = ""
    answer: str = ""
    session: str = ""
    tokens: Tokens = Tokens()
    refused: list[str] = []
    hands_over: bool = False

    @property
    def ok(self) -> bool:
        return self.outcome == "ok"

    @property
    def label(self) -> str:
        labels: dict[str, str] = {**LABELS, **_WORDS}  # type: ignore[dict-item]
        return labels.get(self.outcome, self.outcome)


class Start(msgspec.Struct, frozen=True):
    """All that a run depends on. It is stored, so that a restart reads the run the same way."""

    worker: str
    request: Request
    folder: str
    earlier: Tokens = Tokens()
    at: float = msgspec.field(default_factory=time.time)


class Runner:
    def __init__(self, catalog: Catalog, calls: WorkerCalls, settings: Settings) -> None:
        self._catalog, self._calls, self._settings = catalog, calls, settings

    async def run(
        self,
        job: Job[Any],
        name: str,
        start: Start,
        home: Home,
        on_session: Callable[[str], Awaitable[None]] | None = None,
    ) -> Run:
        cli, limits = self._catalog.worker(start.worker), self._settings.read(DelegateSettings)
        try:
            call = self._calls.prepare(cli, home, start.request)
        except Refusal:
            await self._calls.release(cli)
            raise
        seconds, folder = limits.timeout_minutes * 60, Path(start.folder)
        child = job.run(name, call.argv, call.env, timeout=seconds, cwd=folder, stdin=call.stdin)
        context = Context(call.env, start.at, call.session, start.earlier, start.folder, home)
        if call.session and on_session:
            await on_session(call.session)

        async def on_event(event: Event) -> None:
            if event.kind == "session" and on_session:
                await on_session(event.text)
            elif prefix := {"step": "›", "refused": "refused:", "retry": "retry:"}.get(event.kind):
                job.step(f"{prefix} {event.text.replace(f'{folder}/', '')}")

        silence = limits.silence_minutes * 60 * (1 if _reports_steps(cli) else 3)
        events = reader(cli, context)
        stopped_for = await follow(child, events, on_event, silence)
        await child.end()
        ending = child.ending
        verdict = events.verdict(ending if isinstance(ending, int) else None)
        kind: str = verdict.kind
        detail = verdict.detail
        if kind == "failed" and stopped_for == "silent":
            kind, detail = "silent", f"It said nothing for {clock.duration(silence)}."
            rest = Outcome("overloaded", SILENT_REST, detail)
            verdict = msgspec.structs.replace(verdict, outcome=rest)
        elif kind == "failed" and not stopped_for and isinstance(ending, str):
            kind, detail = "timeout" if ending == "timeout" else kind, _CUT_SHORT[ending]
        await self._calls.book(cli, start.request.model, verdict, child.seconds)
        return Run(
            *(cli.id, cli.name, start.request.model, kind, detail),
            *(verdict.answer, verdict.session, verdict.tokens),
            refused=[action.replace(f"{folder}/", "") for action in verdict.refused],
            hands_over=verdict.hands_over or kind == "silent",
        )


def _reports_steps(cli: Cli) -> bool:
    return cli.run is not None and cli.run.events not in ("text", "hermes")
