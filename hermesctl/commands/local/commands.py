"""`/cli-local` and `/cli-brain local`.

The slow ones are `SPENDS`, since a chat runs one `CHANGES` at a time, and a rescue must not wait.
"""

from typing import Annotated, Any

import msgspec

from hermesctl.commands.dispatch import Dispatcher
from hermesctl.commands.hosted import HostedSwitcher
from hermesctl.commands.local.preparing import Preparer, progress
from hermesctl.commands.registry import Arg, Caller, Effect, adds_to, command
from hermesctl.commands.reply import Block, Call, Reply, Text, button, heading, listing
from hermesctl.commands.temporary import For, UntilReset
from hermesctl.hermes import hosted
from hermesctl.hermes.changes import Author
from hermesctl.hermes.home import Home
from hermesctl.inference.local.engines import Engines
from hermesctl.inference.local.hub import Hub
from hermesctl.inference.local.launch import Running
from hermesctl.inference.local.ollama import Ollama
from hermesctl.inference.local.server import LocalServer
from hermesctl.inference.local.settings import LocalSettings
from hermesctl.inference.local.shelf import (
    OFFERS,
    OLLAMA,
    Shelf,
    Wanted,
    gigabytes,
    need,
    suggestion,
)
from hermesctl.state.errors import Refusal
from hermesctl.state.settings import Settings

NAME = "local"
_STATES = {
    "stopped": "⚪ {}: not loaded. It loads at the next request.",
    "loading": "🟡 {}: loading.",
    "restarting": "🟡 {}: restarting after a crash.",
    "running": "🟢 {}: loaded.",
    "failed": "🔴 {}: failed.",
}


def model_names(shelf: Shelf, /) -> list[str]:
    return [*(Wanted(name).title for name in shelf.names()), *(offer.name for offer in OFFERS)]


Model = Annotated[str, Arg("From /cli-local models, Hugging Face or a folder", model_names)]
Yes = Annotated[bool, Arg("Go ahead with a large download")]


@command("local")
async def show(
    server: LocalServer, engines: Engines, hub: Hub, ollama: Ollama, settings: Settings, /
) -> Reply:
    """Show the local model, its engine and the memory for it."""
    life, model = server.life, settings.read(LocalSettings).model
    engine, memory = engines.candidates()[0], await engines.memory()
    state, running = life.state if life else "stopped", life.running if life else None
    blocks: list[Block] = [heading("Local model")]
    if life and (life.wanted.id == model or not life.is_over or not model):
        blocks += [
            Text(_STATES[state].format(life.wanted.title), "verbatim"),
            *[life.problem] * bool(life.problem),
        ]
    elif model:
        blocks.append(Text(_STATES[state := "stopped"].format(server.model), "verbatim"))
    else:
        offer = suggestion(memory.total)
        blocks.append(f"None is chosen. {offer.name + ' fits' if offer else 'None of ours fits'}.")
    if running:
        blocks += _facts(running, settings)
    elif not engines.find(engine):
        blocks.append(f"{engine.name} is not installed. Install it with {engine.installation()}.")
    gpus = f", with {listing(memory.gpus)}" * bool(memory.gpus)
    blocks.append(f"Memory for models: {gigabytes(memory.total)}{gpus}.")
    blocks += [
        Text(f"Downloading {each.wanted.title}: {progress(each)}", "verbatim")
        for each in hub.downloads.values()
    ]
    if theirs := await ollama.models():
        blocks.append(Text(f"Ollama is running, with {listing([*theirs])}.", "verbatim"))
    buttons = [button("Use it as the brain", "brain local"), button("Models", "local models")]
    buttons += [button("Stop", "local stop")] * bool(hub.downloads or (life and not life.is_over))
    data = {"model": model or None, "state": state, "memory": memory.total, "ollama": [*theirs]}
    return Reply(
        blocks, buttons, data=data | {"crashes": life.crashes if life else 0} | _data(running)
    )


@command("local models")
async def models(shelf: Shelf, engines: Engines, ollama: Ollama, /) -> Reply:
    """List the models that are here, and those that would fit."""
    memory, theirs = (await engines.memory()).total, await ollama.models()
    here, best = [Wanted(name).title for name in shelf.names()], suggestion(memory)
    offers = [offer for offer in OFFERS if offer.name not in here]
    unfinished = {wanted.title: size for wanted, size in shelf.unfinished().items()}
    lines = {
        "On this machine": here,
        "Unfinished": [f"{name}, {gigabytes(size)} so far" for name, size in unfinished.items()],
        "In Ollama": [f"{OLLAMA}{name}, {gigabytes(size)}" for name, size in theirs.items()],
        "To download": [
            f"{offer.name}, {gigabytes(offer.size)}: needs about {gigabytes(need(offer.size))}"
            + (", suggested" if offer is best else ", too large" * (need(offer.size) > memory))
            for offer in offers
        ],
    }
    blocks: list[Block] = [f"This machine can spare {gigabytes(memory)} of memory."]
    for title, each in lines.items():
        blocks += ["", heading(title), *(Text(line, "verbatim") for line in each)] * bool(each)
    blocks += ["", "For any other on Hugging Face: /cli-local pull <owner>/<name>"]
    usable = [*here, *(OLLAMA + name for name in theirs)]
    usable += [offer.name for offer in offers if need(offer.size) <= memory]
    buttons = [button(f"Use {name}", "brain local", model=name) for name in usable[:12]]
    buttons += [button(f"Resume {name}", "local pull", model=name) for name in [*unfinished][:4]]
    return Reply(
        blocks, buttons, data={"here": here, "ollama": [*theirs], "suggested": best and best.name}
    )


