"""`/cli-help`."""

import inspect
from typing import Annotated

from hermesctl.commands.registry import Arg, Caller, Command, Registry
from hermesctl.commands.registry import command as declare
from hermesctl.commands.reply import Block, Reply, heading


def family_names(registry: Registry, caller: Caller, /) -> list[str]:
    return list(registry.families(caller.surface))


@declare("help")
async def show(
    registry: Registry,
    caller: Caller,
    /,
    command: Annotated[str, Arg("A command to explain", family_names, rest=True)] = "",
) -> Reply:
    """List the commands, or explain one."""
    if not command.strip():
        families = registry.families(caller.surface)
        blocks: list[Block] = [heading("hermesctl, the remote control for Hermes Agent")]
        blocks += [f"/cli-{name}: {members[0].summary}" for name, members in families.items()]
        blocks += ["", "/cli-help <command> explains one."]
        return Reply(blocks, data={"commands": list(families)})
    name = command.lower().strip("/ ").removeprefix("cli").lstrip("-_ ").partition(" ")[0]
    members = registry.family(name)
    blocks = [block for each in members for block in _explain(each, caller)][:-1]
    return Reply(blocks, data={"usage": [each.usage for each in members]})


def _explain(command: Command, caller: Caller) -> list[Block]:
    where = "" if caller.surface in command.surfaces else " Terminal only."
    shown = [p for p in command.parameters if not p.arg.hidden]
    details = [f"  {p.flag if p.is_option else p.name}: {p.arg.help}" for p in shown]
    return [command.usage, f"  {inspect.getdoc(command.run)}{where}", *details, ""]
