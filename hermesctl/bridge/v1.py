"""`/v1`: the pool as an OpenAI-compatible API. `/p/<profile>/v1` is another profile's."""

import hmac
import re
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from functools import cache, lru_cache, partial
from urllib.parse import quote

import msgspec
from aiohttp import web

from hermesctl.hermes import hosted, pool
from hermesctl.hermes.home import Home, Homes
from hermesctl.inference.answer import DONE
from hermesctl.inference.pool import Pool, Served
from hermesctl.inference.reader import Reader
from hermesctl.inference.request import Rejection, malformed
from hermesctl.inference.rosters import Rosters
from hermesctl.state.errors import Refusal
from hermesctl.state.settings import General, Settings

LARGEST_REQUEST = 32 << 20
_quoted = lru_cache(partial(quote, safe=" /:;=@"))
Handler = Callable[[web.Request, Home], Awaitable[web.StreamResponse]]


class V1:
    def __init__(self, pool: Pool, rosters: Rosters, homes: Homes, settings: Settings) -> None:
        self._pool, self._rosters, self._homes, self._settings = pool, rosters, homes, settings
        self._root = homes.at(homes.current().root)
        self._reader = Reader()

    def add_to(self, app: web.Application) -> None:
        for root in ("/v1", "/p/{profile}/v1"):
            app.router.add_post(f"{root}/chat/completions", self._guarded(self._chat))
            app.router.add_get(f"{root}/models", self._guarded(self._models))
            app.router.add_get(f"{root}/models/{{model:.+}}", self._guarded(self._models))

    def _guarded(self, handler: Handler) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
        async def guarded(request: web.Request) -> web.StreamResponse:
            try:
                self._require_key(request)
                return await handler(request, self._home(request))
            except Rejection as rejection:
                wait = rejection.retry_after
                headers = {"Retry-After": str(wait)} if wait else {}
                return _json(rejection.body(), headers, rejection.status)

        return guarded

    def _require_key(self, request: web.Request) -> None:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        key = self._settings.read(General).api_key.encode()
        matches = hmac.compare_digest(given.strip().encode(errors="replace"), key)
        if not (key and matches and scheme.lower() == "bearer"):
            message = "Send HERMESCTL_API_KEY, from hermesctl's .env, as the bearer key."
            raise Rejection(401, "invalid_api_key", message)

    def _home(self, request: web.Request) -> Home:
        if (profile := request.match_info.get("profile", "default")) == "default":
            return self._root
        path = self._root.path / "profiles" / profile
        if not (re.fullmatch(r"[\w-]{1,64}", profile) and path.is_dir()):
            raise Rejection(404, "not_found", "Hermes has no such profile.")
        return self._homes.at(path)

    async def _chat(self, request: web.Request, home: Home) -> web.StreamResponse:
        reuse_large_buffers()
        chat = self._reader.read(await _body(request))
        try:
            async with self._pool.serve(home, chat) as served:
                # Sent inside this block, so that the ledger's entry keeps nobody waiting.
                return await (_send_events if chat.stream else _send_whole)(request, served)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:  # in what `parse` passed over
            raise malformed(error) from None

    async def _models(self, request: web.Request, home: Home) -> web.Response:
        try:
            roster = await self._rosters.serving(home)
        except Refusal as problem:
            raise Rejection(503, "pool_unavailable", str(problem)) from None
        await self._rosters.listed()
        contexts = {m.id: m.traits.context for m in [*roster.members, *roster.routes.values()]}
        known = [*filter(None, contexts.values())]
        largest = max(hosted.LEAST_CONTEXT, *known) if known else None
        names = [pool.NAME, *(f"{pool.NAME}/{category}" for category in roster.routes)]
        for name in hosted.NAMES:
            if member := self._rosters.hosted(home, name):
                contexts[name] = max(hosted.LEAST_CONTEXT, member.traits.context or 0)
        models = {
            id: {"id": id, "object": "model", "created": 0, "owned_by": "hermesctl"}
            | ({"context_length": context} if context else {})
            for id, context in (dict.fromkeys(names, largest) | contexts).items()
        }
        if (wanted := request.match_info.get("model")) and wanted not in models:
            raise Rejection(
                404, "model_not_found", "There is no such model. /v1/models lists them."
            )
        listing = {"object": "list", "data": [*models.values()]}
        return _json(msgspec.json.encode(models[wanted] if wanted else listing), {})


@cache
def reuse_large_buffers() -> None:
    """glibc maps and unmaps each buffer that is larger than any it has freed, page by page.

    That was half the time of a long conversation's request, so let it free a larger one once.
    """
    bytes(4 << 20)


async def _body(request: web.Request) -> bytes:
    chunks: list[bytes] = []
    size = 0
    while max(size, request.content_length or 0) <= LARGEST_REQUEST:
        if not (chunk := await request.content.readany()):
            return b"".join(chunks)
        chunks.append(chunk)
        size += len(chunk)
    message = f"The request is over {LARGEST_REQUEST >> 20} MiB. Send fewer or smaller images."
    raise Rejection(413, "request_too_large", message)


async def _send_whole(request: web.Request, served: Served) -> web.StreamResponse:
    response = _json(msgspec.json.encode(served.call.answer.completion()), _headers(served))
    with suppress(ConnectionError):  # the client left
        await response.prepare(request)
        await response.write_eof()
    return response


class _Events(web.StreamResponse):
    _send_headers_immediately = False  # the first token is there already, and goes with them


async def _send_events(request: web.Request, served: Served) -> web.StreamResponse:
    kind = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache"}
    response = _Events(headers=kind | _headers(served))
    with suppress(ConnectionError):
        await response.prepare(request)
        async with aclosing(served.events()) as events:
            async for data in events:
                await (response.write_eof if data.endswith(DONE) else response.write)(data)
        await response.write_eof()
    return response


def _headers(served: Served) -> dict[str, str]:
    decision = served.decision
    named = {"route": decision.category, "member": decision.member, "fitted": decision.fitted}
    return {f"x-hermesctl-{name}": _quoted(value) for name, value in named.items() if value}


def _json(body: bytes, headers: dict[str, str], status: int = 200) -> web.Response:
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")
