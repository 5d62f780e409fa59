"""`/cli-doctor`, and the fixes that are its own."""

from hermesctl.commands.doctor.checks import CHECKS, Finding, exposed_files
from hermesctl.commands.gateway import Reloader
from hermesctl.commands.registry import Caller, Effect, command
from hermesctl.commands.reply import Block, Reply, button, heading, listing
from hermesctl.hermes.changes import Author, Changes
from hermesctl.hermes.good_config import GoodConfigs
from hermesctl.hermes.home import Home
from hermesctl.hermes.program import Program
from hermesctl.state.errors import Refusal
from hermesctl.state.parts import Parts
from hermesctl.state.settings import Settings


class Doctor:
    def __init__(self, parts: Parts, program: Program) -> None:
        self._parts, self._program = parts, program

    async def examine(self, home: Home) -> Reply:
        found: list[tuple[str, Finding]] = []
        unchecked = {}
        for name, check in CHECKS:
            parts = self._parts.of(check, {Home: home})
            try:
                found += [(name, finding) async for finding in check(*parts)]
            except Refusal as problem:  # most often a broken file, which an earlier check has named
                unchecked[name] = str(problem)
        found.sort(key=lambda each: not each[1].is_fault)
        version = await self._program.version()
        blocks: list[Block] = [heading(f"Doctor: Hermes {version or '(unknown)'} on {home.label}")]
        blocks += [f"{'🔴' if each.is_fault else '🟡'} {each.text}" for _, each in found]
        troubled = {name for name, _ in found} | unchecked.keys()
        if fine := [name for name, _ in CHECKS if name not in troubled]:
            blocks.append(f"🟢 Fine: {', '.join(fine)}.")
        said = [each.text for _, each in found]
        for name, why in unchecked.items():
            blocks.append(f"⚪ Not checked: {name}." + f" {why}" * (why not in said))
        buttons = list({each.fix.label: each.fix for _, each in found}.values())
        findings = [
            {"check": name, "text": each.text, "fault": each.is_fault, "fix": each.fix.label}
            for name, each in found
        ]
        is_well = not any(each.is_fault for _, each in found)
        return Reply(blocks, buttons, data={"version": version, "findings": findings}, ok=is_well)


@command("doctor")
async def examine(home: Home, doctor: Doctor, /) -> Reply:
    """Check Hermes and hermesctl, and offer a fix for each finding."""
    return await doctor.examine(home)


@command("doctor restore", Effect.CHANGES)
async def restore(
    home: Home,
    caller: Caller,
    author: Author,
    changes: Changes,
    configs: GoodConfigs,
    reloader: Reloader,
    /,
) -> Reply:
    """Put back the last config that parsed, keeping the broken one beside it."""
    kept, change = await changes.make(home, author, configs.plan_restore)
    reply = Reply([heading("Restored the last config that parsed"), f"On {home.label}."])
    reply.blocks.append(f"The broken one, with any edits since, is kept as `{kept}`.")
    reply.data = {"kept": str(kept), "change": change.number if change else None}
    await reloader.finish(reply, home, caller, changed=True)
    reply.buttons.append(button("Doctor", "doctor"))
    return reply


@command("doctor protect", Effect.CHANGES)
async def protect(home: Home, settings: Settings, /) -> Reply:
    """Make the files that hold keys readable by their owner alone."""
    exposed = exposed_files(home, settings)
    for path in exposed:
        path.chmod(0o600)
    names = [str(path) for path in exposed]
    text = f"Now private: {listing(names)}." if names else "They are private already."
    return Reply([text], data={"files": names})
