"""One minimal real call through exactly one provider, never its fallbacks."""

import asyncio
import json
import time
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any

import aiohttp

from hermesctl.fleet.failures import OF_THE_KEY, OK, Outcome, classify
from hermesctl.fleet.health import HealthBook, backend_id
from hermesctl.fleet.http import Http, read_at_most
from hermesctl.fleet.ledger import Ledger
from hermesctl.hermes import hosted, pool
from hermesctl.hermes.brains import Brain
from hermesctl.hermes.credentials import Account
from hermesctl.hermes.gateway import Gateways
from hermesctl.hermes.home import Home
from hermesctl.hermes.program import Program
from hermesctl.state.errors import Refusal
from hermesctl.state.files import turn
from hermesctl.state.settings import Section, Settings
from hermesctl.state.waiting import at_most

_MESSAGES = [{"role": "user", "content": "Reply with the word OK."}]
_LARGEST_REPLY = 8 << 20
REFRESH_IS_DUE = "its sign-in is due for a refresh, which only the running gateway may do"


class ProbeSettings(Section):
    section = "probe"
    timeout: float = 20


@dataclass(frozen=True)
class Probe:
    brain: Brain
    model: str
    outcome: Outcome | None  # None: no call was made, for the reason in `skipped`
    seconds: float = 0
    skipped: str = ""


