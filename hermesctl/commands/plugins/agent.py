"""What Hermes's agent may ask through the plugin. None of it is open to any other surface."""

from contextlib import suppress
from typing import Annotated

from msgspec.structs import replace

from hermesctl.commands.check import finding_blocks
from hermesctl.commands.delegate.orders import Orders
from hermesctl.commands.jobs.commands import Id
from hermesctl.commands.jobs.desk import Jobs
from hermesctl.commands.jobs.kinds import Origin
from hermesctl.commands.registry import Arg, Caller, Effect, Surface, command
from hermesctl.commands.reply import Block, Notifier, Reply, button, heading
from hermesctl.fleet.delegation.workspaces import KIND, Choice
from hermesctl.fleet.ledger import Ledger
from hermesctl.fleet.routing import Routing, category_name
from hermesctl.fleet.workers.catalog import Catalog
from hermesctl.fleet.workers.shell_lines import programs_run
from hermesctl.hermes import pool
from hermesctl.hermes.home import Home
from hermesctl.inference.rosters import Rosters
from hermesctl.jobs.store import JobStore
from hermesctl.scanner import truncate
from hermesctl.scanner.guard import Guard
from hermesctl.state.errors import Refusal, UsageError
from hermesctl.state.secrets import Secrets

PLUGIN: frozenset[Surface] = frozenset({"plugin"})
LONGEST_ANSWER = 20_000


class Answers:
    """A worker's answer on its way to Hermes."""

    def __init__(self, guard: Guard, notifier: Notifier, secrets: Secrets) -> None:
        self._guard, self._notifier, self._secrets = guard, notifier, secrets
        self._announced: set[int] = set()

    async def for_agent(self, result: Reply) -> Reply:
        data = result.data
        if "job" not in data:
            return result
        id = data["job"]
        told = {
            key: data.get(key) for key in ("job", "state", "outcome", "worker", "branch", "folder")
        }
        paths = [change["path"] for change in data.get("changes", [])[:50]]
        answer, detail = self._secrets.mask(data.get("answer", "")), data.get("detail", "")
        held = await self._guard.text("the answer", answer)
        if not answer and data.get("held"):
            problem = "The project's context files were flagged, so no worker started."
        elif held.findings:
            problem = "The worker's answer was flagged as unsafe, so it is held back."
        else:
            rest = await self._guard.text("", "\n".join([detail, *paths]))
            told |= {} if rest.findings else {"detail": detail, "changed_files": paths}
            return Reply([], data=told | {"answer": truncate(answer, LONGEST_ANSWER)}, ok=result.ok)
        if id not in self._announced:
            self._announced.add(id)
            blocks: list[Block] = [heading(f"Job {id}, which Hermes asked for, needs you"), problem]
            buttons = [
                button("Show", "jobs result", id=id),
                button("Accept it", "jobs accept", id=id),
            ]
            await self._notifier.send(Reply([*blocks, *finding_blocks(held.findings)], buttons))
        advice = f"The owner can read it with /cli-jobs result {id}, and decides."
        return Reply([f"{problem} {advice}"], data=told, ok=False)


@command("agent delegate", Effect.SPENDS, surfaces=PLUGIN)
async def delegate(
    orders: Orders,
    answers: Answers,
    routing: Routing,
    caller: Caller,
    /,
    task: Annotated[str, Arg("What the worker should do", rest=True)],
    *,
    kind: Annotated[str, Arg("The route that picks the worker")] = "",
) -> Reply:
    """For Hermes's plugin: give a task to a worker, in the owner's current project."""
    if not task.strip():
        raise UsageError("Say what the worker should do.")
    route = category_name(kind) if category_name(kind) in routing.categories() else "coding"
    order = await orders.choosing(
        replace(orders.new(task, "", False), route=route), Choice(), False
    )
    return await answers.for_agent(await orders.start(order, caller, (), wait=True))


@command("agent result", surfaces=PLUGIN)
async def result(jobs: Jobs, store: JobStore, answers: Answers, /, id: Id) -> Reply:
    """For Hermes's plugin: wait for the result of a job that the agent started."""
    record = await store.get(id)
    if record.kind != KIND or Origin.of(record).address.platform != "plugin":
        raise Refusal(f"Job {id} is the owner's own.")
    return await answers.for_agent(await jobs.wait(id))


@command("agent brief", surfaces=PLUGIN)
async def brief(routing: Routing, rosters: Rosters, home: Home, /) -> Reply:
    """For Hermes's plugin: the routing map and the policy for the agent's prompt."""
    lines = [
        f"{pool.BRIEF_MARK} Standing notes, not part of the user's message.",
        "Give large coding tasks to cli_delegate. If a CLI is at its cap, say so: do not work "
        "around it.",
    ]
    routes = [
        f"{category}: {', '.join(workers)}"
        for category, backends in routing.all().items()
        if (workers := [b.partition(":")[2] for b in backends if b.startswith("worker:")])
    ]
    lines += [f"cli_delegate's kinds: {'; '.join(routes)}."] * bool(routes)
    models = {}
    with suppress(Refusal):
        if home.brains().config.primary.provider == pool.PROVIDER:
            models = {name: each.id for name, each in (await rosters.serving(home)).routes.items()}
    if models:
        listed = "; ".join(f"{category}: {model}" for category, model in models.items())
        lines.append(f"If another of these suits the task better, call route_task once. {listed}.")
    return Reply([], data={"brief": "\n".join(lines), "categories": list(models)})


@command("agent route", surfaces=PLUGIN)
async def route(
    routing: Routing,
    rosters: Rosters,
    home: Home,
    /,
    task_type: Annotated[str, Arg("A category of the pool", rest=True)],
) -> Reply:
    """For Hermes's plugin: the name under which the pool serves a category."""
    known = (await brief.run(routing, rosters, home)).data["categories"]
    if (name := category_name(task_type)) not in known:
        hint = f"Use one of: {', '.join(known)}." if known else "Carry on with the present model."
        raise Refusal(f"The pool has no route {name[:40]}. {hint}")
    data = {"replaces": pool.NAME, "model": f"{pool.NAME}/{name}"}
    return Reply([f"The rest of this turn goes to the {name} model."], data=data)


@command("agent admit", Effect.SPENDS, surfaces=PLUGIN)
async def admit(
    catalog: Catalog, ledger: Ledger, /, line: Annotated[str, Arg("A shell command", rest=True)]
) -> Reply:
    """For Hermes's plugin: count the CLIs in a command of the agent's, or stop it at a cap."""
    by_program = {cli.bin.rpartition("/")[2]: cli for cli in catalog.all().values()}
    counted: list[str] = []
    for cli in [by_program[name] for name in programs_run(line) if name in by_program]:
        if denial := await ledger.admit(cli.backend, despite_rest=True):
            for backend in counted:
                await ledger.release(backend)
            text = f"Not run: {cli.name} is {denial.why}. The owner set this cap, so tell them."
            return Reply([text], ok=False, data={"blocked": True})
        counted.append(cli.backend)
    return Reply([], data={"counted": counted})
