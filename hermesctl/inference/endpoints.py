"""Members made of Hermes's brains, each reached through its OpenAI-compatible endpoint."""

import asyncio
import ipaddress
import re
import time
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import msgspec

from hermesctl.fleet.health import account_id, backend_id
from hermesctl.fleet.http import Http, read_at_most
from hermesctl.hermes import pool, providers
from hermesctl.hermes.brains import Brain, Brains
from hermesctl.hermes.config import Json, as_list, as_mapping
from hermesctl.hermes.credentials import Account
from hermesctl.hermes.home import Home
from hermesctl.inference.answer import as_stream
from hermesctl.inference.dialects import dialect_of
from hermesctl.inference.members import Member, Refused, Seat, Traits

_LARGEST_REPLY = 16 << 20
_FREE_TIER_HOSTS = ("api.groq.com", "api.cerebras.ai", "api.mistral.ai", "models.github.ai")
# Hermes speaks another protocol to these, but they have a chat endpoint too.
_ALSO_CHAT = ("openai-api", "xai", "zai", "opencode-zen", "opencode-go", "azure-foundry")
_CONTEXT_NAMES = ("context_length", "context_window", "max_model_len", "max_context_length")


def obstacle(brain: Brain, own_port: int) -> str:
    """Why a brain cannot be a member, to follow its name. Empty if it can."""
    ourselves = rf"http://(127\.0\.0\.1|localhost):{own_port}(/|$)"
    if pool.is_pool(brain) or re.match(ourselves, brain.base_url):
        return "is the pool itself"
    if brain.signs_in:
        return "signs in to a subscription, and its token is Hermes's alone"
    if not _places(brain):
        return "has no OpenAI-compatible endpoint"
    return ""


def chat_root(brain: Brain) -> str:
    url = brain.chat_url
    if brain.id == "kimi-coding" and not brain.speaks_chat and "moonshot" in url:
        return "https://api.kimi.com/coding/v1"
    if brain.speaks_chat or brain.id in _ALSO_CHAT or _host(url) in ("api.openai.com", "api.x.ai"):
        return url
    if brain.id in ("anthropic", "minimax", "minimax-cn") or _host(url) == "api.anthropic.com":
        return re.sub(r"(/anthropic)?(/v1)?$", "", url) + "/v1"
    return ""


def _places(brain: Brain) -> list[tuple[Account, str]]:
    """Each account that the pool can call, with its own address: its key goes nowhere else."""
    accounts = brain.accounts_to_try
    return [(each, root) for each in accounts if (root := chat_root(brain.for_account(each)))]


def bills_per_token(brain: Brain, model: str) -> bool:
    """A guess that errs toward paid: an unknown host on the internet may charge."""
    host = _host(brain.base_url)
    if brain.id == "openrouter" or host == "openrouter.ai":
        return not model.endswith((":free", "/free"))
    if brain.tier != "custom":
        return brain.tier == "paid"
    tiers = {_host(each.base_url): each.tier for each in providers.catalog().values()}
    is_free = host in _FREE_TIER_HOSTS or tiers.get(host) in ("free", "subscription")
    return not (is_free or _is_nearby(host))


def member_of(
    http: Http, home: Home, brain: Brain, model: str, traits: Traits, is_paid: bool | None
) -> Member:
    backend = backend_id(home, brain)
    seats = [
        Seat(
            account_id(home, brain, account.label) if brain.accounts else backend,
            partial(send, http, f"{root}/chat/completions", _headers(brain, account.key)),
        )
        for account, root in _places(brain)
    ]
    is_paid = bills_per_token(brain, model) if is_paid is None else is_paid
    is_local = brain.tier == "local"
    return Member(
        backend, brain.name, model, tuple(seats), is_paid, is_local, traits, brain.extra_body
    )


