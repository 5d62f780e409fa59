"""`/cli-brain`: see what is dead and what works, test it, and switch."""

import asyncio
from typing import Annotated, Any

from hermesctl.commands.gateway import Reloader
from hermesctl.commands.registry import Arg, Caller, Earlier, Effect, Registry, command
from hermesctl.commands.reply import (
    Block,
    Button,
    Reply,
    Text,
    button,
    heading,
    listing,
    plural,
    undo_button,
)
from hermesctl.commands.temporary import For, Scheduler, UntilReset
from hermesctl.fleet.failures import LABELS
from hermesctl.fleet.probes import Probe, Prober
from hermesctl.fleet.standings import Overview, Standing, Standings
from hermesctl.fleet.switching import Switch, Switcher
from hermesctl.hermes.brains import Brain
from hermesctl.hermes.changes import Author
from hermesctl.hermes.gateway import Gateways
from hermesctl.hermes.home import Home
from hermesctl.state import clock
from hermesctl.state.errors import Refusal, UsageError, closest

SWITCHES = ("brain switch", "brain pool", "brain local", "brain webgpu")
_MOST_BUTTONS = 12


def brain_names(home: Home, /) -> list[str]:
    return [brain.name for brain in home.brains().available.values()]


def model_names(home: Home, earlier: Earlier, /) -> list[str]:
    brains = home.brains()
    return brains.known_models(brains.find(earlier[-1]))


Model = Annotated[str, Arg("A model; by default the one last used with it", model_names)]


@command("brain")
async def show(home: Home, standings: Standings, gateways: Gateways, /) -> Reply:
    """Show the brain, its fallbacks and what you can switch to."""
    overview, gateway = await standings.overview(home), gateways.state(home)
    blocks: list[Block] = [heading(f"Brain on {home.label}"), *describe_primary(overview)]
    blocks += [f"Gateway: {gateway.describe()}", "", heading("Fallbacks")]
    blocks += [_line(each) for each in overview.chain] or ["none"]
    routed = {each.brain.id for each in overview.chain}
    if others := [each for each in overview.alternatives if each.brain.id not in routed]:
        blocks += ["", heading("Also available"), *map(_line, others)]
    if not overview.alternatives:
        blocks += ["", "There is no other brain to switch to. Add one with `hermesctl keys add`."]
    buttons = [
        *switch_buttons(overview.alternatives),
        button("Test all", "brain test", provider="all"),
    ]
    if not gateway.alive:
        buttons.append(button("Start gateway", "brain start"))
    data = overview_data(overview) | {"gateway": gateway.phase, "profile": home.profile}
    return Reply(blocks, buttons, data=data)


@command("brain switch", Effect.CHANGES, implied=True)
async def switch(
    home: Home,
    caller: Caller,
    author: Author,
    registry: Registry,
    standings: Standings,
    prober: Prober,
    switcher: Switcher,
    reloader: Reloader,
    scheduler: Scheduler,
    /,
    provider: Annotated[str, Arg("The brain to switch to", brain_names)],
    model: Model = "",
    *,
    force: Annotated[bool, Arg("Switch without testing it first")] = False,
    restart: Annotated[bool, Arg("Restart the gateway too")] = False,
    for_: For = "",
    until_reset: UntilReset = False,
) -> Reply:
    """Test a brain, make it the primary, and re-pin the crons."""
    brain = _find(home, provider, registry)
    model = await standings.model_for(home, brain, model)
    again: dict[str, Any] = {"provider": brain.name, "force": force, "restart": restart}
    again |= {"for_": for_, "until_reset": until_reset}
    if not model:
        return await _model_picker(prober, brain, "brain switch", again)
    brain = home.brains().of(home.brains().route_to(brain, model))
    term = await scheduler.term(home, brain, model, for_, until_reset)
    probe = None if force else await _probe_aloud(prober, home, brain, model, caller)
    if probe and probe.outcome and not probe.outcome.ok:
        return await _declined(probe, prober, await standings.overview(home), again)

    done = await switcher.switch(home, author, brain, model)
    reply = switched(home, done, brain, model, probe)
    await scheduler.follow(reply, home, term)
    await reloader.finish(reply, home, caller, changed=bool(done.change), restart=restart)
    return reply


