"""`/cli-brain chain`: the brains that Hermes tries, in order, when the primary fails."""

import asyncio
import typing
from collections.abc import Callable
from typing import Annotated

from hermesctl.commands.brain import Model, brain_names, probe_standing
from hermesctl.commands.gateway import Reloader
from hermesctl.commands.registry import Arg, Caller, Effect, command
from hermesctl.commands.reply import Block, Reply, button, heading, listing, undo_button
from hermesctl.fleet.failures import LABELS
from hermesctl.fleet.probes import Probe, Prober
from hermesctl.fleet.scores import Score
from hermesctl.fleet.standings import Standing, Standings
from hermesctl.hermes import providers, routes
from hermesctl.hermes.brains import Brains
from hermesctl.hermes.changes import Author, Changes
from hermesctl.hermes.config import Route
from hermesctl.hermes.draft import Draft
from hermesctl.hermes.home import Home
from hermesctl.hermes.pool import is_pool
from hermesctl.state.errors import Refusal, UsageError

_TIERS = typing.get_args(providers.Tier)
_PRIMARY_ONLY = ("qwen-oauth",)  # Hermes passes over it in a chain
_HOPELESS = ("bad_key", "no_credit", "model_gone")
Provider = Annotated[str, Arg("A brain", brain_names)]


class ChainEditor:
    def __init__(self, changes: Changes, standings: Standings, reloader: Reloader) -> None:
        self._changes, self._standings, self._reloader = changes, standings, reloader

    async def route(self, home: Home, typed: str, model: str) -> Route:
        brains = home.brains()
        brain = brains.find(typed.strip(".,"))
        if brain.id in _PRIMARY_ONLY:
            raise Refusal(f"Hermes can use {brain.name} only as its primary, not as a fallback.")
        if not (model := await self._standings.model_for(home, brain, model)):
            raise Refusal(f"{brain.name} has no default model. Name one too.")
        route = brains.route_to(brain, model)
        identity = brains.config.identity(route)
        if brains.primary and identity == brains.config.identity(brains.primary):
            raise Refusal(f"{brain.name} ({model}) is the primary. Name another brain or model.")
        return next(
            (r for r in brains.config.chain if brains.config.identity(r) == identity), route
        )

    async def change(
        self, home: Home, caller: Caller, author: Author, edit: Callable[[Brains], list[Route]]
    ) -> Reply:
        def plan(draft: Draft) -> list[str]:
            brains = draft.brains
            chain = list({brains.config.identity(r): r for r in edit(brains)}.values())
            if chain != brains.config.chain:
                draft.config = routes.with_chain(draft.config, chain)
            titles = [f"{brains.of(route).name} ({route.model})" for route in chain]
            draft.summary = f"fallbacks: {listing(titles, 12) or 'none'}"
            return titles

        titles, change = await self._changes.make(home, author, plan)
        blocks: list[Block] = [
            heading(f"Fallbacks on {home.label}{'' if change else ', as before'}")
        ]
        blocks += [f"{place}. {title}" for place, title in enumerate(titles, 1)] or ["None."]
        reply = Reply(blocks, data={"chain": titles, "change": change.number if change else None})
        if change:
            reply.buttons += undo_button(change)
            await self._reloader.finish(reply, home, caller, changed=True)
        return reply


@command("brain chain")
async def show(home: Home, standings: Standings, /) -> Reply:
    """Show the fallback chain, with buttons to edit it."""
    overview = await standings.overview(home)
    blocks: list[Block] = [heading(f"Fallbacks on {home.label}")]
    blocks += [f"Tried in order when {overview.primary.title} fails."] if overview.primary else []
    buttons = []
    for place, each in enumerate(overview.chain, 1):
        blocks.append(f"{place}. {each.mark} {each.title}, {each.brain.tier}: {each.describe()}")
        entry = {"provider": each.brain.name, "model": each.model}
        buttons += [button(f"↑ {each.brain.name}", "brain chain add", **entry, at=place - 1)] * (
            place > 1
        )
        buttons.append(button(f"Remove {each.brain.name}", "brain chain remove", **entry))
    blocks += [] if overview.chain else ["None: when the primary fails, Hermes stops."]
    left_out = {*_PRIMARY_ONLY, *(each.brain.id for each in overview.chain)}
    spare = [s.brain.name for s in overview.alternatives if s.model and s.brain.id not in left_out]
    buttons = buttons[:15] + [button(f"Add {n}", "brain chain add", provider=n) for n in spare[:6]]
    buttons.append(button("Build a free-first chain", "brain chain free"))
    return Reply(blocks, buttons, data={"fallbacks": [each.as_data() for each in overview.chain]})


@command("brain chain add", Effect.CHANGES)
async def add(
    home: Home,
    caller: Caller,
    author: Author,
    editor: ChainEditor,
    /,
    provider: Provider,
    model: Model = "",
    *,
    at: Annotated[int | None, Arg("Its place, from 1; by default the last")] = None,
) -> Reply:
    """Add a fallback, or move one."""
    if at is not None and at < 1:
        raise UsageError("Places count from 1.")
    route = await editor.route(home, provider, model)

    def edit(brains: Brains) -> list[Route]:
        identity = brains.config.identity
        chain = [each for each in brains.config.chain if identity(each) != identity(route)]
        chain.insert(min(at - 1, len(chain)) if at else len(chain), route)
        return chain

    return await editor.change(home, caller, author, edit)


