"""A delegated job from start to end: take a worker, hand over if need be, check and review.

Each stage runs through `job.once`, so after a restart this is replayed up to where it was.
"""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Literal

import msgspec

from hermesctl.fleet.delegation import hooks, prompts
from hermesctl.fleet.delegation.crew import Crew
from hermesctl.fleet.delegation.git import Git
from hermesctl.fleet.delegation.places import Check, Place, Scratch, Worktree
from hermesctl.fleet.delegation.projects import Project, Projects
from hermesctl.fleet.delegation.runs import Run, Runner, Start
from hermesctl.fleet.delegation.workspaces import Choice, Order, Workspace, Workspaces
from hermesctl.fleet.delegation.worktrees import Change, Worktrees
from hermesctl.fleet.workers.catalog import Catalog
from hermesctl.fleet.workers.invocation import Request
from hermesctl.fleet.workers.reading import Tokens
from hermesctl.hermes.home import Home
from hermesctl.jobs.store import Job, Record
from hermesctl.scanner.guard import Guard, Held
from hermesctl.state.errors import Refusal
from hermesctl.state.files import turn

REVIEW_ROUNDS = 3
_FLAGGED = "The scanner flagged what a reviewer would read."


class Review(msgspec.Struct, frozen=True):
    state: Literal["approved", "findings", "unavailable"]
    reviewer: str
    rounds: int
    findings: str = ""


class Report(msgspec.Struct):
    space: Workspace
    run: Run | None = None  # the author's last, or the last that failed
    handed_over: list[Run] = []
    partials: list[str] = []  # where their unfinished work is
    changes: list[Change] = []
    check: Check | None = None
    review: Review | None = None
    spent: list[Tokens] = []
    warnings: list[str] = []


class Delegations:
    def __init__(
        self,
        crew: Crew,
        runner: Runner,
        catalog: Catalog,
        projects: Projects,
        workspaces: Workspaces,
        worktrees: Worktrees,
        git: Git,
        guard: Guard,
    ) -> None:
        self._crew, self._runner, self._catalog = crew, runner, catalog
        self._projects, self._git, self._guard = projects, git, guard
        self._workspaces, self._worktrees = workspaces, worktrees

    async def run(self, job: Job[Order], home: Home) -> Report:
        space = await self._enter(job)
        save = partial(self._workspaces.save, space)
        place = self._place(job, space)
        flow = _Flow(
            job, space, place, home, self._crew, self._runner, self._catalog, self._guard, save
        )
        report = await flow.run()
        if space.repo and report.run and await self._worktrees.has_uncommitted(space.repo):
            report.warnings.append(f"It did not see your uncommitted changes in {space.project}.")
        return await self._leave(report)

    async def interrupted(self, job: Job[Order]) -> Report | None:
        """What a cancelled or broken job leaves. None if it never reached its workspace."""
        space = await self._workspaces.get(job.spec.workspace or job.id)
        if not space or space.latest != job.id:
            return None
        report = Report(space, partials=sorted(map(str, job.folder.glob("partial-*"))))
        try:
            if job.checkpoint.get("is_prepared"):
                report.changes = await self._place(job, space).collect()
            elif space.repo:
                report.changes = await self._worktrees.changes(space)
        except Refusal as problem:
            report.warnings.append(f"Its work is in {space.folder}. {problem}")
            await self._workspaces.hold(space, True)
            return report
        return await self._leave(report)

    async def _enter(self, job: Job[Order]) -> Workspace:
        """Follow-ups take their turns."""
        id = job.spec.workspace or job.id
        while job.spec.workspace and (first := await self._ahead(job.record, id)):
            await job.describe(f"Waits for job {first.id}")
            await asyncio.sleep(0.25)
        async with turn(self._workspaces.lock(id)):
            space = await self._workspaces.get(id) or self._workspaces.new(id, job.spec)
            space.latest, space.decision = job.id, ""
            await self._workspaces.save(space)
        return space

    async def _ahead(self, me: Record, id: int) -> Record | None:
        running = [each for each in await self._workspaces.unfinished(id) if each.started_at]
        first = min(running, key=lambda each: (each.started_at, each.id))
        return None if first.id == me.id else first

    async def _leave(self, report: Report) -> Report:
        space = report.space
        is_empty = space.branch and not report.changes
        if is_empty and not await self._worktrees.has_ignored_files(space):
            await self._worktrees.close(space)
        await self._workspaces.hold(space, bool(report.partials or (space.repo and report.changes)))
        return report

    def _place(self, job: Job[Order], space: Workspace) -> Place:
        if not space.repo:
            return Scratch(job, space)
        project = self._projects.all().get(space.project) or Project(space.repo)
        return Worktree(job, space, project, self._worktrees, self._workspaces, self._git)


