"""`/cli-pool`: the pool's members, their health, and what became of the last requests."""

from typing import Annotated, Any

import msgspec

from hermesctl.commands.alerts.notices import Notices
from hermesctl.commands.brain import Model, brain_names
from hermesctl.commands.registry import Arg, Effect, adds_to, background, command
from hermesctl.commands.reply import Block, Reply, Text, button, heading
from hermesctl.fleet.standings import Standings
from hermesctl.hermes import hosted
from hermesctl.hermes.home import Home
from hermesctl.inference.incidents import Incidents
from hermesctl.inference.members import Member
from hermesctl.inference.pool import Decision, Pool
from hermesctl.inference.rests import Rests
from hermesctl.inference.rosters import Entry, Lineup, Roster, Rosters
from hermesctl.state import clock
from hermesctl.state.errors import Refusal, UsageError

_SHOWN_DECISIONS = 5
_ROLES = {
    "primary": "It is Hermes's brain.",
    "fallback": "It is one of Hermes's fallbacks.",
    "": "Hermes does not use it. /cli-brain pool switches to it.",
}
Which = Annotated[str, Arg("A member's provider, or its number", brain_names)]


@command("pool")
async def show(home: Home, rosters: Rosters, rests: Rests, pool: Pool, /) -> Reply:
    """Show the pool's members, their health and its last decisions."""
    roster = await rosters.of(home)
    reply = members_reply(f"Pool on {home.label}", roster, rests)
    reply.blocks.insert(1, _ROLES[roster.role])
    if roster.routes or roster.refused_routes:
        reply.blocks += ["", heading("Routes"), *route_lines(roster, rests)]
    if decisions := [*reversed(pool.decisions[home])]:
        reply.blocks += ["", heading("Last requests")]
        reply.blocks += map(_decision_line, decisions[:_SHOWN_DECISIONS])
    reply.data |= routes_data(roster, rests) | {"decisions": msgspec.to_builtins(decisions)}
    reply.buttons += [button("Use the pool", "brain pool")] * (not roster.role)
    return reply


@adds_to("status")
async def last_request(home: Home, pool: Pool, rosters: Rosters, /, reply: Reply) -> None:
    ended = (d for d in reversed(pool.decisions[home]) if d.is_pooled and (d.member or d.notes))
    if (last := next(ended, None)) and (await rosters.of(home)).role:
        what = f"🟢 Pool: {last.member} answered" if last.member else "🔴 Pool: no answer"
        reply.blocks.append(Text(f"{what} {clock.relative(last.at)}", "verbatim"))


@command("pool add", Effect.CHANGES)
async def add(
    home: Home,
    rosters: Rosters,
    rests: Rests,
    standings: Standings,
    /,
    provider: Annotated[str, Arg("A brain with a key, or a local one", brain_names)],
    model: Model = "",
    *,
    free: Annotated[bool, Arg("It does not bill per token, so it may be raced")] = False,
    paid: Annotated[bool, Arg("It bills per token")] = False,
) -> Reply:
    """Add a member, last in the order."""
    if free and paid:
        raise UsageError("Give --free or --paid, not both.")
    roster, brain = await rosters.of(home), hosted.find(home.brains(), provider)
    if obstacle := rosters.obstacle(roster.brains, brain):
        raise Refusal(f"{brain.name} {obstacle}, so the pool cannot call it.")
    if not (model := await standings.model_for(home, brain, model)):
        raise UsageError(f"Name a model: /cli-pool add {brain.name} <model>")
    new, entries = Entry(brain.id, model, paid if free or paid else None), roster.lineup.entries
    same = [each for each in entries if (each.brain, each.model) == (brain.id, model)]
    if same and new.is_paid is None:
        return members_reply(f"{brain.name} ({model}) is a member already", roster, rests)
    changed = [new if each in same else each for each in entries] + [new] * (not same)
    title = f"{'Changed' if same else 'Added'} {brain.name} ({model})"
    return members_reply(title, await _save(home, rosters, roster, changed), rests)


@command("pool remove", Effect.CHANGES)
async def remove(
    home: Home, rosters: Rosters, rests: Rests, /, member: Which, model: Model = ""
) -> Reply:
    """Take a member out of the pool."""
    roster = await rosters.of(home)
    entry = _find(roster, member, model)
    others = [each for each in roster.lineup.entries if each != entry]
    if roster.role and not others:
        raise Refusal("That is the last member. Add another first, or leave with /cli-brain.")
    title = f"Removed {_title(roster, entry)}"
    return members_reply(title, await _save(home, rosters, roster, others), rests)


@command("pool move", Effect.CHANGES)
async def move(
    home: Home,
    rosters: Rosters,
    rests: Rests,
    /,
    member: Which,
    place: Annotated[int, Arg("Its new number; 1 is tried first")] = 1,
) -> Reply:
    """Move a member up or down the order."""
    roster = await rosters.of(home)
    entry = _find(roster, member, "")
    entries = [each for each in roster.lineup.entries if each != entry]
    if not 1 <= place <= len(entries) + 1:
        raise UsageError(f"The place must be from 1 to {len(entries) + 1}.")
    entries.insert(place - 1, entry)
    title = f"Moved {_title(roster, entry)}"
    return members_reply(title, await _save(home, rosters, roster, entries), rests)


