"""`/cli-import`: what came over from the CLI Orchestrator plugin."""

import msgspec

from hermesctl.commands.registry import Effect, background, command
from hermesctl.commands.reply import Block, Notifier, Reply, Text, button, heading, listing, plural
from hermesctl.fleet.moving_in import Moved, MovingIn, state_path
from hermesctl.hermes.home import Home, Homes
from hermesctl.state.database import Database
from hermesctl.state.errors import Refusal
from hermesctl.state.owners import PLATFORMS, Owners


@command("import", Effect.CHANGES)
async def show(home: Home, moving_in: MovingIn, /) -> Reply:
    """Show what was imported from the CLI Orchestrator plugin, importing it if need be."""
    if not (moved := await moving_in.run(home)):
        raise Refusal(f"There is nothing to import: {state_path(home)} does not exist.")
    return _report(moved)


@background
async def welcome(
    homes: Homes, moving_in: MovingIn, owners: Owners, database: Database, notifier: Notifier, /
) -> None:
    """Tell the owner once, since imported caps and routes change what happens."""
    home = homes.current()
    name = f"welcomed:{home.path}"
    try:
        moved = await moving_in.run(home)
    except Refusal:
        return  # it was logged at the start, and /cli-import says why
    if moved and any(map(owners.users, PLATFORMS)) and not await database.recall(name):
        await notifier.send(_report(moved), hermes_home=str(home.path))
        await database.remember(name, True)


def _report(moved: Moved) -> Reply:
    counts = [plural(moved.routes, "route"), plural(moved.calls, "call")]
    blocks: list[Block] = [
        heading("Imported from the CLI Orchestrator plugin"),
        f"Caps for {plural(moved.caps, 'backend')}, {', '.join(counts)} and "
        f"{plural(moved.cooldowns, 'cooldown')}. Its file was left as it is.",
    ]
    if moved.left_out:
        blocks.append(Text(f"Left out: {listing(moved.left_out, 12)}.", "verbatim"))
    buttons = [button("Caps", "limit"), button("Routes", "routes")]
    return Reply(blocks, buttons, data=msgspec.to_builtins(moved))