class _Flow:
    def __init__(
        self,
        job: Job[Order],
        space: Workspace,
        place: Place,
        home: Home,
        crew: Crew,
        runner: Runner,
        catalog: Catalog,
        guard: Guard,
        save: Callable[[], Awaitable[None]],
    ) -> None:
        self._guard = guard
        self._job, self._order, self._space, self._place = job, job.spec, space, place
        self._home, self._crew, self._runner, self._catalog = home, crew, runner, catalog
        self._save, self._report, self._once = save, Report(space), job.once
        self._files = tuple(sorted(map(str, job.folder.glob("files/*"))))

    async def run(self) -> Report:
        report = self._report
        await self._work()
        for round in itertools.count(1):
            report.changes = await self._once(f"collect-{round}", list[Change], self._place.collect)
            if not (report.run and report.run.ok):
                break
            if report.changes:
                check = partial(self._place.check, f"check-{round}")
                report.check = await self._once(f"check-{round}", Check | None, check)
            if not self._order.review:
                break
            report.review = await self._review(round, report.run)
            if report.review.state != "findings" or round == REVIEW_ROUNDS:
                break
            if not await self._fix(round, report.run, report.review):
                break
        return report

    async def _work(self) -> None:
        """Give the task to one worker after another, while they fail for want of quota."""
        report, tried = self._report, list[str]()
        for n in itertools.count(1):
            admit = partial(self._crew.admit, self._order, tried)
            if not (worker := await self._once(f"admit-{n}", str, admit)):
                return
            if report.run:
                report.handed_over.append(report.run)
                aside = partial(self._set_aside, report.run)
                report.partials += filter(None, [await self._once(f"aside-{n}", str, aside)])
            await self._once(f"prepare-{n}", None, partial(self._prepare, f"setup-{n}", worker))
            is_new = self._order.workspace is None
            report.run = await self._turn(f"work-{n}", worker, self._order.task, is_new)
            if not report.run.hands_over:
                return
            tried.append(worker)

    async def _set_aside(self, run: Run) -> str:
        self._job.step(f"{run.name}: {run.label}. Handing over")
        await self._job.save(is_prepared=False)
        return await self._place.set_aside(run.worker)

    async def _prepare(self, name: str, worker: str) -> None:
        try:
            await self._place.prepare(name)
            await self._job.save(is_prepared=True)
            if self._order.workspace is None:
                self._space.hooks = await asyncio.to_thread(hooks.digests, self._space.folder)
                await self._save()
            elif objection := await self._objection():
                raise Refusal(f"{objection} Apply or discard that first.")
            # The folder now holds all that the worker will read, and no worker has started.
            if await self._holds(await self._guard.project(Path(self._space.folder))):
                raise Refusal("The scanner flagged what a worker would read, so none started.")
        except Refusal:
            await self._crew.release(worker)
            raise

    async def _holds(self, held: Held) -> bool:
        """If it is flagged, the job's result will show it, for the owner to decide."""
        if held.findings:
            await self._job.save(held=held)
        return bool(held.findings)

    async def _holds_answer(self, name: str, answer: str) -> bool:
        is_trusted = self._order.trusts_answers
        return not is_trusted and await self._holds(await self._guard.text(name, answer))

    async def _objection(self) -> str:
        is_allowed = self._order.level == "commands"
        return "" if is_allowed else await asyncio.to_thread(hooks.objection, self._space)

    async def _turn(self, name: str, worker: str, task: str, is_new: bool = False) -> Run:
        """A turn of the author's conversation, or of a new one where that cannot go on."""
        space, cli = self._space, self._catalog.worker(worker)

        async def plan(may_resume: bool) -> Start:
            resumes = may_resume and space.worker == worker and cli.run and cli.run.resume
            if not (resumes and space.session):
                space.worker, space.session, space.tokens = worker, "", Tokens()
                await self._save()
            has_context = is_new or space.session
            is_flagged = not has_context and (await self._guard.text("", space.answer)).findings
            last = "(held back as unsafe)" if is_flagged else space.answer
            text = task if has_context else prompts.takeover(space.task, last, task)
            await self._job.describe(describe(self._order, cli.name, space.branch, worker))
            request = self._request(worker, text, self._order, space.session)
            return Start(worker, request, space.folder, space.tokens)

        async def on_session(session: str) -> None:
            space.session = session
            await self._save()

        async def work(name: str, start: Start) -> Run:
            run = await self._runner.run(self._job, name, start, self._home, on_session)
            space.tokens = total([start.earlier, run.tokens])
            space.answer = run.answer[:10_000] if run.ok else space.answer
            await self._save()
            return run

        for each, may_resume in ((name, True), (f"{name}-afresh", False)):
            start = await self._once(f"plan-{each}", Start, partial(plan, may_resume))
            run: Run = await self._once(each, Run, partial(work, each, start))
            self._report.spent.append(run.tokens)
            if run.outcome != "no_session":
                break
        return run

    async def _review(self, round: int, author: Run) -> Review:
        order, tried, why = reviewing(self._order), [author.worker], "No second worker is free."
        if await self._holds_answer("the answer", author.answer):
            return Review("unavailable", "", round, _FLAGGED)
        if objection := await self._unsafe_for_another(str(round)):
            return Review("unavailable", "", round, objection)
        for n in itertools.count(1):
            name = f"review-{round}-{n}"
            admit = partial(self._crew.admit, order, tried)
            if not (worker := await self._once(f"admit-{name}", str, admit)):
                break
            plan = partial(self._plan_review, worker, order, author, round)
            start = await self._once(f"plan-{name}", Start, plan)
            work = partial(self._runner.run, self._job, name, start, self._home)
            run: Run = await self._once(name, Run, work)
            self._report.spent.append(run.tokens)
            if run.ok:
                approves, findings = prompts.judgement(run.answer)
                if approves is None:
                    return Review("unavailable", run.name, round, f"No verdict in: {findings}")
                is_sound = approves and (not self._report.check or self._report.check.passed)
                return Review("approved" if is_sound else "findings", run.name, round, findings)
            why = f"{run.name}: {run.label}. {run.detail}"
            if not run.hands_over:
                break
            tried.append(worker)
        return Review("unavailable", "", round, why)

    async def _plan_review(self, worker: str, order: Order, author: Run, round: int) -> Start:
        self._job.step(f"Review {round} by {self._catalog.worker(worker).name}")
        changes = "\n".join(change.path for change in self._report.changes)
        if changes and self._space.repo:
            with (self._job.folder / "changes.diff").open(errors="replace") as diff:
                changes = diff.read(prompts.LONGEST_DIFF + 1)
        task = "\n\nThen: ".join(dict.fromkeys([self._space.task, self._order.task[:20_000]]))
        # Here one worker's words are about to reach another.
        text = prompts.review(task, author.answer, changes, self._report.check)
        return Start(worker, self._request(worker, text, order), self._space.folder)

    async def _fix(self, round: int, author: Run, review: Review) -> bool:
        """The findings go to the author, or if it is out to the next. False if nobody tried."""
        if await self._holds_answer("the review", review.findings):
            return False
        report, tried = self._report, list[str]()
        order = msgspec.structs.replace(self._order, worker=author.worker)
        text = prompts.fix(review.findings, report.check)
        for n in itertools.count(1):
            name, admit = f"fix-{round}-{n}", partial(self._crew.admit, order, tried)
            if not (worker := await self._once(f"admit-{name}", str, admit)):
                break
            if tried and report.run:
                report.handed_over.append(report.run)
            report.run, report.check = await self._turn(name, worker, text), None
            tried.append(worker)
            if not report.run.hands_over or await self._unsafe_for_another(name):
                break
        return bool(tried)

    async def _unsafe_for_another(self, name: str) -> str:
        """Why no other worker may start in the folder as the author left it, if that is so."""
        if objection := await self._once(f"hooks-{name}", str, self._objection):
            return str(objection)
        is_held = await self._holds(await self._guard.project(Path(self._space.folder)))
        return _FLAGGED * is_held

    def _request(self, worker: str, text: str, order: Order, session: str = "") -> Request:
        choice = order.choices.get(worker, Choice())
        return Request(text, order.level, choice.model, choice.provider, session, self._files)


def reviewing(order: Order) -> Order:
    """Any worker that can be held to reading will do: the diff is in its prompt."""
    return Order(order.task, "read-only", route=order.route, choices=order.choices)


def describe(order: Order, name: str, branch: str = "", worker: str = "") -> str:
    """Who works where."""
    model = order.choices.get(worker, Choice()).model
    where = f"in {order.project}" if order.repo else "in a scratch folder"
    who = f"{name} ({model})" if model else name
    limits = {"read-only": "read-only", "edit": "", "commands": "may run commands"}[order.level]
    return " · ".join(filter(None, [f"{who} {where}", branch, limits]))


def total(spent: list[Tokens]) -> Tokens:
    return Tokens(sum(each.input for each in spent), sum(each.output for each in spent))