@command("local pull", Effect.SPENDS)
async def pull(
    caller: Caller, preparer: Preparer, /, model: Model = "", *, yes: Yes = False
) -> Reply:
    """Download a model, or resume its download."""
    if (wanted := await preparer.wanted(model, caller)).is_ollama:
        raise Refusal(f"Ollama fetches its own: `ollama pull {wanted.id.removeprefix(OLLAMA)}`.")
    if obstacle := await preparer.obtain(wanted, caller, yes, "local pull"):
        return obstacle
    use = button("Use it as the brain", "brain local", model=model)
    return Reply([Text(f"{wanted.title} is here.", "verbatim")], [use], data={"model": wanted.id})


@command("local start", Effect.SPENDS)
async def start(
    home: Home,
    caller: Caller,
    preparer: Preparer,
    switcher: HostedSwitcher,
    settings: Settings,
    /,
    model: Model = "",
    *,
    yes: Yes = False,
) -> Reply:
    """Load a model and make it the local one, without switching Hermes to it."""
    switcher.require_service(home, NAME)
    wanted = await preparer.wanted(model, caller)
    if obstacle := await preparer.obtain(wanted, caller, yes, "local start"):
        return obstacle
    running = await preparer.load(wanted, caller)
    blocks = [heading(f"{wanted.title} is loaded"), *_facts(running, settings)]
    buttons = [button("Use it as the brain", "brain local")] * (not running.abilities.shortcomings)
    buttons.append(button("Add it to the pool", "pool add", provider=NAME))
    return Reply(blocks, buttons, data={"model": wanted.id} | _data(running))


@command("local stop", Effect.CHANGES)
async def stop(server: LocalServer, hub: Hub, /) -> Reply:
    """Unload the model, and stop any download."""
    blocks: list[Block] = []
    for download in hub.downloads.values():
        download.is_cancelled = True
        blocks.append(Text(f"Stopping the download of {download.wanted.title}.", "verbatim"))
    if await server.stop():
        blocks.append("The local model is stopped. It loads again at the next request.")
    return Reply(blocks or ["The local model was not loaded."], data={"stopped": bool(blocks)})


@command("brain local", Effect.SPENDS)
async def switch(
    home: Home,
    caller: Caller,
    author: Author,
    preparer: Preparer,
    switcher: HostedSwitcher,
    dispatcher: Dispatcher,
    settings: Settings,
    /,
    model: Model = "",
    *,
    yes: Yes = False,
    force: Annotated[bool, Arg("Switch even if it fails its test")] = False,
    for_: For = "",
    until_reset: UntilReset = False,
) -> Reply:
    """Start a model on this machine, test it, and make it the brain."""
    terms: dict[str, Any] = {"force": force, "for_": for_, "until_reset": until_reset}
    if not hosted.name_in(home.brains(), f"custom:{NAME}"):  # the owner has a brain of this name
        theirs = {"provider": NAME, "model": model} | terms
        return await dispatcher.run(Call("brain switch", theirs), caller)
    order = await switcher.order(home, NAME, **terms)
    wanted = await preparer.wanted(model, caller)
    if obstacle := await preparer.obtain(wanted, caller, yes, "brain local", **terms):
        return obstacle
    running = await preparer.load(wanted, caller, for_hermes=not force)
    reply = await switcher.switch(home, author, caller, order)
    reply.blocks[2:2] = _facts(running, settings)
    reply.data |= _data(running)
    return reply


@adds_to("brain")
async def offer(home: Home, server: LocalServer, settings: Settings, /, reply: Reply) -> None:
    if settings.read(LocalSettings).model and f"custom:{NAME}" not in home.brains().available:
        reply.buttons.append(button(f"Use local ({server.model})", "brain local"))


def _facts(running: Running, settings: Settings) -> list[Block]:
    can, idle = running.abilities, settings.read(LocalSettings).idle_minutes
    reads = "text and images" if can.vision else "text only"
    blocks: list[Block] = [f"{running.engine}: {can.context} tokens of context, {reads}."]
    if not running.pid:
        blocks.append(
            Text(f"For that context, Ollama lists it as {running.model} too.", "verbatim")
        )
    elif idle:
        blocks.append(f"It unloads after {idle:g} idle minutes.")
    return blocks + [f"⚠️ {each}" for each in can.shortcomings]


def _data(running: Running | None) -> dict[str, Any]:
    if not running:
        return {}
    return {"engine": running.engine, "pid": running.pid, **msgspec.to_builtins(running.abilities)}