@command("brain test", Effect.SPENDS)
async def test(
    home: Home,
    caller: Caller,
    standings: Standings,
    prober: Prober,
    /,
    provider: Annotated[str, Arg("A brain, or all; by default the primary", brain_names)] = "",
    model: Model = "",
) -> Reply:
    """Make one tiny real call through a brain, and record the result."""
    overview = await standings.overview(home)
    if provider.lower().rstrip(".") == "all":
        return await _test_all(home, overview, standings, prober)
    if not (provider or overview.primary):
        raise Refusal("Hermes has no brain yet. /cli-brain shows what it could use.")
    brain = overview.primary.brain if overview.primary and not provider else _find(home, provider)
    model = await standings.model_for(home, brain, model)
    if not model:
        return await _model_picker(prober, brain, "brain test", {"provider": brain.name})
    probe = await _probe_aloud(prober, home, brain, model, caller)
    works = bool(probe.outcome and probe.outcome.ok)
    is_primary = bool(overview.primary and overview.primary.brain.id == brain.id)
    buttons = []
    if works and not is_primary:
        buttons = [button(f"Use {brain.name}", "brain switch", provider=brain.name, model=model)]
    elif is_primary and not works:
        buttons = switch_buttons(overview.healthy)
    return Reply(_probe_blocks(probe), buttons, data=_probe_data(probe), ok=works)


def describe_primary(overview: Overview) -> list[Block]:
    return [_line(overview.primary) if overview.primary else "No brain is set."]


def switch_buttons(candidates: list[Standing], **terms: Any) -> list[Button]:
    return [
        button(f"{s.mark} Use {s.brain.name}", "brain switch", **terms | {"provider": s.brain.name})
        for s in candidates[:_MOST_BUTTONS]
    ]


def overview_data(overview: Overview) -> dict[str, Any]:
    return {
        "primary": overview.primary.as_data() if overview.primary else None,
        "fallbacks": [each.as_data() for each in overview.chain],
        "brains": [each.as_data() for each in overview.ranked],
    }


def _line(standing: Standing) -> str:
    return f"{standing.mark} {standing.title}: {standing.describe()}"


def _find(home: Home, typed: str, registry: Registry | None = None) -> Brain:
    brains = home.brains()
    try:
        return brains.find(typed)
    except Refusal:
        verbs = [each.verb for each in registry.families()["brain"]] if registry else []
        names = [brain.name for brain in brains.available.values()]
        if (verb := closest(typed, [*verbs, *names])) and verb in verbs:
            raise UsageError(
                f"There is no brain called {typed}. Did you mean /cli-brain {verb}?"
            ) from None
        raise


async def _probe_aloud(
    prober: Prober, home: Home, brain: Brain, model: str, caller: Caller
) -> Probe:
    with caller.if_slow(f"Waiting for {brain.name} to answer…"):
        return await prober.probe(home, brain, model)


async def probe_standing(home: Home, standing: Standing, prober: Prober) -> Probe:
    model = standing.model or next(iter(await prober.list_models(standing.brain)), "")
    if not model:
        return Probe(standing.brain, "", None, skipped="it names no model")
    return await prober.probe(home, standing.brain, model)


async def _test_all(home: Home, overview: Overview, standings: Standings, prober: Prober) -> Reply:
    probes = await asyncio.gather(*(probe_standing(home, s, prober) for s in overview.ranked))
    blocks: list[Block] = [heading(f"Brains on {home.label}"), *map(_probe_line, probes)]
    working = [each for each in (await standings.overview(home)).alternatives if each.is_verified]
    any_works = any(each.outcome and each.outcome.ok for each in probes)
    data = {"results": [*map(_probe_data, probes)]}
    return Reply(blocks, switch_buttons(working), data=data, ok=any_works)


def _probe_line(probe: Probe) -> str:
    title = f"{probe.brain.name} ({probe.model})" if probe.model else probe.brain.name
    if probe.outcome is None:
        return f"⚪ {title}: not tested, as {probe.skipped}"
    if probe.outcome.ok:
        return f"🟢 {title}: answered in {probe.seconds:.2f} s"
    reset = probe.outcome.reset_seconds
    back = f", back in {clock.duration(reset)}" if reset else ""
    return f"🔴 {title}: {LABELS[probe.outcome.kind]}{back}"


