"""`/cli-jobs`."""

from typing import Annotated

from hermesctl.commands.jobs.desk import Jobs, standing, summary
from hermesctl.commands.registry import TERMINAL, Arg, Caller, Effect, adds_to, command
from hermesctl.commands.reply import Block, Reply, Table, button, code, heading
from hermesctl.jobs.store import JobStore, Record
from hermesctl.state import clock
from hermesctl.state.files import tail

Id = Annotated[int, Arg("A job's number")]
RECENT = 10


@command("jobs")
async def list_jobs(store: JobStore, jobs: Jobs, /) -> Reply:
    """List the jobs that run, wait, need a decision or have just ended."""
    records = await store.where(
        "NOT delivered OR held OR id IN (SELECT id FROM jobs ORDER BY id DESC LIMIT ?) "
        "ORDER BY ended_at > 0, id DESC",
        RECENT,
    )
    if not records:
        return Reply(["No jobs yet. /cli-delegate starts one."], data={"jobs": []})
    rows = [[f"Job {each.id}", _state(each, records), each.title] for each in records]
    blocks: list[Block] = [heading("Jobs"), Table(["Job", "State", "Task"], rows)]
    if not jobs.can_run_unattended and not all(each.is_over for each in records):
        blocks.append("hermesctl is not running. /cli-jobs watch sees a job to its end.")
    buttons = [
        button(f"Result {each.id}", "jobs result", id=each.id)
        if each.is_over
        else button(f"Cancel {each.id}", "jobs cancel", id=each.id)
        for each in records[:6]
    ]
    return Reply(blocks, buttons, data={"jobs": [summary(each, records) for each in records]})


@command("jobs show", implied=True)
async def show(store: JobStore, jobs: Jobs, /, id: Id) -> Reply:
    """Show how far a job is."""
    return jobs.progress(await store.get(id), await store.open())


@command("jobs result")
async def result(
    store: JobStore, jobs: Jobs, /, id: Id, *, wait: Annotated[bool, Arg("Wait for it")] = False
) -> Reply:
    """Show a job's result again."""
    record = await store.get(id)
    if wait:
        return await jobs.wait(id)
    return jobs.result(record) if record.is_over else jobs.progress(record, await store.open())


@command("jobs log")
async def show_log(
    store: JobStore,
    /,
    id: Id,
    *,
    offset: Annotated[int | None, Arg("Go on from the `offset` of an earlier answer")] = None,
) -> Reply:
    """Show a job's steps."""
    record, path = await store.get(id), store.folder(id) / "log"
    if offset is None:
        lines, offset = tail(path, 60), path.stat().st_size if path.exists() else 0
    else:
        lines, offset = store.log_from(id, max(0, offset))
    body = code("\n".join(lines)) if lines else "No steps."
    data = {"job": id, "state": record.state, "lines": lines, "offset": offset}
    return Reply([heading(f"Job {id}"), body], data=data)


@command("jobs watch", Effect.SPENDS, surfaces=TERMINAL)
async def watch(store: JobStore, jobs: Jobs, caller: Caller, /, id: Id) -> Reply:
    """Follow a job's steps to its end. Ctrl+C leaves the job running."""
    await store.get(id)
    return await jobs.wait(id, caller)


@command("jobs cancel", Effect.SPENDS)
async def cancel(store: JobStore, jobs: Jobs, /, id: Id) -> Reply:
    """End a job, and every process that it started."""
    was_over = (record := await store.get(id)).is_over
    record = record if was_over else await jobs.cancel(id)
    data = {"job": id, "state": record.state}
    if record.state == "cancelled":
        return Reply([f"Job {id} is cancelled."], data=data)
    again = [button("Result", "jobs result", id=id)]
    return Reply([f"Job {id} had already ended."], again, data=data)


@adds_to("status")
async def open_jobs(store: JobStore, /, reply: Reply) -> None:
    counts = reply.data["jobs"] = store.counts()
    if counts:
        reply.blocks.append("Jobs: " + ", ".join(f"{n} {state}" for state, n in counts.items()))


def _state(record: Record, others: list[Record]) -> str:
    if not record.is_over:
        return standing(record, others)
    return f"{record.state} {clock.relative(record.ended_at)}" + ", yours to decide" * record.held