@background
async def pool_alerts(incidents: Incidents, notices: Notices, /) -> None:
    while incident := await incidents.queue.get():
        home = incident.home
        title, advice = "🔴 Every member of the pool is out", "Hermes now tries its own fallbacks."
        if incident.kind == "paid":
            title = "💳 The pool is on a paid member"
            advice = f"{incident.member} is answering, and it bills per token."
        blocks: list[Block] = [heading(title), f"On {home.label}."]
        blocks += [*(Text(reason, "verbatim") for reason in incident.reasons), advice]
        buttons = [button("Pool", "pool"), button("Brains", "brain")]
        await notices.warn(Reply(blocks, buttons), home, "pool")


def members_reply(title: str, roster: Roster, rests: Rests) -> Reply:
    members = iter(roster.members)
    blocks: list[Block] = [heading(title)]
    for number, entry in enumerate(roster.lineup.entries, 1):
        absence = roster.absent.get(entry)
        line = f"🔴 {_title(roster, entry)}: {absence}" if absence else _line(next(members), rests)
        blocks.append(Text(f"{number}. {line}", "verbatim"))
    if not roster.lineup.entries:
        blocks.append("It has no members. Add one with /cli-pool add <provider>.")
    data = {
        "role": roster.role or None,
        "members": [_member_data(member, rests) for member in roster.members],
        "places": [n for n, e in enumerate(roster.lineup.entries, 1) if e not in roster.absent],
        "absent": [
            {"provider": e.brain, "model": e.model, "why": why} for e, why in roster.absent.items()
        ],
    }
    return Reply(blocks, data=data)


def route_lines(roster: Roster, rests: Rests) -> list[Block]:
    lines = [f"{category} → {_line(member, rests)}" for category, member in roster.routes.items()]
    lines += [
        f"⚠️ {category} is not routed: {why}" for category, why in roster.refused_routes.items()
    ]
    return [Text(line, "verbatim") for line in lines]


def routes_data(roster: Roster, rests: Rests) -> dict[str, Any]:
    routed = {category: _member_data(member, rests) for category, member in roster.routes.items()}
    return {"brain_routes": routed, "refused_routes": roster.refused_routes}


async def _save(home: Home, rosters: Rosters, roster: Roster, entries: list[Entry]) -> Roster:
    await rosters.store(home, Lineup(tuple(entries), roster.lineup.former_primary))
    return await rosters.of(home)


def _find(roster: Roster, typed: str, model: str) -> Entry:
    word, entries = typed.lower().rstrip(".,"), roster.lineup.entries
    id = roster.brains.config.provider_id(word)
    found = [
        entry
        for number, entry in enumerate(entries, 1)
        for name in [_name(roster, entry)]
        if word in (str(number), name, f"{name}/{entry.model}".lower()) or id == entry.brain
        if model.lower() in ("", entry.model.lower())
    ]
    if len(found) == 1:
        return found[0]
    listed = ", ".join(f"{entries.index(e) + 1}. {_title(roster, e)}" for e in found or entries)
    problem = "names several members" if found else "is not in the pool"
    raise Refusal(f"{f'{typed} {model}'.strip()} {problem}. Give a number: {listed or 'none'}.")


def _name(roster: Roster, entry: Entry) -> str:
    brain = roster.brains.available.get(entry.brain)
    return brain.name if brain else entry.brain.removeprefix("custom:")


def _title(roster: Roster, entry: Entry) -> str:
    return f"{_name(roster, entry)} ({entry.model})"


def _line(member: Member, rests: Rests) -> str:
    rest, answered = rests.of(member), rests.last_answer(member)
    mark = "🔴" if rest else "🟢" if answered else "⚪"
    facts = ["paid"] * member.is_paid + ["local"] * member.is_local
    if len(member.seats) > 1:
        ready = sum(not rests.of_seat(member, seat) for seat in member.seats)
        facts.append(f"{ready} of {len(member.seats)} accounts ready")
    state = f"answered {clock.relative(answered)}" if answered else "not tested"
    return f"{mark} {', '.join([member.title, *facts])}: {rest.why if rest else state}"


def _member_data(member: Member, rests: Rests) -> dict[str, Any]:
    rest, traits = rests.of(member), member.traits
    return {
        "id": member.id,
        "name": member.name,
        "model": member.model,
        "backend": member.backend,
        "paid": member.is_paid,
        "local": member.is_local,
        "accounts": len(member.seats),
        "ready": not rest,
        "why": rest and rest.why,
        "rests_until": rest and rest.until,
        "answered_at": rests.last_answer(member),
        "first_token_seconds": traits.waits[-1] if traits.waits else None,
        "context": traits.context,
        "vision": traits.vision,
        "tools": traits.tools,
    }


def _decision_line(decision: Decision) -> Block:
    route = f"{decision.category} ({decision.reason}) → " if decision.category else ""
    notes = [*decision.notes, *[f"fitted: {decision.fitted}"] * bool(decision.fitted)]
    line = f"{clock.relative(decision.at)}: {route}{decision.member or 'no answer'}"
    return Text("\n  ".join([line, *notes]), "verbatim")