@command("brain chain remove", Effect.CHANGES)
async def remove(
    home: Home,
    caller: Caller,
    author: Author,
    editor: ChainEditor,
    /,
    provider: Annotated[str, Arg("A fallback, its place, or all", brain_names)],
    model: Annotated[str, Arg("Only this model of it")] = "",
) -> Reply:
    """Take a brain out of the fallback chain."""

    def edit(brains: Brains) -> list[Route]:
        word, chain = provider.lower().strip(".,"), brains.config.chain
        if word == "all":
            return []
        if word.isdecimal():
            kept = [route for place, route in enumerate(chain, 1) if str(place) != word]
        else:
            id, expand = brains.find(word).id, brains.config.expand
            kept = [r for r in chain if brains.of(r).id != id or model not in ("", expand(r.model))]
        if kept == chain:
            raise Refusal(f"{provider} is not in the chain. /cli-brain chain shows it.")
        return kept

    return await editor.change(home, caller, author, edit)


@command("brain chain set", Effect.CHANGES)
async def set_(
    home: Home,
    caller: Caller,
    author: Author,
    editor: ChainEditor,
    /,
    brains: Annotated[list[str], Arg("Brains in order, each as name or name=model", brain_names)],
) -> Reply:
    """Replace the whole fallback chain."""
    entries = [entry.partition("=") for word in brains for entry in word.split(",") if entry]
    chain = [await editor.route(home, name, model) for name, _, model in entries]
    return await editor.change(home, caller, author, lambda _: chain)


@command("brain chain free", Effect.SPENDS)
async def free(home: Home, caller: Caller, standings: Standings, prober: Prober, /) -> Reply:
    """Test every brain and propose a chain: free first, then subscriptions, then paid."""
    overview = await standings.overview(home)
    known = [overview.primary.brain.id] if overview.primary else []
    known += [each.brain.id for each in overview.chain]
    candidates = overview.chain + [s for s in overview.ranked if s.brain.id not in known]
    if candidates := [each for each in candidates if each.brain.id not in _PRIMARY_ONLY]:
        await caller.tell(Reply([f"Testing {listing([s.brain.name for s in candidates], 12)}…"]))
    probes = await asyncio.gather(*(_probe(home, each, prober) for each in candidates))
    scores = {id(probe): each.score for probe, each in zip(probes, candidates, strict=True)}
    primary = overview.primary and (overview.primary.brain.id, overview.primary.model)
    probes = [each for each in probes if (each.brain.id, each.model) != primary]
    unfit = [p for p in probes if not p.model or (p.outcome and p.outcome.kind in _HOPELESS)]
    chain = sorted((p for p in probes if p not in unfit), key=lambda p: _rank(p, scores[id(p)]))

    blocks: list[Block] = [heading(f"Proposed fallbacks on {home.label}")]
    lines = [_line(each) + scores[id(each)].note for each in chain]
    blocks += [f"{place}. {line}" for place, line in enumerate(lines, 1)] or ["None yet."]
    blocks += [f"Left out: {_line(each)}" for each in unfit]
    entries = [f"{each.brain.name}={each.model}" for each in chain]
    buttons = [button("Apply this chain", "brain chain set", brains=entries)] * bool(chain)
    missing = {
        id: provider.get_key
        for id, provider in providers.catalog().items()
        if provider.tier == "free" and id not in home.brains().available
    }
    if missing:
        blocks += ["", heading("Free tiers you do not have yet")]
        blocks += [f"{id}: {link}" for id, link in missing.items()]
        blocks.append("Add each with `hermesctl keys add <name>` in a terminal, then look again.")
        buttons.append(button("Look again", "brain chain free"))
    return Reply(blocks, buttons, data={"proposal": entries, "missing": missing})


async def _probe(home: Home, standing: Standing, prober: Prober) -> Probe:
    if is_pool(standing.brain):
        return Probe(standing.brain, standing.model, None, skipped="it is the pool")
    return await probe_standing(home, standing, prober)


def _rank(probe: Probe, score: Score) -> tuple[bool, int, bool, float, float]:
    """A free brain that is resting stays ahead of a paid one, as the chain outlasts the rest."""
    works, tier = bool(probe.outcome and probe.outcome.ok), probe.brain.tier_of(probe.model)
    return score.is_weak, _TIERS.index(tier), not works, -score.merit, probe.seconds


def _line(probe: Probe) -> str:
    title = f"{probe.brain.name} ({probe.model or 'no model'}), {probe.brain.tier_of(probe.model)}"
    if not probe.outcome:
        return f"⚪ {title}: not tested, as {probe.skipped}"
    return f"{'🟢' if probe.outcome.ok else '🔴'} {title}: {LABELS[probe.outcome.kind]}"