class Prober:
    def __init__(
        self,
        http: Http,
        ledger: Ledger,
        health: HealthBook,
        program: Program,
        gateways: Gateways,
        settings: Settings,
    ) -> None:
        self._http, self._ledger, self._program = http, ledger, program
        self._health, self._gateways, self._settings = health, gateways, settings
        self._probing_a_sign_in = asyncio.Lock()

    async def probe(self, home: Home, brain: Brain, model: str) -> Probe:
        """Call the brain, and record or clear its cooldown."""
        timeout = self._settings.read(ProbeSettings).timeout  # a mistake must not pass for a skip
        async with AsyncExitStack() as held:
            if brain.signs_in:
                await held.enter_async_context(self._probing_a_sign_in)
                # An eval holds the turn for minutes, and a rescue cannot wait that long.
                if not await at_most(timeout, held.enter_async_context(self.sign_in_turn())):
                    return Probe(brain, model, None, skipped="other work is using the sign-ins")
            if self.sign_in_at_risk(home, brain):
                return Probe(brain, model, None, skipped=REFRESH_IS_DUE)
            started = time.monotonic()
            try:
                outcome = await self._call(home, brain, model)
            except Refusal as problem:
                return Probe(brain, model, None, skipped=str(problem).rstrip("."))
        seconds = time.monotonic() - started
        # Counted, but never refused: a cap must not stand in the way of a rescue.
        id = backend_id(home, brain)
        if pool.is_pool(brain) or hosted.name_in(home.brains(), brain.id):
            await self._health.record(id, model, outcome)  # our endpoint has counted the call
        else:
            await self._ledger.record(id, model, outcome, seconds=seconds, admitted=False)
        if outcome.ok and brain.first_back:
            with suppress(Refusal):  # Hermes would go on avoiding a brain that works
                await self._program.run(home, "auth", "reset", brain.provider)
        return Probe(brain, model, outcome, seconds)

    async def try_key(
        self, home: Home, brain: Brain, model: str, key: str
    ) -> tuple[str, Outcome | None]:
        """Call with a key that is not saved yet, recording nothing. None: no call was made."""
        brain = replace(brain, accounts=(Account("new", key),), signs_in=False)
        model = model or next(iter(await self.list_models(brain)), "")
        with suppress(Refusal):
            # With no model to name, any name will do: the key is checked before the model.
            return model, await self._call(home, brain, model or "unknown")
        return model, None

    def sign_in_turn(self) -> AbstractAsyncContextManager[None]:
        """Our own uses of sign-ins go one at a time."""
        return turn(self._settings.home / "sign-in.lock")

    def sign_in_at_risk(self, home: Home, brain: Brain) -> bool:
        """Two processes that refresh one token cost the owner the sign-in."""
        if not (brain.signs_in and home.credentials().refresh_is_due(brain.id)):
            return False
        return self._gateways.any_alive(home)

    async def list_models(self, brain: Brain) -> list[str]:
        """What the provider offers now, or else what the config and the catalog name."""
        listed: list[str] = []
        if brain.speaks_chat and not brain.signs_in:
            account = brain.accounts_to_try[0]
            placed, key = brain.for_account(account), account.key
            with suppress(aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError):
                _, _, body = await self._request("GET", placed, "/models", key, None, timeout=5)
                listed = [str(model["id"]) for model in json.loads(body)["data"]]
        free_first = sorted(listed, key=lambda model: not model.endswith(":free"))
        return list(dict.fromkeys([*brain.models, *free_first]))

    async def _call(self, home: Home, brain: Brain, model: str) -> Outcome:
        if brain.signs_in:
            return await self._through_hermes(home, brain, model, "")
        failures = []
        for account in brain.accounts_to_try:
            placed = brain.for_account(account)
            if placed.speaks_chat:
                outcome = await self._directly(placed, model, account.key)
            else:
                outcome = await self._through_hermes(home, placed, model, account.key)
            if outcome.kind not in OF_THE_KEY:
                return outcome
            failures.append(outcome)
        return min(failures, key=lambda f: (f.kind == "bad_key", f.reset_seconds or float("inf")))

    async def _directly(
        self, brain: Brain, model: str, key: str, cap: str = "max_tokens"
    ) -> Outcome:
        body = {**brain.extra_body, "model": model, "messages": _MESSAGES, cap: 16}
        timeout = self._settings.read(ProbeSettings).timeout * (6 if brain.tier == "local" else 1)
        try:
            status, headers, text = await self._request(
                "POST", brain, "/chat/completions", key, body, timeout
            )
        except TimeoutError:
            return Outcome("overloaded", None, f"no answer in {timeout:g} s")
        except (aiohttp.ClientError, ValueError) as error:
            return Outcome("overloaded", None, f"cannot reach it: {error}")
        outcome = classify(status, headers, text, brain.id)
        if outcome.ok and not _has_choices(text):
            return Outcome("overloaded", None, "its reply held no answer")
        if outcome.kind == "bad_request" and cap == "max_tokens" and "max_completion_" in text:
            return await self._directly(brain, model, key, "max_completion_tokens")
        return outcome

    async def _request(
        self, method: str, brain: Brain, path: str, key: str, body: Any, timeout: float
    ) -> tuple[int, dict[str, str], str]:
        headers = ({"Authorization": f"Bearer {key}"} if key else {}) | brain.headers
        request = self._http.request(method, brain.chat_url + path, json=body, headers=headers)
        async with asyncio.timeout(timeout), request as response:
            content = await read_at_most(_LARGEST_REPLY, response)
            return response.status, dict(response.headers), content.decode(errors="replace")

    async def _through_hermes(self, home: Home, brain: Brain, model: str, key: str) -> Outcome:
        timeout = self._settings.read(ProbeSettings).timeout
        request = {"provider": brain.provider, "model": model, "messages": _MESSAGES}
        options = {"key": key, "base_url": brain.own_url, "api_mode": brain.api_mode}
        call = self._program.run_script(
            home, "probe.py", request | options | {"timeout": timeout}, timeout + 90
        )
        # Never cut short: a refresh that is not saved has spent the token for nothing.
        reply = await asyncio.shield(call)
        if "unable" in reply:
            raise Refusal(f"this Hermes cannot probe it ({reply['unable']})")
        if reply["status"] == 200:
            return OK
        return classify(reply["status"], reply["headers"], reply["body"], brain.id)


def _has_choices(text: str) -> bool:
    try:
        return bool(json.loads(text)["choices"])
    except (ValueError, LookupError, TypeError):
        return '"delta"' in text  # it streamed, unasked
