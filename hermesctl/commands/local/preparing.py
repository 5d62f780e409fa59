"""From a model's name to a loaded model, with the owner kept informed."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from hermesctl.commands.registry import Caller
from hermesctl.commands.reply import Block, Button, Reply, Text, button
from hermesctl.inference.local.engines import Engines, Memory
from hermesctl.inference.local.hub import Download, Hub
from hermesctl.inference.local.launch import Running
from hermesctl.inference.local.ollama import Ollama
from hermesctl.inference.local.server import LocalServer
from hermesctl.inference.local.shelf import (
    GB,
    OFFERS,
    OLLAMA,
    Shelf,
    Wanted,
    gigabytes,
    need,
    suggestion,
)
from hermesctl.state import clock
from hermesctl.state.errors import Refusal

T = TypeVar("T")
LARGE = GB // 2  # a download that is asked about first
_FIRST_NEWS, _NEWS_EVERY = 1, 5  # seconds
_NO_GPU = (
    "⚠️ No GPU was found, so Hermes's first answer can take many minutes. Later ones are quicker."
)
_OR_OLLAMA: list[Block] = ["Ollama is running here, and its models need no download."]


class Preparer:
    def __init__(
        self, server: LocalServer, shelf: Shelf, hub: Hub, engines: Engines, ollama: Ollama
    ) -> None:
        self._server, self._shelf, self._hub = server, shelf, hub
        self._engines, self._ollama = engines, ollama

    async def wanted(self, typed: str, caller: Caller) -> Wanted:
        """By default the model last used, or else the best that fits."""
        if typed:
            return self._shelf.find(typed, caller.cwd if caller.surface == "terminal" else None)
        if chosen := self._server.chosen():
            return chosen
        here = [offer for offer in OFFERS if offer.name in self._shelf.names()]
        offer = here[0] if here else suggestion((await self._engines.memory()).total) or OFFERS[-1]
        return Wanted(offer.name, offer)

    async def obtain(
        self, wanted: Wanted, caller: Caller, yes: bool, command: str, **again: Any
    ) -> Reply | None:
        """Download it if it is not here. A reply says what stands in the way."""
        if self._shelf.has(wanted):
            return None
        others = [] if command == "local pull" else await self._ollama_buttons(command, again)
        try:
            candidates = self._engines.candidates()
            if wanted.offer:  # said before any network is needed
                self._engines.require(candidates[0])
            download, engine = await self._hub.plan(wanted, candidates)
            self._engines.require(engine)
        except Refusal as problem:
            return Reply([str(problem), *_OR_OLLAMA * bool(others)], others, ok=False)
        left, memory = download.size - download.done, await self._engines.memory()
        if left > LARGE and not yes:
            typed = (
                wanted.offer.name if wanted.offer else f"{wanted.repository}:{wanted.quantisation}"
            )
            go = button("Download", command, model=typed.rstrip(":"), yes=True, **again)
            return _ask(download, memory, [go, *others])
        doing = f"Downloading {wanted.title}"
        await _with_news(self._hub.fetch(download), caller, doing, lambda _: progress(download))
        return None

    async def load(self, wanted: Wanted, caller: Caller, for_hermes: bool = False) -> Running:
        doing = f"Loading {wanted.title}"
        loading = self._server.start(wanted, for_hermes)
        return await _with_news(loading, caller, doing, clock.duration)

    async def _ollama_buttons(self, command: str, again: dict[str, Any]) -> list[Button]:
        names = [*await self._ollama.models()][:4]
        return [button(f"Use Ollama's {n}", command, model=OLLAMA + n, **again) for n in names]


def progress(download: Download) -> str:
    share = download.done * 100 // max(download.size, 1)
    return f"{share}% of {gigabytes(download.size)}"


def _ask(download: Download, memory: Memory, buttons: list[Button]) -> Reply:
    size, done = download.size, download.done
    resumed = f", of which {gigabytes(done)} is here already" * bool(done)
    blocks: list[Block] = [
        Text(f"{download.repository} is a download of {gigabytes(size)}{resumed}.", "verbatim"),
        f"{'⚠️ ' * (need(size) > memory.total)}It needs about {gigabytes(need(size))} of memory, "
        f"and this machine can spare {gigabytes(memory.total)}.",
        *[_NO_GPU] * memory.is_cpu_only,
        "Add --yes to go ahead.",
        *_OR_OLLAMA * (len(buttons) > 1),
    ]
    return Reply(blocks, buttons, data={"needs": "--yes", "bytes": size - done}, ok=False)


async def _with_news(
    work: Awaitable[T], caller: Caller, doing: str, news: Callable[[float], str]
) -> T:
    started, task = time.monotonic(), asyncio.ensure_future(work)
    live, told = f"local {time.time()}", False

    async def tell(text: str) -> None:
        await caller.tell(Reply([Text(f"{doing}: {text}", "verbatim")], live=live))

    try:
        while not (await asyncio.wait([task], timeout=_NEWS_EVERY if told else _FIRST_NEWS))[0]:
            told = True
            await tell(news(time.monotonic() - started))
        result = task.result()
        if told:
            await tell("done")
        return result
    finally:
        task.cancel()
