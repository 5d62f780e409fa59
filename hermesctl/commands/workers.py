"""`/cli-scan`, and the workers' part of `/cli-status`."""

import asyncio
from typing import Annotated, Any

from hermesctl.commands.registry import Arg, Caller, Effect, adds_to, command
from hermesctl.commands.reply import Block, Button, Reply, Text, button, heading, plural
from hermesctl.fleet.failures import LABELS
from hermesctl.fleet.health import Health, HealthBook
from hermesctl.fleet.ledger import Ledger
from hermesctl.fleet.workers.catalog import Catalog, Cli
from hermesctl.fleet.workers.inventory import Inventory, Sighting
from hermesctl.fleet.workers.plans import Plans
from hermesctl.fleet.workers.programs import Programs
from hermesctl.fleet.workers.trial import Trials
from hermesctl.hermes.home import Home
from hermesctl.jobs import processes
from hermesctl.state import clock
from hermesctl.state.errors import Refusal, UsageError
from hermesctl.state.files import tail
from hermesctl.state.settings import Settings

_SIGN_IN = {True: "signed in", False: "no sign-in found", None: ""}


def cli_names(catalog: Catalog, /) -> list[str]:
    return list(catalog.all())


def worker_names(catalog: Catalog, /) -> list[str]:
    return ["all", *(cli.id for cli in catalog.workers())]


@command("scan")
async def scan(
    catalog: Catalog,
    inventory: Inventory,
    health: HealthBook,
    /,
    cli: Annotated[str, Arg("One CLI to look at afresh", cli_names)] = "",
    *,
    fresh: Annotated[bool, Arg("Ask every CLI again")] = False,
) -> Reply:
    """Show which AI CLIs are installed, their versions, and whether they are signed in."""
    if cli and cli.lower() != "all":
        return await one_cli(catalog.get(cli), inventory, health)
    known = catalog.all()
    seen = await inventory.scan(known.values(), fresh=fresh)
    healths = {id: health.of(known[id].backend) for id in seen}
    workers = [id for id in seen if known[id].run]
    blocks: list[Block] = [heading("Workers")]
    blocks += [_line(known[id], seen[id], healths[id]) for id in workers] or ["None installed."]
    if tools := [id for id in seen if not known[id].run]:
        blocks += ["", heading("Other tools"), *(_line(known[id], seen[id], None) for id in tools)]
    missing = [id for id, each in known.items() if id not in seen and not each.hide_when_missing]
    if missing:
        blocks += ["", f"Not installed: {', '.join(missing)}. /cli-install <cli> installs one."]
    blocks += [Text(f"⚠️ {problem}", "verbatim") for problem in catalog.problems()]
    untested = [id for id in workers if _mark(healths[id]) != "🟢"]
    buttons = [button("Test all", "scan test", cli="all")] * (len(workers) > 1)
    buttons += [button(f"Test {id}", "scan test", cli=id) for id in untested[:8]]
    buttons += [_open_button(known[id]) for id in tools if known[id].is_ide]
    listed = [_data(each, seen.get(id), healths.get(id)) for id, each in known.items()]
    return Reply(blocks, buttons, data={"clis": listed, "problems": catalog.problems()})


async def one_cli(cli: Cli, inventory: Inventory, book: HealthBook) -> Reply:
    """A fresh look at one CLI, and the next step with it."""
    seen, health = (await inventory.scan([cli], fresh=True)).get(cli.id), book.of(cli.backend)
    data = _data(cli, seen, health)
    if not seen:
        install = button("Install", "install", cli=cli.id)
        return Reply([f"{cli.name} is not installed."], [install], data=data, ok=False)
    reply = Reply([_line(cli, seen, health), Text(seen.path, "verbatim")], data=data)
    works = _mark(health) == "🟢"
    if not (seen.signed_in or works) and (step := sign_in_step(cli)):
        reply.blocks.append(step)
        if seen.signed_in is not None:
            reply.buttons.append(button("Check sign-in", "scan", cli=cli.id))
    if cli.run:
        reply.buttons.append(button(f"Test {cli.id}", "scan test", cli=cli.id))
    reply.buttons += [_open_button(cli)] * cli.is_ide
    return reply


@command("scan test", Effect.SPENDS)
async def test(
    home: Home,
    caller: Caller,
    catalog: Catalog,
    inventory: Inventory,
    trials: Trials,
    /,
    cli: Annotated[str, Arg("A worker, or all", worker_names)],
    model: Annotated[str, Arg("A model; by default the CLI's own choice")] = "",
) -> Reply:
    """Give a worker one tiny real task. An answer moves it into the fleet."""
    is_all = cli.lower().rstrip(".") == "all"
    if is_all and model:
        raise UsageError("A model goes with one worker: /cli-scan test <cli> <model>.")
    if is_all:
        chosen = [catalog.get(id) for id in await inventory.scan(catalog.workers())]
    else:
        chosen = [catalog.worker(cli)]
    if not chosen:
        raise Refusal("No worker is installed. /cli-install <cli> installs one.")

    async def try_one(each: Cli) -> tuple[list[Block], dict[str, Any]]:
        try:
            verdict, seconds = await trials.run(each, home, model)
        except Refusal as problem:
            if not is_all:
                raise
            return [f"⚪ {each.id}: not tested. {problem}"], {"worker": each.id, "kind": "skipped"}
        reset = verdict.outcome.reset_seconds if verdict.outcome else None
        data = {"worker": each.id, "kind": verdict.kind, "reset_seconds": reset}
        if verdict.kind == "ok":
            return [f"🟢 {each.id}: answered in {seconds:.1f} s"], data
        label = LABELS[verdict.outcome.kind] if verdict.outcome else "failed"
        back = f", back in {clock.duration(reset)}" if reset else ""
        blocks: list[Block] = [f"🔴 {each.id}: {label}{back}", Text(verdict.detail[:400], "quote")]
        step = sign_in_step(each) if verdict.kind == "bad_key" else ""
        return [*blocks, *[step] * bool(step)], data

    with caller.if_slow(f"Waiting for {', '.join(each.id for each in chosen)}…"):
        tried = await asyncio.gather(*map(try_one, chosen))
    results = [data for _, data in tried]
    return Reply(
        [block for blocks, _ in tried for block in blocks],
        data={"results": results} if is_all else results[0],
        ok=any(result["kind"] == "ok" for result in results),
    )