def first_traits(brain: Brain, model: str) -> Traits:
    place = f"{brain.name} {_host(brain.base_url)}"
    # These count the room asked for the reply against the minute's allowance.
    max_output = 8192 if re.search("cerebras|groq", place) else None
    return Traits(dialect_of(place, model), max_output=max_output)


def read_config(traits: Traits, brains: Brains, brain: Brain, model: str) -> None:
    """What the owner told Hermes about the model, which beats what the provider lists."""
    name, data = brain.provider.removeprefix("custom:"), brains.config.data
    blocks = [as_mapping(as_mapping(data.get("providers")).get(name))]
    blocks += [
        b for b in map(as_mapping, as_list(data.get("custom_providers"))) if b.get("name") == name
    ]
    blocks += [as_mapping(as_mapping(block.get("models")).get(model)) for block in blocks]
    blocks += [r.extras for r in brains.routes if r.model == model and brains.of(r).id == brain.id]
    for block in blocks:
        traits.context = _count(block.get("context_length")) or traits.context
        traits.max_output = _count(block.get("max_tokens")) or traits.max_output
        if isinstance(vision := block.get("supports_vision"), bool):
            traits.vision = vision


async def read_listing(http: Http, traits: Traits, brain: Brain, model: str) -> None:
    """What the provider's `/models` says of the model. Many say nothing."""
    account, root = _places(brain)[0]
    entry: Json = {}
    with suppress(aiohttp.ClientError, OSError, ValueError, LookupError, TypeError):
        request = http.request("GET", f"{root}/models", headers=_headers(brain, account.key))
        async with asyncio.timeout(10), request as response:
            listed = msgspec.json.decode(await read_at_most(_LARGEST_REPLY, response))["data"]
        entry = next((each for each in listed if each["id"] == model), {})
    top = as_mapping(entry.get("top_provider"))
    stated = filter(None, (_count(entry.get(name)) for name in _CONTEXT_NAMES))
    traits.context = traits.context or next(stated, None)
    traits.max_output = traits.max_output or _count((entry | top).get("max_completion_tokens"))
    inputs = as_mapping(entry.get("architecture")).get("input_modalities")
    if traits.vision is None and isinstance(inputs, list):
        traits.vision = "image" in inputs
    if traits.tools is None and isinstance(taken := entry.get("supported_parameters"), list):
        traits.tools = "tools" in taken


async def send(http: Http, url: str, headers: dict[str, str], body: bytes) -> AsyncGenerator[bytes]:
    try:
        async with await _post(http, url, headers, body) as response:
            if response.status != 200:
                text = (await read_at_most(_LARGEST_REPLY, response)).decode(errors="replace")
                raise Refused(response.status, response.headers, text)
            if response.headers.get("Content-Type", "").startswith("application/json"):
                yield as_stream(await read_at_most(_LARGEST_REPLY, response))
            async for data in response.content.iter_any():
                yield data
    except (aiohttp.ClientError, ValueError) as error:
        raise ConnectionError(f"the connection failed: {error}") from None


async def _post(
    http: Http, url: str, headers: dict[str, str], body: bytes
) -> aiohttp.ClientResponse:
    """Once more if a kept connection closes just as it is reused, as llama.cpp's do."""
    post, started = partial(http.request, "POST", url, data=body, headers=headers), time.monotonic()
    try:
        return await post()
    except aiohttp.ClientConnectionError as error:
        if isinstance(error, aiohttp.ClientConnectorError) or time.monotonic() - started > 1:
            raise
    return await post()


def _headers(brain: Brain, key: str) -> dict[str, str]:
    own = {"Authorization": f"Bearer {key}"} if key else {}
    return {"Content-Type": "application/json"} | own | brain.headers


def _count(value: Any) -> int | None:
    return int(value) if str(value).isdecimal() else None


def _host(url: str) -> str:
    with suppress(ValueError):
        return urlsplit(url).hostname or ""
    return ""


def _is_nearby(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".local", ".lan", ".internal", ".ts.net"))
