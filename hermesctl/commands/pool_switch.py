"""`/cli-brain pool`: making the pool Hermes's brain."""

from typing import Annotated

from hermesctl.commands.brain import what_followed
from hermesctl.commands.gateway import Reloader
from hermesctl.commands.pool import members_reply, route_lines
from hermesctl.commands.registry import Arg, Caller, Effect, adds_to, command
from hermesctl.commands.reply import Reply, button, heading, listing, undo_button
from hermesctl.commands.temporary import For, Scheduler, UntilReset
from hermesctl.fleet.standings import Standings
from hermesctl.fleet.switching import Switch
from hermesctl.hermes import hosted, pool
from hermesctl.hermes.changes import Author, Changes
from hermesctl.hermes.draft import Draft
from hermesctl.hermes.home import Home, Homes
from hermesctl.inference import joining, routes
from hermesctl.inference.rests import Rests
from hermesctl.inference.rosters import Lineup, Roster, Rosters
from hermesctl.state.errors import Refusal, UsageError
from hermesctl.state.settings import General, Settings
from hermesctl.state.supervisor import Supervisor


@command("brain pool", Effect.CHANGES)
async def switch(
    home: Home,
    homes: Homes,
    caller: Caller,
    author: Author,
    changes: Changes,
    rosters: Rosters,
    rests: Rests,
    standings: Standings,
    settings: Settings,
    supervisor: Supervisor,
    reloader: Reloader,
    scheduler: Scheduler,
    /,
    *,
    fallback: Annotated[bool, Arg("Make it the first fallback, and keep the primary")] = False,
    force: Annotated[bool, Arg("Put it ahead of a primary that it cannot call")] = False,
    for_: For = "",
    until_reset: UntilReset = False,
) -> Reply:
    """Make the pool the brain: one endpoint with failover and routing."""
    if home.root != (served := homes.current().root):
        raise Refusal(f"This hermesctl's pool serves the Hermes at {served}, not {home.root}.")
    roster = await rosters.of(home)
    if not roster.members:
        raise Refusal(
            "The pool needs a brain with a key, or a local one, and has none. "
            "Add one with /cli-pool add <provider>."
        )
    brains, former = roster.brains, roster.lineup.former_primary
    if brains.primary and not pool.is_pool(outgoing := brains.of(brains.primary)):
        former = outgoing.id
        if (obstacle := rosters.obstacle(brains, outgoing)) and not (fallback or force):
            return _offer_fallback(outgoing.name, obstacle, for_, until_reset)
    elif fallback:
        raise Refusal("Hermes needs another primary for that. /cli-brain shows what it can use.")
    if fallback and (for_ or until_reset):
        raise UsageError("Only a switch can be temporary. Leave out --fallback.")
    term = await scheduler.term(home, hosted.brain(pool.NAME), pool.NAME, for_, until_reset)
    port, key = settings.read(General).port, joining.api_key(settings)

    def plan(draft: Draft) -> Switch | None:
        return (joining.plan_fallback if fallback else joining.plan_primary)(draft, port, key)

    done, change = await changes.make(home, author, plan)
    await rosters.store(home, Lineup(roster.lineup.entries, former))
    if done and done.outgoing:
        await standings.note_use(home, {done.outgoing.id: done.outgoing_model})
    roster = await rosters.of(home)
    title = "The pool is the first fallback" if fallback else "Switched to the pool"
    reply = members_reply(title if change else "Already on the pool", roster, rests)
    reply.blocks.insert(1, f"On {home.label}. Its members, in order:")
    if routed := route_lines(roster, rests):
        reply.blocks += ["", heading("Routes"), *routed]
    reply.blocks.append("")
    _add_outcome(reply, home, roster, rosters, done)
    if not supervisor.is_daemon:
        reply.blocks.append(
            "⚠️ The pool answers only while hermesctl runs. `hermesctl service install` keeps it up."
        )
    reply.buttons += undo_button(change)
    reply.data |= {
        "provider": pool.PROVIDER,
        "model": pool.NAME,
        "change": change and change.number,
    }
    if done:
        await scheduler.follow(reply, home, term)
    await reloader.finish(reply, home, caller, changed=bool(change))
    return reply


@adds_to("brain")
async def mention(home: Home, rosters: Rosters, settings: Settings, /, reply: Reply) -> None:
    roster = await rosters.of(home)
    config, general = roster.brains.config, settings.read(General)
    if roster.role:
        ours = config.endpoints[pool.NAME]
        reply.blocks += ["", f"Pool: {listing([m.name for m in roster.members]) or 'no members'}."]
        reply.buttons.append(button("Pool", "pool"))
        if joining.has_moved(ours, general, home.profile):
            reply.blocks.append("⚠️ The pool's port or key has changed since Hermes was told them.")
            reply.buttons.append(
                button("Tell Hermes", "brain pool", fallback=roster.role != "primary")
            )
    elif config.data.get(routes.BLOCK):
        unused = (
            "⚠️ `model_routing` works only in the pool, which is off. /cli-brain pool starts it."
        )
        reply.blocks += ["", unused]
        reply.buttons.append(button("Use the pool", "brain pool"))


def _offer_fallback(name: str, obstacle: str, for_: str, until_reset: bool) -> Reply:
    text = (
        f"{name} {obstacle}, so it cannot be in the pool. With the pool as the brain, {name} "
        "would stop answering first. The pool can be its first fallback instead. "
        "Nothing was changed: add --fallback for that, or --force to switch anyway."
    )
    buttons = [
        button("Pool as first fallback", "brain pool", fallback=True),
        button("Switch anyway", "brain pool", force=True, for_=for_, until_reset=until_reset),
    ]
    return Reply([text], buttons, data={"offer": "fallback"}, ok=False)


def _add_outcome(
    reply: Reply, home: Home, roster: Roster, rosters: Rosters, done: Switch | None
) -> None:
    brains = {brain.id: brain for brain in map(roster.brains.of, roster.brains.routes)}.values()
    others = [brain for brain in brains if not pool.is_pool(brain)]
    if outside := [brain.name for brain in others if rosters.obstacle(roster.brains, brain)]:
        reply.blocks.append(f"Only Hermes itself can call: {listing(outside)}.")
    if not done:
        return
    reply.blocks.append(f"If hermesctl is down, Hermes uses: {listing(done.chain)}.")
    reply.blocks += what_followed(home, done)
