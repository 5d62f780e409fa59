"""`/cli-crons`: Hermes's scheduled jobs, and the brains they run on."""

from collections.abc import Callable
from typing import Annotated, Any

from hermesctl.commands.brain import SWITCHES, Model, brain_names
from hermesctl.commands.registry import Arg, Caller, Effect, adds_to, command
from hermesctl.commands.reply import (
    Block,
    Reply,
    Table,
    Text,
    button,
    heading,
    listing,
    plural,
    undo_button,
)
from hermesctl.fleet.probes import Prober
from hermesctl.fleet.standings import Standings
from hermesctl.fleet.switching import pinned_to
from hermesctl.hermes.brains import Brains
from hermesctl.hermes.changes import Author, Changes
from hermesctl.hermes.crons import Cron
from hermesctl.hermes.draft import Draft
from hermesctl.hermes.home import Home
from hermesctl.hermes.program import Program
from hermesctl.state import clock
from hermesctl.state.errors import Refusal

_MOST_BUTTONS = 12
_LONGEST_RUN = 3600


def cron_names(home: Home, /) -> list[str]:
    return [job.name for job in home.crons().jobs]


Job = Annotated[str, Arg("A cron's id, or its name in quotes", cron_names)]
# Names have spaces, and nobody quotes them on a phone.
JobWords = Annotated[list[str], Arg("A cron's name or id", cron_names)]
Provider = Annotated[str, Arg("The brain to run it on", brain_names)]


@command("crons")
async def show_all(home: Home, /) -> Reply:
    """List the crons, each with its brain and next run."""
    brains, jobs = home.brains(), home.crons().jobs
    drifted = [job for job in jobs if job.drift(brains.snapshots)]
    rows = [[job.name, _brain(job, brains), _outlook(job, brains)] for job in jobs]
    blocks: list[Block] = [heading(f"Crons on {home.label}")]
    blocks.append(Table(["Cron", "Brain", "Next run"], rows) if rows else "Hermes has none.")
    buttons = [button(f"Re-pin {plural(len(drifted), 'cron')}", "crons repin")] * bool(drifted)
    buttons += [button(job.name, "crons show", job=[job.id]) for job in jobs[:_MOST_BUTTONS]]
    return Reply(blocks, buttons, data={"crons": [_data(job, brains) for job in jobs]})


@command("crons show")
async def show(home: Home, /, job: JobWords) -> Reply:
    """Show one cron, with buttons to act on it."""
    brains, cron = home.brains(), home.crons().find(" ".join(job))
    blocks: list[Block] = [
        heading(f"{cron.name} ({cron.id})"),
        f"Schedule: {cron.text('schedule_display') or 'unknown'}",
        f"Brain: {_brain(cron, brains)}",
        f"Next run: {_outlook(cron, brains)}",
    ]
    if error := cron.text("last_error"):
        blocks.append(Text(error[:600], "quote"))
    verbs = {"Resume": "resume"} if cron.is_paused else {"Run now": "run", "Pause": "pause"}
    verbs |= {"Unpin": "unpin"} if cron.is_pinned else {}
    buttons = [button(label, f"crons {verb}", job=[cron.id]) for label, verb in verbs.items()]
    for brain in list(brains.available.values())[:6]:
        buttons.append(
            button(f"Pin to {brain.name}", "crons pin", job=cron.id, provider=brain.name)
        )
    return Reply(blocks, buttons, data=_data(cron, brains))


@command("crons repin", Effect.CHANGES)
async def repin(home: Home, author: Author, changes: Changes, /) -> Reply:
    """Let the crons that the drift guard would skip follow the primary."""

    def plan(draft: Draft) -> str:
        moved = draft.crons.repin(draft.brains.snapshots)
        return f"re-pinned {listing([job.name for job in moved])}"

    return await _change(home, author, changes, plan, "No cron needs it.")


@command("crons pin", Effect.CHANGES)
async def pin(
    home: Home,
    author: Author,
    changes: Changes,
    standings: Standings,
    /,
    job: Job,
    provider: Provider,
    model: Model = "",
) -> Reply:
    """Keep a cron on one brain, whatever the primary is."""
    if model and f"{job} {provider}".lower() in (each.name.lower() for each in home.crons().jobs):
        job, provider, model = f"{job} {provider}", model, ""  # a two-word name, unquoted
    return await _pin(
        home, author, changes, standings, provider, model, lambda d: [d.crons.find(job)]
    )


@command("crons move", Effect.CHANGES)
async def move(
    home: Home,
    author: Author,
    changes: Changes,
    standings: Standings,
    /,
    source: Annotated[str, Arg("The brain they are pinned to now", brain_names)],
    provider: Provider,
    model: Model = "",
) -> Reply:
    """Pin all the crons of one brain to another."""

    def jobs(draft: Draft) -> list[Cron]:
        return pinned_to(draft.crons.jobs, draft.brains.find(source), draft.brains)

    return await _pin(home, author, changes, standings, provider, model, jobs)


@command("crons unpin", Effect.CHANGES)
async def unpin(home: Home, author: Author, changes: Changes, /, job: JobWords) -> Reply:
    """Let a cron follow the primary again."""

    def plan(draft: Draft) -> str:
        cron = draft.crons.find(" ".join(job))
        if cron.is_pinned:
            cron.unpin(draft.brains.snapshots)
        return f"unpinned {cron.name}"

    return await _change(home, author, changes, plan, "It is not pinned.")


@command("crons pause", Effect.CHANGES)
async def pause(home: Home, author: Author, changes: Changes, /, job: JobWords) -> Reply:
    """Pause a cron."""

    def plan(draft: Draft) -> str:
        cron = draft.crons.find(" ".join(job))
        cron.pause(home.zone())
        return f"paused {cron.name}"

    return await _change(home, author, changes, plan, "It is already paused.")


