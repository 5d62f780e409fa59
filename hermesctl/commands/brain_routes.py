"""The brain side of `/cli-route` and `/cli-routes`: the `model_routing` block."""

import asyncio
from contextlib import suppress
from typing import Annotated

from hermesctl.commands.pool import route_lines, routes_data
from hermesctl.commands.registry import Arg, adds_to, background, command
from hermesctl.commands.reply import Block, Reply, Text, button, heading, undo_button
from hermesctl.fleet.standings import Standings
from hermesctl.hermes import hosted
from hermesctl.hermes.changes import Author, Changes
from hermesctl.hermes.config import Json
from hermesctl.hermes.draft import Draft
from hermesctl.hermes.home import Home, Homes
from hermesctl.inference import routes
from hermesctl.inference.classifier import FOLLOW_UP, Classifier
from hermesctl.inference.rests import Rests
from hermesctl.inference.rosters import Roster, Rosters
from hermesctl.inference.router import Router
from hermesctl.state.errors import Refusal, UsageError

_POOL_IS_OFF = "Brain routes work only in the pool, which is off. /cli-brain pool starts it."


class BrainRoutes:
    def __init__(
        self, changes: Changes, rosters: Rosters, rests: Rests, standings: Standings
    ) -> None:
        self._changes, self._rosters = changes, rosters
        self._rests, self._standings = rests, standings

    async def set(
        self, home: Home, author: Author, name: str, model: str, categories: list[str]
    ) -> Reply:
        brain = hosted.find(home.brains(), name)
        if obstacle := self._rosters.obstacle(home.brains(), brain):
            raise Refusal(f"{brain.name} {obstacle}, so no route can lead to it.")
        if not (model := await self._standings.model_for(home, brain, model)):
            raise UsageError(f"Name a model: /cli-route {brain.name} <category> --model <model>")
        provider = brain.name if brain.provider == "custom" else brain.provider
        target = {"provider": provider, "model": model}
        summary = f"route {', '.join(categories)} → {brain.name} ({model})"
        return await self._write(home, author, categories, target, summary)

    async def remove(self, home: Home, author: Author, name: str, categories: list[str]) -> Reply:
        roster, name = await self._rosters.of(home), hosted.find(home.brains(), name).name
        for category in categories:
            routed = roster.routes.get(category)
            if category not in roster.refused_routes and not (routed and routed.name == name):
                raise Refusal(f"{name} is not on the route {category}. /cli-routes shows them.")
        return await self._write(home, author, categories, None, f"unroute {', '.join(categories)}")

    async def _write(
        self, home: Home, author: Author, categories: list[str], target: Json | None, summary: str
    ) -> Reply:
        def plan(draft: Draft) -> None:
            if not isinstance(draft.config.get(routes.BLOCK) or {}, dict):
                raise Refusal(
                    f"`{routes.BLOCK}` must hold `category: model` lines. Correct it first."
                )
            for category in categories:
                draft.config = routes.with_route(draft.config, category, target)
            draft.summary = summary

        _, change = await self._changes.make(home, author, plan)
        reply = Reply([], data={"change": change and change.number})
        _describe(reply, await self._rosters.of(home), self._rests)
        reply.buttons += undo_button(change)
        return reply


@adds_to("routes")
async def list_brain_routes(home: Home, rosters: Rosters, rests: Rests, /, reply: Reply) -> None:
    roster = await rosters.of(home)
    if roster.routes or roster.refused_routes:
        reply.blocks.append("")
        _describe(reply, roster, rests)


@command("routes why")
async def why(
    home: Home,
    rosters: Rosters,
    router: Router,
    /,
    text: Annotated[str, Arg("A message, as you would send it to Hermes", rest=True)],
) -> Reply:
    """Explain which brain the pool would give a message to."""
    roster = await rosters.of(home)
    if not roster.routes:
        nothing = "Nothing is routed. Set a route with /cli-route <brain> <category>."
        return Reply([nothing], data={"category": None})
    verdict = await router.explain(roster, text)
    category = routes.DEFAULT if verdict.category == FOLLOW_UP else verdict.category
    member = roster.routes.get(category) or next(iter(roster.members), None)
    lines = [f"{category} → {member.title if member else 'no member'}", f"It {verdict.reason}."]
    if verdict.category == FOLLOW_UP:
        lines.append("In a conversation it would keep the route of the turn before.")
    if verdict.nearest:
        lines.append(f"Nearest example: “{verdict.nearest}”")
    if verdict.scores:
        lines.append(f"Scores: {', '.join(f'{name} {s:.2f}' for name, s in verdict.scores)}")
    blocks: list[Block] = [heading(lines[0]), *(Text(line, "verbatim") for line in lines[1:])]
    data = {
        "category": category,
        "member": member and member.id,
        "reason": verdict.reason,
        "scores": dict(verdict.scores),
    }
    return Reply(blocks + [_POOL_IS_OFF] * (not roster.role), data=data)


@background
async def routing_model(homes: Homes, rosters: Rosters, classifier: Classifier, /) -> None:
    """Loads it ahead of the first turn, if routing is on."""
    await asyncio.sleep(1)  # after start-up's own work
    with suppress(Refusal):
        if homes.current().document().data.get(routes.BLOCK):
            roster = await rosters.of(homes.current())
            if roster.role:
                classifier.prepare(roster.examples)


def _describe(reply: Reply, roster: Roster, rests: Rests) -> None:
    reply.blocks += [heading("Brain routes"), *(route_lines(roster, rests) or ["none"])]
    reply.data |= routes_data(roster, rests)
    for name, given in roster.examples.items():
        if not (given or name in (routes.DEFAULT, routes.VISION) or routes.built_in_id(name)):
            hint = f"⚠️ {name} will miss some of its turns until it has examples. List five or more "
            hint += f"under {routes.BLOCK}.{name}.examples in Hermes's config.yaml."
            reply.blocks.append(Text(hint, "verbatim"))
    if roster.routes and not roster.role:
        reply.blocks.append(_POOL_IS_OFF)
        reply.buttons.append(button("Use the pool", "brain pool"))