@command("scan open", Effect.CHANGES)
async def open_ide(
    caller: Caller,
    catalog: Catalog,
    programs: Programs,
    settings: Settings,
    /,
    ide: Annotated[str, Arg("An IDE", cli_names)] = "antigravity-ide",
) -> Reply:
    """Open an IDE on this machine's screen."""
    cli = catalog.get(ide)
    if not cli.is_ide:
        raise Refusal(f"{cli.name} is not an IDE, so it has no window to open.")
    program = programs.require(cli)
    log = settings.folder("logs") / "ide.log"
    log.write_bytes(b"")
    env = programs.environment(program)
    child = processes.start_detached([program], env, log, settings.user_home)
    await caller.tell(Reply([f"Opening {cli.name}…"]))
    for _ in range(15):  # long enough to see it fail for want of a screen
        if child.returncode is None:
            await asyncio.sleep(0.1)
    if child.returncode:
        said = "\n".join(tail(log, 5))[-600:] or f"exit code {child.returncode}"
        advice = "Start it from the desktop instead."
        return Reply([f"{cli.name} did not open. {advice}", Text(said, "quote")], ok=False)
    return Reply([f"Started {cli.name}."])


@adds_to("status")
async def workers_in_status(
    catalog: Catalog, plans: Plans, book: HealthBook, ledger: Ledger, /, reply: Reply
) -> None:
    seen, listed = plans.all(), []
    lines: list[Block] = []
    for cli in catalog.workers():
        if cli.id not in seen:
            continue
        health, today = book.of(cli.backend), ledger.today(cli.backend)
        caps = ledger.allowances(cli.backend)
        notes = [health.describe() if health else "not tested"]
        if today.calls and not any(cap.window == "daily" for cap in caps):
            notes.append(f"{plural(today.calls, 'run')} today")
        notes += [cap.describe() for cap in caps]
        left = {window.name: max(0, round(100 - window.used_percent)) for window in seen[cli.id]}
        notes += [f"{percent}% of its {name} quota left" for name, percent in left.items()]
        is_capped = any(cap.used >= cap.cap for cap in caps)
        lines.append(f"{'🔴' if is_capped else _mark(health)} {cli.id}: {', '.join(notes)}")
        listed.append(
            {
                "id": cli.id,
                "verified": bool(health and health.verified_at),
                "ready": not (is_capped or (health and health.is_resting)),
                "calls_today": today.calls,
                "caps": {cap.window: cap.cap for cap in caps},
                "percent_left": left,
                "resets_at": {window.name: window.resets_at for window in seen[cli.id]},
            }
        )
    reply.blocks += ["", heading("Workers"), *lines] if lines else ["Workers: /cli-scan finds them"]
    reply.data["workers"] = listed


def sign_in_step(cli: Cli) -> str:
    step = f"To sign in, run `{cli.auth_command}` in a terminal on this machine."
    return f"{step * bool(cli.auth_command)} {cli.auth_hint}".strip()


def _mark(health: Health | None) -> str:
    if health and health.is_resting:
        return "🔴"
    return "🟢" if health and health.kind == "ok" else "⚪"


def _line(cli: Cli, seen: Sighting, health: Health | None) -> Block:
    title = f"{cli.id} {seen.version}".strip()
    if seen.problem:
        return Text(f"🔴 {title}: does not start. {seen.problem}", "verbatim")
    # A live reply outranks a credential that we could not find.
    notes = [_SIGN_IN[seen.signed_in] * (bool(seen.signed_in) or _mark(health) != "🟢")]
    notes += [health.describe() if health else "not tested"] * bool(cli.run)
    said = ", ".join(filter(None, [*notes, "deprecated" * cli.deprecated])) or "installed"
    return f"{_mark(health)} {title}: {said}" if cli.run else f"{title}: {said}"


def _open_button(cli: Cli) -> Button:
    return button(f"Open {cli.name}", "scan open", ide=cli.id)


def _data(cli: Cli, seen: Sighting | None, health: Health | None) -> dict[str, Any]:
    is_verified = bool(health and health.verified_at)
    return {
        "id": cli.id,
        "name": cli.name,
        "worker": bool(cli.run),
        "installed": bool(seen),
        "stage": "catalog" if not seen else "fleet" if is_verified else "set up",
        "path": seen.path if seen else None,
        "version": seen.version if seen else None,
        "signed_in": seen.signed_in if seen else None,
    }