@command("crons resume", Effect.CHANGES)
async def resume(home: Home, author: Author, changes: Changes, /, job: JobWords) -> Reply:
    """Resume a paused cron."""

    def plan(draft: Draft) -> str:
        cron = draft.crons.find(" ".join(job))
        cron.resume(home.zone())
        return f"resumed {cron.name}"

    return await _change(home, author, changes, plan, "It is not paused.")


@command("crons run", Effect.SPENDS)
async def run(
    home: Home,
    caller: Caller,
    author: Author,
    changes: Changes,
    program: Program,
    prober: Prober,
    /,
    job: JobWords,
) -> Reply:
    """Run a cron now."""
    brains, cron = home.brains(), home.crons().find(" ".join(job))
    if cron.is_paused:
        resume_it = button("Resume", "crons resume", job=[cron.id])
        return Reply([f"{cron.name} is paused. Resume it first."], [resume_it], ok=False)
    if cron.drift(brains.snapshots):
        text = f"Hermes would skip {cron.name}: the brain has changed since. Re-pin it first."
        return Reply([text], [button("Re-pin", "crons repin")], ok=False)
    routes = [*filter(None, [cron.route]), *brains.routes]
    if any(prober.sign_in_at_risk(home, brains.of(route)) for route in routes):

        def leave_to_gateway(draft: Draft) -> str:
            draft.crons.find(cron.id).make_due(home.zone())
            return f"asked the gateway to run {cron.name} within a minute"

        return await _change(home, author, changes, leave_to_gateway, "")

    await caller.tell(Reply([f"Running {cron.name}…"]))
    done = await program.run(home, "cron", "run", cron.id, timeout=_LONGEST_RUN)
    if "Ran now: succeeded" in done.stdout:  # it exits 0 either way
        return Reply([f"{cron.name} ran."], data={"id": cron.id})
    errors = [each.text("last_error") for each in home.load_crons().jobs if each.id == cron.id]
    cause = "".join(errors) if "Ran now" in done.stdout else ""
    return Reply([f"{cron.name} failed.", Text(cause[:600] or done.complaint, "quote")], ok=False)


@adds_to(*SWITCHES)
async def warn_of_the_crons_own_brain(home: Home, /, reply: Reply) -> None:
    own = home.brains().config.for_crons
    if named := " ".join(filter(None, (own.provider, own.model))):
        text = (
            f"⚠️ On Hermes 0.20 and later, unpinned crons stay on {named}, as `cron:` in "
            "config.yaml says. Pin them to move them."
        )
        reply.blocks.append(Text(text, "verbatim"))
        reply.buttons.append(button("Crons", "crons"))


@adds_to(*SWITCHES)
async def warn_of_half_pins(home: Home, /, reply: Reply) -> None:
    """A cron pinned to a provider or a model alone takes the other from the new primary."""
    brains = home.brains()
    if not (reply.data.get("change") and brains.primary):
        return
    for job in home.crons().jobs:
        if bool(job.route) == bool(job.text("model")) or job.fields.get("no_agent"):
            continue
        brain = brains.of(job.route or brains.primary)
        model = job.text("model") or brains.snapshots[1]
        if model not in brains.known_models(brain):
            text = f"⚠️ {job.name} is only half pinned, so it will ask {brain.name} for {model}."
            reply.blocks.append(Text(text, "verbatim"))
            reply.buttons.append(button(f"Pin {job.name}", "crons show", job=[job.id]))


async def _pin(
    home: Home,
    author: Author,
    changes: Changes,
    standings: Standings,
    provider: str,
    model: str,
    choose: Callable[[Draft], list[Cron]],
) -> Reply:
    brain = home.brains().find(provider)
    model = await standings.model_for(home, brain, model)
    if not model:
        raise Refusal(f"{brain.name} has no default model. Name one after it.")

    def plan(draft: Draft) -> str:
        jobs = choose(draft)
        for job in jobs:
            job.pin(brain.provider, model, brain.own_url or None)
        return f"pinned {listing([job.name for job in jobs])} to {brain.name} ({model})"

    return await _change(home, author, changes, plan, "There is nothing to move.")


async def _change(
    home: Home, author: Author, changes: Changes, plan: Callable[[Draft], str], otherwise: str
) -> Reply:
    def summarised(draft: Draft) -> None:
        draft.summary = plan(draft)

    _, change = await changes.make(home, author, summarised)
    if not change:
        return Reply([otherwise], data={"change": None})
    text = f"{change.summary[0].upper()}{change.summary[1:]} on {home.label}."
    return Reply([Text(text, "verbatim")], undo_button(change), data={"change": change.number})


def _brain(job: Cron, brains: Brains) -> str:
    own = brains.config.for_crons
    route = job.route or (own if own.provider else brains.primary)
    name = brains.of(route).name if route else "none"
    model = job.text("model") or own.model or brains.snapshots[1]
    if job.fields.get("no_agent"):
        return "a script, with no brain"
    return f"{'pinned to ' * job.is_pinned}{name} ({model})"


def _outlook(job: Cron, brains: Brains) -> str:
    if job.is_finished:
        return "finished"
    when = "paused" if job.is_paused else clock.relative(job.next_run) if job.next_run else "never"
    if job.drift(brains.snapshots):
        return f"{when}, ⚠️ the drift guard would skip it"
    return when + ", last run failed" * job.did_fail


def _data(job: Cron, brains: Brains) -> dict[str, Any]:
    return {
        "id": job.id,
        "name": job.name,
        "brain": _brain(job, brains),
        "pinned": job.is_pinned,
        "paused": job.is_paused,
        "next_run_at": job.next_run or None,
        "would_skip": bool(job.drift(brains.snapshots)),
    }
