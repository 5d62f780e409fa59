"""`/cli-route` and `/cli-routes`: which backend gets each category of work."""

import re
from functools import partial
from typing import Annotated

from hermesctl.commands.brain_routes import BrainRoutes
from hermesctl.commands.registry import Arg, Effect, command
from hermesctl.commands.reply import Block, Reply, Text, button, heading
from hermesctl.fleet.backends import Backend, Backends, short_name
from hermesctl.fleet.ledger import Ledger
from hermesctl.fleet.routing import MEDIA_CATEGORIES, Routing, category_name
from hermesctl.hermes.changes import Author
from hermesctl.hermes.home import Home
from hermesctl.state.errors import Refusal, UsageError, did_you_mean

_LONGEST_CATEGORY = 40


def routable_names(home: Home, backends: Backends, /) -> list[str]:
    return [b.name for b in backends.all(home) if b.is_set_up and b.kind != "account"]


def category_names(routing: Routing, /) -> list[str]:
    return routing.categories()


Name = Annotated[str, Arg("A worker, a brain or a media backend", routable_names)]
Intent = Annotated[list[str], Arg("Categories such as coding, or one of your own", category_names)]


@command("routes")
async def show(home: Home, routing: Routing, ledger: Ledger, /) -> Reply:
    """Show each category's primary backend and fallbacks."""
    routes = routing.all()
    blocks: list[Block] = [heading("Routes")]
    blocks += [_line(home, ledger, category, route) for category, route in routes.items()]
    if unrouted := [name for name in routing.categories() if name not in (*routes, "chat")]:
        blocks.append(f"By priority, with no route: {', '.join(unrouted)}.")
    blocks.append("Set one with /cli-route <backend> <category>.")
    return Reply(blocks, data={"routes": routes, "categories": routing.categories()})


@command("route set", Effect.CHANGES, implied=True)
async def add(
    home: Home,
    backends: Backends,
    routing: Routing,
    ledger: Ledger,
    brain_routes: BrainRoutes,
    author: Author,
    /,
    backend: Name,
    intent: Intent,
    *,
    model: Annotated[str, Arg("A brain's model; by default its usual one", short="m")] = "",
    fallback: Annotated[bool, Arg("Put it last, and not first")] = False,
) -> Reply:
    """Make a backend the primary for some work. The old primary becomes its fallback."""
    categories = _categories(intent, routing)
    found = _find(home, backends, backend, categories)
    if found.kind == "brain":
        if fallback:
            raise UsageError("A brain's fallbacks are the pool's members: see /cli-pool.")
        return await brain_routes.set(home, author, found.name, model, categories)
    if model:
        raise UsageError(f"--model is for brains, and {found.name} is not one.")
    for category in categories:
        if misfit := found.misfit(category):
            raise Refusal(misfit)
    if (stage := backends.stage(found)) != "fleet":
        lack = "is not set up" if stage == "catalog" else "has not given a live reply yet"
        step = f" Test it with {found.verify}" if found.verify else ""
        raise Refusal(f"Only verified backends can be routed, and {found.name} {lack}.{step}")

    def placed(route: list[str]) -> list[str]:
        return [*_without(found.id, route), found.id] if fallback else [found.id, *route]

    known = routing.categories()
    routes = {category: await routing.change(category, placed) for category in categories}
    blocks: list[Block] = [_line(home, ledger, *each) for each in routes.items()]
    for category in routes.keys() - known:
        note = f"“{category}” is a new category of your own.{did_you_mean(category, known)}"
        blocks.append(Text(note, "verbatim"))
    return Reply(blocks, [button("All routes", "routes")], data={"routes": routes})


@command("route remove", Effect.CHANGES)
async def remove(
    home: Home,
    routing: Routing,
    ledger: Ledger,
    backends: Backends,
    brain_routes: BrainRoutes,
    author: Author,
    /,
    backend: Name,
    intent: Intent,
) -> Reply:
    """Take a backend off a route."""
    categories = _categories(intent, routing)
    routed = {id for category in categories for id in routing.of(category)}
    # By its place in the route first: it may have left the catalog since.
    named = [id for id in routed if backend.lower() in (id, id.partition(":")[2])]
    id = named[0] if named else _find(home, backends, backend, categories).id
    if id.startswith("brain:"):
        return await brain_routes.remove(home, author, short_name(id, home), categories)
    if id not in routed:
        raise Refusal(f"{short_name(id, home)} is not on that route. /cli-routes shows them.")
    routes = {name: await routing.change(name, partial(_without, id)) for name in categories}
    return Reply([_line(home, ledger, *each) for each in routes.items()], data={"routes": routes})


def _categories(words: list[str], routing: Routing) -> list[str]:
    """`coding docs` is two categories, since both are known. `code review` is one."""
    known, found = routing.categories(), []
    for part in filter(None, map(category_name, " ".join(words).rstrip(".").split(","))):
        each_is_known = part not in known and all(word in known for word in part.split())
        found += part.split() if each_is_known else [part]
    if not found or not all(
        re.fullmatch(rf"\w[\w /&+-]{{,{_LONGEST_CATEGORY - 1}}}", c) for c in found
    ):
        raise UsageError(
            f"A category is a few plain words, of at most {_LONGEST_CATEGORY} characters. "
            f"There are: {', '.join(known)}."
        )
    return list(dict.fromkeys(found))


def _find(home: Home, backends: Backends, typed: str, categories: list[str]) -> Backend:
    """Where kinds share a name, the category tells which is meant."""
    if categories[0] in MEDIA_CATEGORIES:
        return backends.find(home, typed, ("media", "worker", "brain"))
    return backends.find(home, typed, ("worker", "brain", "media"))


def _without(backend: str, route: list[str]) -> list[str]:
    return [each for each in route if each != backend]


def _line(home: Home, ledger: Ledger, category: str, route: list[str]) -> Block:
    def step(backend: str) -> str:
        denial = ledger.check(backend)
        return short_name(backend, home) + (f" (🔴 {denial.why})" if denial else "")

    return Text(f"{category}: {' → '.join(map(step, route)) or 'by priority'}", "verbatim")
