"""Apply, Keep branch, Push branch and Discard, and cleaning up after them."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec

from hermesctl.commands.delegate.attachments import Attachments
from hermesctl.commands.delegate.results import decision_buttons
from hermesctl.commands.jobs.commands import Id
from hermesctl.commands.registry import Caller, Effect, background, command
from hermesctl.commands.reply import Reply, Text, code, plural
from hermesctl.fleet.delegation.workspaces import KIND, Order, Workspace, Workspaces
from hermesctl.fleet.delegation.worktrees import Change, Worktrees
from hermesctl.jobs.store import JobStore
from hermesctl.state.errors import Refusal
from hermesctl.state.files import turn
from hermesctl.state.secrets import Secrets

log = logging.getLogger(__name__)
BY_HAND = "Edit by hand"


class Decisions:
    def __init__(self, store: JobStore, workspaces: Workspaces, worktrees: Worktrees) -> None:
        self._store, self._workspaces, self._worktrees = store, workspaces, worktrees

    @asynccontextmanager
    async def on(self, id: int) -> AsyncIterator[Workspace]:
        """A job's workspace, if that job's result still shows what is in it."""
        record = await self._store.get(id)
        order = msgspec.json.decode(record.spec, type=Order) if record.kind == KIND else None
        space_id = order.workspace or id if order else 0
        async with turn(self._workspaces.lock(space_id)):
            for busy in await self._workspaces.unfinished(space_id):
                raise Refusal(f"Job {busy.id} is still on it. Wait, or /cli-jobs cancel {busy.id}.")
            if not (space := await self._workspaces.get(space_id)):
                raise Refusal(f"Job {id} has no changes to decide on.")
            if space.latest != id:
                later = space.latest
                raise Refusal(f"Job {later} took this further. See /cli-jobs result {later}.")
            yield space

    async def changes(self, space: Workspace) -> list[Change]:
        if space.decision:
            raise Refusal(f"Job {space.latest} was already {space.decision}.")
        await self._worktrees.snapshot(space, BY_HAND)
        if not (changes := await self._worktrees.changes(space)):
            raise Refusal(f"Job {space.latest} changed nothing in a project.")
        return changes

    async def close(self, space: Workspace, decision: str, keep_branch: bool = False) -> None:
        space.decision = decision
        await self._workspaces.save(space)
        await self._worktrees.close(space, keep_branch)
        await self._workspaces.hold(space, False)


@command("jobs apply", Effect.CHANGES)
async def apply(decisions: Decisions, worktrees: Worktrees, /, id: Id) -> Reply:
    """Bring a job's changes into the project's files, uncommitted."""
    async with decisions.on(id) as space:
        changes = await decisions.changes(space)
        try:
            await worktrees.apply(space)
        except Refusal as problem:
            text = f"Nothing was applied: {space.project} has other changes in the same places."
            advice = "Move those aside and apply again, or keep the branch and merge it."
            return Reply([text, code(str(problem)), advice], decision_buttons(id), ok=False)
        space.base = space.tip
        await decisions.close(space, "applied")
    text = f"Applied job {id} to {space.project}: {plural(len(changes), 'file')}, not committed."
    return Reply([text], data={"job": id, "changes": msgspec.to_builtins(changes[:1000])})


@command("jobs keep", Effect.CHANGES)
async def keep(decisions: Decisions, worktrees: Worktrees, /, id: Id) -> Reply:
    """Keep a job's changes as a branch of the project."""
    async with decisions.on(id) as space:
        await decisions.changes(space)
        branch = await worktrees.keep(space)
        await decisions.close(space, f"kept as {branch}", keep_branch=True)
    text = f"Job {id} is kept in {space.project} as the branch `{branch}`."
    return Reply([text], data={"job": id, "branch": branch})


@command("jobs push", Effect.SPENDS)
async def push(decisions: Decisions, worktrees: Worktrees, /, id: Id) -> Reply:
    """Push a job's branch to the project's remote, and keep it."""
    async with decisions.on(id) as space:
        await decisions.changes(space)
        try:
            remote = await worktrees.push(space)
        except Refusal as problem:
            return Reply(["It was not pushed.", code(str(problem))], decision_buttons(id), ok=False)
        await decisions.close(space, f"pushed as {space.pushed_as}", keep_branch=True)
    text = f"Pushed job {id} to {remote} as `{space.pushed_as}`."
    return Reply([text], data={"job": id, "branch": space.pushed_as, "remote": remote})


@command("jobs discard", Effect.CHANGES)
async def discard(decisions: Decisions, worktrees: Worktrees, /, id: Id) -> Reply:
    """Drop a job's changes, with its worktree and branch."""
    async with decisions.on(id) as space:
        if space.decision:
            raise Refusal(f"Job {id} was already {space.decision}.")
        try:
            await worktrees.snapshot(space, BY_HAND)
        except Refusal as problem:  # as when the project is gone
            log.warning("Job %s is discarded as it is: %s", id, problem)
        dropped = space.tip if space.tip != space.base else ""
        space.tip = space.base
        await decisions.close(space, "discarded")
    regret = [f"If that was a slip: `git branch rescued {dropped[:12]}`."] * bool(dropped)
    return Reply([f"Discarded job {id}.", *regret], data={"job": id, "commit": dropped})


@command("jobs diff")
async def diff(store: JobStore, secrets: Secrets, caller: Caller, /, id: Id) -> Reply:
    """Show a job's diff, with keys hidden."""
    record, path = await store.get(id), store.folder(id) / "changes.diff"
    if not (record.is_over and path.exists()):
        raise Refusal(f"Job {id} has no diff{'' if record.is_over else ' yet'}.")
    files = Attachments(secrets)
    await asyncio.to_thread(files.add, f"job-{id}.diff", path)
    text = "".join(file.data.decode(errors="replace") for file in files.files)
    data = {"job": id, "diff": text, "diff_path": str(path), "undecided": bool(record.held)}
    reply = Reply([Text(note, "verbatim") for note in files.notes], data=data)
    if caller.address.is_chat:
        reply.files, reply.buttons = files.files, decision_buttons(id) * record.held
    else:
        reply.blocks.insert(0, code(text))
    return reply


@background
async def old_worktrees(workspaces: Workspaces, worktrees: Worktrees, /) -> None:
    while True:
        await asyncio.sleep(1)  # after the old jobs have gone
        for space in await workspaces.abandoned():
            try:
                await worktrees.snapshot(space, BY_HAND)
                is_edited = space.is_open and await worktrees.changes(space)
            except Refusal as problem:
                log.warning("%s is left as it is: %s", space.folder, problem)
            else:
                if not is_edited:
                    await worktrees.forget(space)
        await asyncio.sleep(3600)
