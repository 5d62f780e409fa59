"""`/cli-delegate`, and the commands that start a job from an earlier one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec.structs import replace

from hermesctl.commands.delegate.panes import Panes
from hermesctl.commands.delegate.results import delegation
from hermesctl.commands.jobs import commands as job_commands
from hermesctl.commands.jobs.commands import Id
from hermesctl.commands.jobs.desk import Jobs
from hermesctl.commands.registry import Arg, Caller, Effect, command
from hermesctl.commands.reply import File, Reply, button
from hermesctl.fleet.delegation import prompts
from hermesctl.fleet.delegation.crew import Crew
from hermesctl.fleet.delegation.flow import describe, reviewing
from hermesctl.fleet.delegation.projects import Projects
from hermesctl.fleet.delegation.workspaces import KIND, Choice, Order, Workspaces
from hermesctl.fleet.routing import Routing, category_name
from hermesctl.fleet.workers.catalog import Catalog, Level
from hermesctl.fleet.workers.invocation import Request, invocation
from hermesctl.fleet.workers.programs import Programs
from hermesctl.jobs.store import JobStore
from hermesctl.state.errors import Refusal, UsageError, did_you_mean
from hermesctl.state.files import MAX_FILE_BYTES


def worker_names(catalog: Catalog, programs: Programs, /) -> list[str]:
    path = programs.search_path()
    return [cli.id for cli in catalog.workers() if programs.find(cli, path)]


Wait = Annotated[bool, Arg("Wait for the result")]
Watch = Annotated[bool, Arg("Follow its steps, and wait for the result")]
Worker = Annotated[str, Arg("This worker and no other (-w)", worker_names, short="w")]


class Orders:
    def __init__(
        self,
        jobs: Jobs,
        store: JobStore,
        crew: Crew,
        catalog: Catalog,
        programs: Programs,
        projects: Projects,
        workspaces: Workspaces,
        panes: Panes,
    ) -> None:
        self._jobs, self._store, self._crew, self._panes = jobs, store, crew, panes
        self._catalog, self._programs = catalog, programs
        self._projects, self._workspaces = projects, workspaces

    def new(self, task: str, project: str, read_only: bool) -> Order:
        name = self._projects.find(project or self._projects.current())
        if not name:
            return Order(task, "read-only" if read_only else "edit")
        chosen = self._projects.all()[name]
        level: Level = "commands" if chosen.allow_commands else "edit"
        repo = str(Path(self._programs.expand(chosen.path)))
        return Order(task, "read-only" if read_only else level, name, repo)

    async def of(self, id: int) -> Order:
        record = await self._store.get(id)
        if record.kind != KIND:
            raise Refusal(f"Job {id} was not given to a worker. /cli-jobs result {id} shows it.")
        order = msgspec.json.decode(record.spec, type=Order)
        if order.repo:
            self._projects.find(order.project)  # the owner may have withdrawn it
        return order

    async def following(self, id: int, task: str) -> Order:
        """The next turn in a job's folder and conversation."""
        order = await self.of(id)
        space = await self._workspaces.get(order.workspace or id)
        if not (space and space.worker):
            raise Refusal(f"No worker has started on job {id}. See /cli-jobs {id}.")
        if not self._jobs.can_run_unattended:  # nothing would see the earlier one to its end
            for busy in await self._workspaces.unfinished(space.id):
                raise Refusal(f"Job {busy.id} is still on it. First /cli-jobs watch {busy.id}.")
        order = await self.of(space.latest)
        is_named = order.is_named and order.worker == space.worker
        return replace(order, task=task, workspace=space.id, worker=space.worker, is_named=is_named)

    def naming(self, order: Order, worker: str) -> Order:
        return replace(order, worker=self._catalog.worker(worker).id, is_named=True)

    async def choosing(self, order: Order, choice: Choice, reset: bool) -> Order:
        """With the remembered models. A new one goes with the worker that is first in line."""
        choices = await self._crew.choices()
        if first := next(iter(self._crew.ready(order) or self._crew.able(order)), None):
            old = Choice() if reset else choices.get(first.id, Choice())
            choices[first.id] = Choice(choice.model or old.model, choice.provider or old.provider)
            order = replace(order, worker=first.id) if choice != Choice() else order
        return replace(order, choices=choices)

    async def start(
        self,
        order: Order,
        caller: Caller,
        files: Sequence[File],
        *,
        wait: bool,
        watch: bool = False,
        tui: bool = False,
        remember: bool = False,
        not_before: float = 0,
    ) -> Reply:
        """Whatever is bound to fail is refused here, before there is a job."""
        if not (able := self._crew.able(order)):
            return self._nobody(order)
        ready = self._crew.ready(order)
        first = (ready or able)[0]
        choice = order.choices.get(first.id, Choice())
        request = Request(order.task, order.level, choice.model, choice.provider)
        invocation(first, self._programs.require(first), request)
        if order.review and not {c.id for c in self._crew.able(reviewing(order))} - {first.id}:
            raise Refusal(
                "A review needs a second worker that can be held to reading. "
                "Add one with /cli-scan test all, or leave --review out."
            )
        pane = self._panes.opener(caller) if tui else None
        if remember:
            await self._crew.remember(order.choices)
        is_collected = wait or watch or caller.address.is_chat
        return await self._jobs.start(
            delegation,
            replace(order, is_collected=is_collected),
            caller,
            order.task,
            wait=wait or (tui and not self._jobs.can_run_unattended),
            watch=watch,
            note=describe(order, first.name, worker=first.id)
            if ready
            else describe(order, "A task"),
            not_before=not_before,
            files=files,
            on_queued=pane,
        )

    def files_of(self, id: int) -> list[File]:
        paths = sorted(self._store.folder(id).glob("files/*"))
        return [File(path.name, path.read_bytes()) for path in paths]

    def _nobody(self, order: Order) -> Reply:
        text = (
            "No worker has passed its live check yet. Run /cli-scan test all, or name one with -w."
        )
        if self._crew.fleet():
            need = {
                "read-only": "be held to reading",
                "edit": "edit files without running commands",
            }
            text = f"No worker in the fleet can {need.get(order.level, 'run commands')}."
        data = {"outcome": "no_worker", "worker": "", "answer": ""}
        return Reply([text], [button("Scan", "scan")], ok=False, data=data)


