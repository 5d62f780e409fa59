"""`/cli-install` and `/cli-catalog check`."""

import asyncio
import hashlib
from typing import Annotated

import msgspec

from hermesctl.commands.jobs.desk import Jobs
from hermesctl.commands.jobs.kinds import job_kind
from hermesctl.commands.registry import Arg, Caller, Earlier, Effect, command
from hermesctl.commands.reply import Block, Reply, Text, button, code, heading
from hermesctl.commands.workers import cli_names, one_cli
from hermesctl.fleet.health import HealthBook
from hermesctl.fleet.workers.catalog import Catalog, Cli
from hermesctl.fleet.workers.installing import Installer
from hermesctl.fleet.workers.inventory import Inventory
from hermesctl.fleet.workers.programs import Programs
from hermesctl.fleet.workers.reading import without_escapes
from hermesctl.fleet.workers.releases import Release, Releases
from hermesctl.jobs.store import Job
from hermesctl.state.settings import Settings

_PATIENCE = 20 * 60
_NPM_PREFIX = "npm may not write to its global folder. `npm config set prefix ~/.local` mends that."


def manager_names(catalog: Catalog, earlier: Earlier, /) -> list[str]:
    return list(catalog.get(earlier[-1]).install)


class Install(msgspec.Struct, frozen=True):
    cli: str
    command: str


@job_kind("install", Install, limit=1)
async def installing(
    catalog: Catalog,
    installer: Installer,
    inventory: Inventory,
    health: HealthBook,
    settings: Settings,
    /,
    job: Job[Install],
) -> Reply:
    cli, data = catalog.get(job.spec.cli), {"command": job.spec.command}
    argv, env = installer.invocation(job.spec.command)
    child = job.run("install", argv, env, timeout=_PATIENCE, cwd=settings.user_home)
    async for line in child.lines():
        # Of a progress bar that redraws itself, only the last state.
        if shown := without_escapes(line).rstrip().rpartition("\r")[2][:200]:
            job.step(shown)
    if (ending := await child.wait()) != 0:
        said = without_escapes(child.complaint)
        why = f"exit code {ending}" if isinstance(ending, int) else ending
        advice = _NPM_PREFIX if "as root" in said else "Try the command in a terminal."
        blocks: list[Block] = [f"Installing {cli.name} failed ({why}). {advice}"]
        return Reply([*blocks, code(f"$ {job.spec.command}\n{said}".strip())], data=data, ok=False)
    reply = await one_cli(cli, inventory, health)
    reply.data |= data
    if reply.ok:
        reply.blocks.insert(0, heading(f"Installed {cli.name}"))
    else:
        reply.buttons = []
        reply.blocks = [
            f"The command succeeded, but `{cli.bin}` is not on hermesctl's PATH or in the usual "
            f"folders. Put its full path in {catalog.path}, as `bin`."
        ]
    return reply


@command("install", Effect.SPENDS)
async def install(
    caller: Caller,
    catalog: Catalog,
    installer: Installer,
    programs: Programs,
    jobs: Jobs,
    /,
    cli: Annotated[str, Arg("A CLI from /cli-scan", cli_names)],
    manager: Annotated[str, Arg("npm, brew…; by default the first you have", manager_names)] = "",
    *,
    yes: Annotated[bool, Arg("Do not ask (terminal only)")] = False,
    shown: Annotated[str, Arg("Stands for the command that was shown", hidden=True)] = "",
) -> Reply:
    """Install or update a CLI, after showing the exact command."""
    chosen = catalog.get(cli)
    manager = installer.choose(chosen, manager)
    line, in_terminal = chosen.install[manager], caller.surface == "terminal"
    # The button runs only the command that it was shown with, whatever the catalog says by then.
    digest = hashlib.sha256(line.encode()).hexdigest()[:12]
    verb = "Update" if programs.find(chosen) else "Install"
    if shown == digest or (yes and in_terminal):
        spec, title = Install(chosen.id, line), f"{verb} {chosen.name}"
        return await jobs.start(installing, spec, caller, title, watch=in_terminal, note=line)
    consent: dict[str, object] = {"yes": True} if in_terminal else {"shown": digest}
    buttons = [button(verb, "install", cli=chosen.id, manager=manager, **consent)]
    buttons += [
        button(f"Use {other}", "install", cli=chosen.id, manager=other)
        for other in installer.usable(chosen)
        if other != manager
    ]
    blocks: list[Block] = [f"{verb} {chosen.name}? This will run:", code(line)]
    blocks += ["Its makers no longer keep it up."] * chosen.deprecated
    return Reply(blocks, buttons, data={"cli": chosen.id, "manager": manager, "command": line})


@command("catalog check")
async def check(catalog: Catalog, inventory: Inventory, releases: Releases, /) -> Reply:
    """Report catalog entries whose package is gone, deprecated or newer."""
    clis = catalog.all()
    seen = await inventory.scan(clis.values())
    installed = {id: sighting.version for id, sighting in seen.items()}
    checks = (releases.check(cli, installed.get(id) or cli.tested) for id, cli in clis.items())
    found = dict(zip(clis, await asyncio.gather(*checks), strict=True))
    blocks: list[Block] = [heading("Catalog")]
    blocks += [Text(f"⚠️ {problem}", "verbatim") for problem in catalog.problems()]
    for id, release in found.items():
        if finding := _finding(clis[id], release, installed.get(id, "")):
            blocks.append(Text(finding, "verbatim"))
    for state, label in (("current", "Current"), ("unchecked", "In no registry to ask")):
        if ids := [id for id, release in found.items() if release.state == state]:
            blocks.append(f"{label}: {', '.join(ids)}.")
    outdated = [id for id, release in found.items() if release.state == "newer" and id in seen]
    sound = not catalog.problems() and not any(
        release.state in ("gone", "deprecated", "unreachable") and not clis[id].deprecated
        for id, release in found.items()
    )
    return Reply(
        blocks,
        [button(f"Update {id}", "install", cli=id) for id in outdated[:8]],
        data={"packages": msgspec.to_builtins(found), "problems": catalog.problems()},
        ok=sound,
    )


def _finding(cli: Cli, release: Release, installed: str) -> str:
    than = f"you have {installed}" if installed else f"hermesctl was tested with {cli.tested}"
    return {
        "gone": f"🔴 {cli.id}: {release.package} is gone",
        "deprecated": f"🔴 {cli.id}: {release.package} is deprecated: {release.said[:200]}",
        "newer": f"🟡 {cli.id}: {release.package} is at {release.latest}, and {than}",
        "unreachable": f"⚪ {cli.id}: could not look up {release.package}: {release.said[:200]}",
    }.get(release.state, "")
