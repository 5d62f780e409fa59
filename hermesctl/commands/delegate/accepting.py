"""The owner's decision on text that the scanner held back in a job."""

from msgspec.structs import replace

from hermesctl.commands.delegate.orders import Orders, Wait
from hermesctl.commands.jobs.commands import Id
from hermesctl.commands.jobs.desk import Jobs
from hermesctl.commands.registry import Caller, Effect, command
from hermesctl.commands.reply import Reply
from hermesctl.jobs.store import JobStore
from hermesctl.scanner.guard import Guard
from hermesctl.state.errors import Refusal

_AGAIN = "Change nothing. State your result again, for a reviewer."


@command("jobs accept", Effect.SPENDS)
async def accept(
    orders: Orders,
    jobs: Jobs,
    store: JobStore,
    guard: Guard,
    caller: Caller,
    /,
    id: Id,
    *,
    wait: Wait = False,
) -> Reply:
    """Accept the text that the scanner held back in a job, and go on."""
    order, result = await orders.of(id), jobs.result(await store.get(id)).data
    if not result.get("held"):
        raise Refusal(f"Nothing is held back in job {id}.")
    guard.accept(result["held"])
    if not result["answer"]:
        return await orders.start(order, caller, orders.files_of(id), wait=wait)
    if order.review:
        again = replace(await orders.following(id, _AGAIN), trusts_answers=True)
        return await orders.start(again, caller, (), wait=wait)
    return Reply([f"Hermes may now read the answer of job {id}. Tell it to fetch that."])
