"""Runs tasks on one brain or worker, within its caps, and books what they spend."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from typing import Annotated

import msgspec

from hermesctl.fleet.ledger import Ledger
from hermesctl.fleet.probes import REFRESH_IS_DUE, Prober
from hermesctl.fleet.workers.catalog import Catalog
from hermesctl.fleet.workers.invocation import Request
from hermesctl.fleet.workers.trial import Trials
from hermesctl.hermes import hosted, pool
from hermesctl.hermes.brains import Brain
from hermesctl.hermes.credentials import Account
from hermesctl.hermes.gateway import Gateways
from hermesctl.hermes.home import Home, Homes
from hermesctl.hermes.one_task import Order, needs_owners_home, order_for
from hermesctl.hermes.program import Program
from hermesctl.inference import joining
from hermesctl.state.errors import Refusal
from hermesctl.state.settings import General, Section, Settings
from hermesctl.testbed.attempts import Attempt, through_hermes
from hermesctl.testbed.checks import Evidence
from hermesctl.testbed.subjects import Subject
from hermesctl.testbed.tasks import Task

Elsewhere = Callable[[Task, Order], Awaitable[Attempt]]
_LONGEST_WAIT = 90  # a shorter rest, or a turn of the gateway, is waited out
_TRIES = 3
_ABOUT_THE_TASK = ("context_too_long", "bad_request")


class EvalSettings(Section):
    section = "evals"
    at_once: Annotated[int, msgspec.Meta(ge=1, le=64)] = 2
    most_calls: Annotated[int, msgspec.Meta(ge=1)] = 15
    timeout: Annotated[float, msgspec.Meta(gt=0)] = 300


class Harness:
    def __init__(
        self,
        ledger: Ledger,
        program: Program,
        prober: Prober,
        gateways: Gateways,
        homes: Homes,
        catalog: Catalog,
        trials: Trials,
        settings: Settings,
    ) -> None:
        self._ledger, self._program, self._prober = ledger, program, prober
        self._gateways, self._homes, self._settings = gateways, homes, settings
        self._catalog, self._trials = catalog, trials
        self._promised: Counter[str] = Counter()  # calls that running tasks may yet make

    async def run(
        self,
        home: Home,
        subject: Subject,
        tasks: Iterable[Task],
        on_attempt: Callable[[Task, Attempt], Awaitable[None]],
        at_once: int = 0,
        elsewhere: Elsewhere | None = None,
    ) -> str:
        """Try each task. Returns why it stopped early, if it did."""
        waiting, stopped = iter(tasks), ""

        async def work() -> None:
            nonlocal stopped
            while not stopped and (task := next(waiting, None)):
                attempt = await self.attempt(home, subject, task, elsewhere)
                kind = attempt.outcome and attempt.outcome.kind
                if attempt.verdict == "skipped" and kind not in _ABOUT_THE_TASK:
                    stopped = stopped or attempt.why
                await on_attempt(task, attempt)

        count = at_once or self._settings.read(EvalSettings).at_once
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(count):
                    group.create_task(work())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return stopped

    async def attempt(
        self, home: Home, subject: Subject, task: Task, elsewhere: Elsewhere | None = None
    ) -> Attempt:
        """One task. A short rate limit is waited out."""
        for _ in range(_TRIES):
            denial = self._ledger.check(subject.backend)
            if denial and denial.until - time.time() > _LONGEST_WAIT:
                return Attempt(task.name, "skipped", denial.why)
            await asyncio.sleep(denial.until - time.time() if denial else 0)
            try:
                if subject.is_worker:
                    attempt = await self._on_worker(home, subject, task)
                else:
                    attempt = await self._on_brain(home, subject, task, elsewhere)
            except Refusal as problem:
                return Attempt(task.name, "skipped", str(problem))
            if not (attempt.outcome and attempt.outcome.kind == "rate_limit"):
                break
        return attempt

    async def _on_brain(
        self, home: Home, subject: Subject, task: Task, elsewhere: Elsewhere | None
    ) -> Attempt:
        limits = self._settings.read(EvalSettings)
        name = subject.name
        brain = self._served(home, name) if subject.is_ours else home.brains().find(name)
        is_hosted = subject.is_ours and name in hosted.NAMES
        order = msgspec.structs.replace(
            order_for(home, brain, name if is_hosted else subject.model),
            toolsets=subject.toolsets,
            confined=not subject.unsafe,
            most_calls=limits.most_calls,
            timeout=limits.timeout,
        )

        async def here(task: Task, order: Order) -> Attempt:
            env = self._program.environment(home) if order.config is None else home.env()
            return await through_hermes(task, order, await self._program.python(), env)

        if subject.is_ours:  # our own server counts and caps each call
            return await (elsewhere or here)(task, order)
        if not needs_owners_home(brain):
            return await self._within_caps(subject, task, order, elsewhere or here)
        if elsewhere:
            raise Refusal(f"{brain.name} signs in, and a sign-in never leaves this machine")
        async with self._prober.sign_in_turn():
            await self._until_idle(home, brain)
            return await self._within_caps(subject, task, order, here)

    def _served(self, home: Home, name: str) -> Brain:
        """Whether or not Hermes has been told of it."""
        url = pool.url(self._settings.read(General).port, home.profile)
        account = Account("key", joining.api_key(self._settings))
        return replace(hosted.brain(name), base_url=url, accounts=(account,))

    async def _until_idle(self, home: Home, brain: Brain) -> None:
        deadline, homes = time.monotonic() + _LONGEST_WAIT, self._homes.profiles(home).values()
        while any(self._gateways.state(each).active_turns for each in homes):
            if time.monotonic() > deadline:
                raise Refusal("it signs in through Hermes, which is busy")
            await asyncio.sleep(1)
        if self._prober.sign_in_at_risk(home, brain):
            raise Refusal(REFRESH_IS_DUE)

    async def _within_caps(
        self, subject: Subject, task: Task, order: Order, run: Elsewhere
    ) -> Attempt:
        """A task may make only the calls that the caps leave, so near one they go one by one."""
        id, usual = subject.backend, order.most_calls
        while True:
            left = [each.cap - each.used for each in self._ledger.allowances(id)]
            room = min([usual, *(each - self._promised[id] for each in left)])
            if room == usual or not self._promised[id]:
                break
            await asyncio.sleep(0.1)
        self._promised[id] += usual
        try:
            if denial := await self._ledger.admit(id, despite_rest=True):
                raise Refusal(denial.why)
            attempt = await run(task, msgspec.structs.replace(order, most_calls=room))
            await self._book(subject, attempt)
        finally:
            self._promised[id] -= usual
        if attempt.ran_out and room < usual:
            denial = self._ledger.check(id)
            attempt.verdict, attempt.why = "skipped", denial.why if denial else "at its cap"
        return attempt

    async def _book(self, subject: Subject, attempt: Attempt) -> None:
        if not attempt.calls:
            await self._ledger.release(subject.backend)
        for _ in range(attempt.calls - 1):
            await self._ledger.record(subject.backend, subject.model, None, admitted=False)
        await self._ledger.record(
            *(subject.backend, subject.model, attempt.outcome),
            input_tokens=attempt.input_tokens,
            output_tokens=attempt.output_tokens,
            cost=attempt.cost,
            rests=bool(attempt.outcome and attempt.outcome.kind not in _ABOUT_THE_TASK),
        )

    async def _on_worker(self, home: Home, subject: Subject, task: Task) -> Attempt:
        cli, timeout = self._catalog.worker(subject.name), self._settings.read(EvalSettings).timeout
        request = Request(task.prompt, "commands" if subject.unsafe else "edit", subject.model)
        with task.laid_out() as folder:
            verdict, seconds = await self._trials.perform(cli, home, request, timeout, folder)
            attempt = Attempt(task.name, "skipped", verdict.detail, 0, verdict.answer, seconds, 1)
            attempt.input_tokens, attempt.output_tokens = msgspec.structs.astuple(verdict.tokens)
            if verdict.kind == "ok":
                said = {"user": task.prompt, "assistant": verdict.answer}
                attempt.messages = [{"role": role, "content": said[role]} for role in said]
                env = self._settings.child_environment()
                await attempt.judge(task, Evidence(verdict.answer, folder, task.files, None, env))
            elif verdict.outcome:
                attempt.skip_for(verdict.outcome)
            elif seconds >= timeout:
                attempt.verdict = "failed"
        return attempt