@command("delegate", Effect.SPENDS)
async def delegate(
    orders: Orders,
    jobs: Jobs,
    store: JobStore,
    crew: Crew,
    catalog: Catalog,
    routing: Routing,
    caller: Caller,
    /,
    task: Annotated[str, Arg("What the worker should do", rest=True)] = "",
    *,
    worker: Worker = "",
    model: Annotated[str, Arg("The worker's model, from now on (-m)", short="m")] = "",
    provider: Annotated[str, Arg("The worker's provider, from now on (-p)", short="p")] = "",
    in_: Annotated[str, Arg("A project, or `none` for a scratch folder")] = "",
    route: Annotated[str, Arg("The route that picks the worker")] = "coding",
    read_only: Annotated[bool, Arg("Let it change nothing")] = False,
    review: Annotated[bool, Arg("Have a second worker judge the result")] = False,
    wait: Wait = False,
    watch: Watch = False,
    tui: Annotated[bool, Arg("Follow it in a pane of tmux or WezTerm")] = False,
    file: Annotated[str, Arg("A file to send along, from a terminal")] = "",
    reset_model: Annotated[bool, Arg("Forget the remembered model and provider")] = False,
    status: Annotated[bool, Arg("List the jobs")] = False,
    result: Annotated[int | None, Arg("Show that job's result")] = None,
    cancel: Annotated[int | None, Arg("End that job")] = None,
) -> Reply:
    """Give a task to a coding CLI that has quota left."""
    if (status or result is not None or cancel is not None) and task:
        raise UsageError("--status, --result and --cancel take no task. Put -- before a task.")
    if status:
        return await job_commands.list_jobs.run(store, jobs)
    if cancel is not None:
        return await job_commands.cancel.run(store, jobs, id=cancel)
    if result is not None:
        return await job_commands.result.run(store, jobs, id=result, wait=wait)
    if not task.strip():
        if not reset_model:
            raise UsageError("Say what to do, as in /cli-delegate fix the failing test.")
        cli = catalog.worker(worker) if worker else None
        await crew.remember(await crew.choices() | {cli.id: Choice()} if cli else {})
        return Reply([f"{cli.name if cli else 'Each worker'} uses its own default model again."])
    if (route := category_name(route)) not in routing.categories():
        hint = did_you_mean(route, routing.categories()) or " /cli-routes lists them."
        raise UsageError(f"There is no route called {route[:40]}.{hint}")
    order = replace(orders.new(task, in_, read_only), review=review, route=route)
    order = orders.naming(order, worker) if worker else order
    order = await orders.choosing(order, Choice(model, provider), reset_model)
    files = [*caller.files, *([_read(file, caller)] if file else [])]
    remember = bool(model or provider or reset_model)
    return await orders.start(
        order, caller, files, wait=wait, watch=watch, tui=tui, remember=remember
    )


@command("jobs reply", Effect.SPENDS)
async def reply(
    orders: Orders,
    caller: Caller,
    /,
    id: Id,
    text: Annotated[str, Arg("What the worker should do next", rest=True)],
    *,
    wait: Wait = False,
    watch: Watch = False,
) -> Reply:
    """Continue a job's conversation. In a chat, just reply to its result."""
    if not (text.strip() or caller.files):
        raise UsageError("Say in words what the worker should do next.")
    order = await orders.following(id, text or "See the files sent with this message.")
    order = replace(order, review=False)
    return await orders.start(order, caller, caller.files, wait=wait, watch=watch)


@command("jobs allow", Effect.SPENDS)
async def allow(orders: Orders, caller: Caller, /, id: Id, *, wait: Wait = False) -> Reply:
    """Allow what a job was refused, edits or else commands, and continue its conversation."""
    level: Level = "edit" if (await orders.of(id)).level == "read-only" else "commands"
    order = replace(await orders.following(id, prompts.CARRY_ON), level=level)
    return await orders.start(order, caller, (), wait=wait)


@command("jobs retry", Effect.SPENDS)
async def retry(
    orders: Orders,
    crew: Crew,
    caller: Caller,
    /,
    id: Id,
    *,
    worker: Worker = "",
    queue: Annotated[bool, Arg("Start when the first worker is back")] = False,
    wait: Wait = False,
) -> Reply:
    """Start a job's task again, with its files."""
    order = await orders.of(id)
    order = orders.naming(order, worker) if worker else order
    waits = [denial.until for denial in crew.denials(order).values()]
    not_before = min(waits) + 1 if queue and 0 < len(waits) == len(crew.able(order)) else 0
    return await orders.start(order, caller, orders.files_of(id), wait=wait, not_before=not_before)


def _read(typed: str, caller: Caller) -> File:
    if caller.surface != "terminal":
        raise Refusal("--file works only in a terminal. Here, attach the file to your message.")
    path = caller.path(typed)
    if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        raise Refusal(f"{path} is not a file of up to {MAX_FILE_BYTES >> 20} MiB.")
    return File(path.name, path.read_bytes())