def _probe_blocks(probe: Probe) -> list[Block]:
    said = probe.outcome.detail if probe.outcome else ""
    return [_probe_line(probe), *[Text(said, "quote")] * bool(said)]


def _probe_data(probe: Probe) -> dict[str, Any]:
    return {
        "provider": probe.brain.provider,
        "model": probe.model,
        "kind": probe.outcome.kind if probe.outcome else "skipped",
        "reset_seconds": probe.outcome.reset_seconds if probe.outcome else None,
        "seconds": round(probe.seconds, 3),
    }


async def _model_picker(prober: Prober, brain: Brain, name: str, again: dict[str, Any]) -> Reply:
    models = await prober.list_models(brain)
    typed = f"/cli-{name.removesuffix(' switch')} {brain.name} <model>"
    ask = f"Pick a model for {brain.name}, or type {typed}" if models else f"Name a model: {typed}"
    buttons = [button(model, name, **again, model=model) for model in models[:_MOST_BUTTONS]]
    return Reply([ask], buttons, data={"models": models}, ok=False)


async def _declined(
    probe: Probe, prober: Prober, overview: Overview, again: dict[str, Any]
) -> Reply:
    others = [s for s in overview.healthy if s.brain.id != probe.brain.id]
    buttons = switch_buttons(others[:4], **again)
    if probe.outcome and probe.outcome.kind == "model_gone":
        picker = await _model_picker(prober, probe.brain, "brain switch", again)
        buttons = [each for each in picker.buttons if each.label != probe.model] + buttons
    forced = again | {"model": probe.model, "force": True}
    buttons.append(button("Switch anyway", "brain switch", **forced))
    blocks = [*_probe_blocks(probe), "Nothing was changed. To switch anyway, add --force."]
    return Reply(blocks, buttons, data=_probe_data(probe), ok=False)


def switched(home: Home, done: Switch, brain: Brain, model: str, probe: Probe | None) -> Reply:
    same = bool(done.outgoing and (done.outgoing.id, done.outgoing_model) == (brain.id, model))
    blocks: list[Block] = [
        heading(f"{'Already on' if same else 'Switched to'} {brain.name} ({model})"),
        f"On {home.label}.",
    ]
    if probe and probe.outcome:
        blocks.append(f"Verified: it answered in {probe.seconds:.2f} s.")
    else:
        blocks.append(f"Unverified, as {probe.skipped if probe else 'you gave --force'}.")
    blocks.append(f"Fallbacks: {listing(done.chain) or 'none'}.")
    blocks += what_followed(home, done)
    buttons = undo_button(done.change)
    if done.outgoing and done.pinned_to_outgoing:
        label = f"Move {plural(len(done.pinned_to_outgoing), 'pinned cron')} too"
        move = {"source": done.outgoing.name, "provider": brain.name, "model": model}
        buttons.append(button(label, "crons move", **move))
    data = {
        "provider": brain.provider,
        "model": model,
        "verified": bool(probe and probe.outcome),
        "change": done.change.number if done.change else None,
        "repinned": [job.id for job in done.repinned],
        "pinned": [job.id for job in done.pinned],
    }
    return Reply(blocks, buttons, data=data)


def what_followed(home: Home, done: Switch) -> list[Block]:
    """The crons and chats that went along with a switch, and those that stayed."""
    blocks: list[Block] = []
    if done.repinned:
        names = listing([job.name for job in done.repinned])
        blocks.append(f"Re-pinned {plural(len(done.repinned), 'cron')}: {names}.")
    if done.cron_problem:
        blocks.append(f"⚠️ Crons were not re-pinned. {done.cron_problem} Then /cli-crons repin.")
    if done.pinned:
        blocks.append(f"Left as you pinned them: {listing([job.name for job in done.pinned])}.")
    if chats := home.chat_overrides():
        blocks.append(
            f"Left on their own /model choice: {plural(len(chats), 'chat')} ({listing(chats)}). "
            "Send /new to Hermes there to follow the switch."
        )
    return blocks
